"""From values and signals at points, in whatever format they came, to measurements."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files.guard import listing
from cardiotwin.files.meshes.mesh import Mesh
from cardiotwin.files.recordings import electrograms, waveforms
from cardiotwin.files.recordings.measurements import Context, Measurements
from cardiotwin.files.tables.reader import name_and_unit
from cardiotwin.files.tables.table import MISSING_CODE, MS_PER_UNIT, MV_PER_UNIT

Array = TypeVar("Array")
_MEANINGS = {
    "lat": re.compile(r"lats?|at|act|lat_ms_.+|init_acts.*"),
    "repolarization": re.compile(r"repolarization|rt|recovery(_time)?"),
    "scar": re.compile(r"scar"),
    "bipolar": re.compile(r"bipolar"),
}
_SIGNAL = re.compile(r"vm?|u|phi_?e|(transmembrane_|membrane_)?(potential|voltage)(_mv_.+)?|electrograms?|egm")


@dataclass(frozen=True, eq=False)
class Movie:
    time_ms: np.ndarray  # [frame]
    signals_mv: np.ndarray  # [frame, point]: transmembrane potentials or unipolar electrograms
    qrs_ms: tuple[float, float] = (np.nan, np.nan)  # its onset and end, if the file marks them


def named_arrays(path: Path, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """The arrays that a recording can use, by meaning: `lat`, `repolarization`, `scar` and `bipolar`."""
    found = {}
    for meaning in _MEANINGS:
        names = names_for(meaning, arrays)
        if len(names) > 1:
            raise InputError(f"{path}: the arrays {listing(names)} all mean `{meaning}`. Keep one beat's alone.")
        for name in names:
            unit = name_and_unit(name)[1]
            if (MS_PER_UNIT | MV_PER_UNIT).get(unit, 1) != 1:
                raise InputError(f"{path}: the array `{name}` is in {unit}. Give times in ms and voltages in mV.")
            found[meaning] = arrays[name]
    return found


def names_for(meaning: str, names: Iterable[str]) -> list[str]:
    return [name for name in names if _MEANINGS[meaning].fullmatch(name_and_unit(name)[0])]


def signal_name(path: Path, names: Sequence[str]) -> str | None:
    """Which of the arrays that have frames is the potential: the one named so, or the only one."""
    others = [name for name in names if not any(names_for(meaning, [name]) for meaning in _MEANINGS)]
    named = [name for name in others if _SIGNAL.fullmatch(name_and_unit(name)[0])]
    if not named and len(others) < len(names):
        return None
    if len(candidates := named or others) > 1:
        raise InputError(f"{path}: any of {listing(candidates)} may be the potential. Keep one beat's alone.")
    return candidates[0] if candidates else None


def mesh_nodes(path: Path, count: int, mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """The points and nodes of a file with a value per node."""
    if count != len(mesh.points_mm):
        raise InputError(
            f"{path}: has values for {count:,} nodes, but the mesh has {len(mesh.points_mm):,}. "
            "Give the mesh that it was made on."
        )
    return mesh.points_mm, np.arange(count)


def own_points(
    path: Path, points: np.ndarray, mesh: Mesh, mm_per_unit: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The points and nodes of a file with its own geometry, which is in the mesh's unit unless it says otherwise."""
    if not np.isfinite(points).all():
        raise InputError(f"{path}: a point has a NaN or infinite coordinate. Repair the file.")
    points_mm = points * (mm_per_unit or mesh.mm_per_unit)
    if points_mm.shape == mesh.points_mm.shape and np.allclose(points_mm, mesh.points_mm, 0, 1e-4 * mesh.size_mm):
        return mesh_nodes(path, len(points), mesh)
    return points_mm, np.full(len(points), -1)


