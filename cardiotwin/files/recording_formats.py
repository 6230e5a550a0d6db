"""One reader per recording format. Each gives the file's own points and times, not yet checked against the mesh."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files.guard import MAX_FILE_BYTES, check_file, check_limit, listing, parsing
from cardiotwin.files.matlab import field_of, find_structs
from cardiotwin.files.mesh import Mesh
from cardiotwin.files.placement import table_places
from cardiotwin.files.table import MISSING_CODE, read_table
from cardiotwin.files.waveforms import reduce_waveforms


@dataclass(frozen=True)
class Context:
    """What the rest of the patient folder says about a recording."""

    mesh: Mesh
    stimulus_ms: float  # NaN if not known
    sample_rate_hz: float | None


@dataclass(frozen=True, eq=False)
class Measurements:
    points_mm: np.ndarray  # [point, 3]
    nodes: np.ndarray  # [point]; -1 for a point given by its coordinates
    lat_ms: np.ndarray  # [point], on the file's clock
    repolarization_ms: np.ndarray
    silent: np.ndarray
    site_mm: np.ndarray | None = None  # if the file names its own
    notes: tuple[str, ...] = ()


def _read_table(path: Path, context: Context) -> Measurements:
    table = read_table(path, ("lat", "scar", "repolarization"))
    if "lat" not in table.columns:
        raise InputError(f"{path}: has no column `lat_ms`. Give that name to the column of activation times.")
    lat_ms, silent = table.times_ms("lat"), table.flags("scar")
    if not np.isnan(silent).all():
        silent[np.isnan(silent) & ~np.isnan(lat_ms)] = 0  # people tag the scar and leave the rest blank
    return Measurements(*table_places(table, context.mesh), lat_ms, table.times_ms("repolarization"), silent)


def _load_arrays(path: Path) -> dict[str, np.ndarray]:
    check_file(path)
    with parsing(path, "a .npz file of plain numeric arrays"), ZipFile(path) as archive:
        check_limit(path, sum(entry.file_size for entry in archive.infolist()), MAX_FILE_BYTES, "bytes unpacked")
        members = {name.lower().removesuffix(".npy"): name for name in archive.namelist()}
        if not {"potential_mv", "time_ms"} <= members.keys():
            raise InputError(f"{path}: holds {listing(members)}. Save `potential_mv` and `time_ms` in it.")
        arrays = {}
        for key in members.keys() & {"potential_mv", "time_ms", "points"}:
            with archive.open(members[key]) as file:
                arrays[key] = np.lib.format.read_array(file, allow_pickle=False)
            if arrays[key].dtype.kind not in "iuf":
                raise ValueError(f"`{key}` does not hold real numbers")
        return arrays


def _read_waveforms(path: Path, context: Context) -> Measurements:
    arrays, mesh = _load_arrays(path), context.mesh
    potential_mv, time_ms = arrays["potential_mv"], arrays["time_ms"].astype(float).ravel()
    points_mm, nodes, counted = mesh.points_mm, np.arange(len(mesh.points_mm)), "nodes in the mesh"
    if "points" in arrays:
        points_mm = np.atleast_2d(arrays["points"]).astype(float) * mesh.mm_per_unit
        nodes, counted = np.full(len(points_mm), -1), "`points`"
    if points_mm.shape[1:] != (3,) or not points_mm.size or not np.isfinite(points_mm).all():
        raise InputError(f"{path}: `points` has NaN or the wrong shape, {points_mm.shape}. Save finite [point, 3].")
    if potential_mv.ndim == 3 and len(potential_mv) == 1:  # a single beat, as `simulate` writes it
        potential_mv = potential_mv[0]
    if potential_mv.shape != (len(time_ms), len(points_mm)):
        raise InputError(
            f"{path}: `potential_mv` has shape {potential_mv.shape}, but there are {len(time_ms)} times and "
            f"{len(points_mm)} {counted}. Save one beat as [time, point], with `points` unless they are the nodes."
        )
    if len(time_ms) < 2 or not (np.diff(time_ms) > 0).all() or not 5 <= np.ptp(time_ms) < np.inf:
        raise InputError(f"{path}: `time_ms` must increase and span at least 5 ms. Give it in ms, not seconds.")
    lowest_mv = np.fmin.reduce(potential_mv, axis=0).astype(float)
    if not ((lowest_mv > -130) & (lowest_mv < -55)).sum() > np.isfinite(lowest_mv).sum() / 2:
        raise InputError(
            f"{path}: `potential_mv` does not rest near -80 mV. Give transmembrane potentials in mV; for "
            "electrograms, give their activation times as .csv."
        )
    # Frames from before the stimulus may hold an earlier beat.
    start = int(np.clip((time_ms < context.stimulus_ms).sum() - 1, 0, len(time_ms) - 2))
    return Measurements(points_mm, nodes, *reduce_waveforms(time_ms[start:], potential_mv[start:]))


def _read_matlab(path: Path, context: Context) -> Measurements:
    """A sock beat: activation times `at` in samples, per lead. Leads count from 1."""
    structs, mesh = find_structs(path, ("at",)), context.mesh
    if len(structs) != 1:
        raise InputError(
            f"{path}: holds {len(structs)} beats with stored activation times (`at`); times are not derived from "
            "electrograms or `fids`. Save one beat with `at`, or give its times as .csv."
        )
    at, pacing, bad, marked, rate = (
        np.empty(0) if (values := field_of(structs[0], (name,))) is None else values
        for name in ("at", "pacing", "badleads", "leadinfo", "samplefrequency")
    )
    leads = mesh.point_data.get("channels", np.arange(1, len(mesh.points_mm) + 1)).astype(np.int64)
    if at.ndim != 1 or leads.max() > len(at) or ("channels" not in mesh.point_data and len(at) != len(leads)):
        raise InputError(
            f"{path}: `at` has shape {at.shape}, but the mesh has {leads.max()} leads. "
            "Use the geometry that the beat was recorded on."
        )
    if len(pacing) > 1 or not np.isin(pacing, leads).all():
        raise InputError(f"{path}: `pacing` is {listing(pacing)}. Give one lead of the mesh, from 1 to {leads.max()}.")
    rate_hz = context.sample_rate_hz or (rate[0] if rate.size and rate[0] > 0 else 1000.0)
    nodes = np.flatnonzero((leads > 0) & ~np.isin(leads, [*bad.ravel(), *(np.flatnonzero(marked) + 1)]))
    lat_ms = np.where(np.isfinite(at) & (at != MISSING_CODE), at * 1000 / rate_hz, np.nan)[leads[nodes] - 1]
    notes = [f"Took the sample rate of .mat recordings to be {rate_hz:g} Hz."] if not context.sample_rate_hz else []
    if n_bad := (leads > 0).sum() - len(nodes):
        notes.append(f"{path.stem}: left out {n_bad} bad leads.")
    site_mm = mesh.points_mm[np.argmax(leads == pacing[0])] if len(pacing) else None
    unknown = np.full(len(nodes), np.nan)
    return Measurements(mesh.points_mm[nodes], nodes, lat_ms, unknown, unknown, site_mm, tuple(notes))


READERS: dict[str, Callable[[Path, Context], Measurements]] = {
    ".csv": _read_table,
    ".tsv": _read_table,
    ".npz": _read_waveforms,
    ".mat": _read_matlab,
}
UNSUPPORTED = {
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "workbooks"),
    **dict.fromkeys((".mesh", "_car.txt", "_export.xml", "_export.txt"), "CARTO exports"),
    **dict.fromkeys((".igb", ".dat"), "openCARP results"),
    **dict.fromkeys((".vtk", ".vtu", ".vtp"), "VTK point arrays"),
    ".xdmf": "XDMF time series",
}