def from_point_arrays(
    path: Path,
    context: Context,
    points_mm: np.ndarray,
    nodes: np.ndarray,
    arrays: Mapping[str, np.ndarray],
    movie: Movie | None = None,
    notes: Sequence[str] = (),
    rejected_count: int = 0,
) -> Measurements:
    """Stored times win over those derived from the movie, unless they belong to a beat before the stimulus."""
    if "lat" not in arrays and movie is None and context.needs_times:
        raise InputError(f"{path}: has no activation times or potentials. Name the point array of times `lat_ms`.")
    lat_ms, repolarization_ms, scar, bipolar_mv = (_column(path, name, arrays, len(nodes)) for name in _MEANINGS)
    _drop_never_activated(lat_ms)
    silent = scar if np.isin(scar[np.isfinite(scar)], (0, 1)).all() else np.full(len(nodes), np.nan)
    remarks, kept = list(notes), np.ones(len(nodes), bool)
    if movie is not None and len(nodes):
        stored = np.isfinite(lat_ms).any() and not np.nanmedian(lat_ms) < context.stimulus_ms
        derived = _reduce(path, movie, context.stimulus_ms, len(nodes), lat_ms if stored else None, remarks)
        lat_ms = lat_ms if stored else derived[0]
        if not stored or np.isnan(repolarization_ms).all():
            repolarization_ms = derived[1]
        if np.isnan(silent).all():
            silent = np.where(np.isfinite(lat_ms) & (derived[2] == 1), 0, derived[2])
        if not stored and not waveforms.rests_like_a_cell(movie.signals_mv):
            kept = np.isfinite(lat_ms) | (silent == 1)
    if bad_count := int(np.sum(~kept)):
        remarks.append(f"{path.stem}: left out {bad_count} flat, noisy or saturated leads.")
    return Measurements(
        points_mm[kept],
        nodes[kept],
        lat_ms[kept],
        repolarization_ms[kept],
        silent[kept],
        bipolar_mv[kept],
        tuple(remarks),
        rejected_count=rejected_count + bad_count,
    )


def _column(path: Path, name: str, arrays: Mapping[str, np.ndarray], count: int) -> np.ndarray:
    values = np.array(arrays.get(name, np.full(count, np.nan)), float)
    if values.size != count:
        raise InputError(f"{path}: has {values.size:,} values of `{name}` for {count:,} points. Give one for each.")
    return np.where((abs(values) < 1e30) & (values != MISSING_CODE), values, np.nan).ravel()


def _drop_never_activated(lat_ms: np.ndarray) -> None:
    """Simulators write -1 there. A map in whole ms may hold a real -1, but then also a 0."""
    if (lat_ms[lat_ms < 0] == -1).all() and ((lat_ms % 1 > 0).any() or not (lat_ms == 0).any()):
        lat_ms[lat_ms == -1] = np.nan


def _reduce(
    path: Path, movie: Movie, stimulus_ms: float, count: int, stored_lat_ms: np.ndarray | None, notes: list[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Activation, repolarisation and silence from either kind of signal."""
    time_ms, signals_mv = movie.time_ms, movie.signals_mv
    if signals_mv.shape != (len(time_ms), count):
        raise InputError(f"{path}: its frames do not have one value for each of its {count:,} points. Export it again.")
    # Frames from before the stimulus may hold an earlier beat.
    start = int(np.clip((time_ms < stimulus_ms).sum() - 1, 0, len(time_ms) - 2))
    if len(time_ms) < 2 or not (np.diff(time_ms) > 0).all() or not 5 <= np.ptp(time_ms) < np.inf:
        fault: str | None = "its times must increase and span at least 5 ms. Give them in ms, not seconds."
    elif waveforms.rests_like_a_cell(signals_mv):
        return waveforms.reduce_waveforms(time_ms[start:], signals_mv[start:])
    else:
        fault = electrograms.fault(time_ms[start:], signals_mv[start:])
    unknown = np.full(count, np.nan)
    if fault:
        if stored_lat_ms is None:
            raise InputError(f"{path}: {fault}")
        return unknown, unknown, unknown
    lat_ms = stored_lat_ms
    if lat_ms is None:
        lat_ms = electrograms.activation_ms(time_ms[start:], signals_mv[start:], movie.qrs_ms)
        notes.append("Took signals that do not rest near -80 mV as unipolar electrograms, timed at the steepest fall.")
    return lat_ms, electrograms.recovery_ms(time_ms[start:], signals_mv[start:], lat_ms), unknown
