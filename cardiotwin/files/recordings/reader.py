"""The one entry point for recordings: a file's measurements, joined to their pacing and checked against the mesh."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files.meshes.mesh_formats import read_raw_mesh
from cardiotwin.files.patients.frames import ALIGN_REMEDY, spread_over
from cardiotwin.files.patients.pacing import SITE_REMEDY, Pacing
from cardiotwin.files.placement import MAX_FAR_SHARE, Vicinity
from cardiotwin.files.recordings.focus import estimate_site
from cardiotwin.files.recordings.measurements import Context, Measurements
from cardiotwin.files.recordings.recording import PACED, REENTRANT, Recording
from cardiotwin.files.recordings.recording_formats import read_measurements

_SHELL_POINTS = 2000
_MAX_BEAT_MS = 2000.0
_UNSTATED = Pacing(None, np.nan)


def read_recording(
    path: Path, vicinity: Vicinity, pacing: Mapping[Path, Pacing] | None, sample_rate_hz: float | None
) -> tuple[Recording, list[str], int]:
    """The recording, notes on what was assumed or left out, and how many points were rejected.

    `pacing` is None where there is no pacing.csv.
    """
    row, mesh = (pacing or {}).get(path, _UNSTATED), vicinity.mesh
    rhythm, on_mesh = row.rhythm or PACED, row.declared.frame is None
    if not on_mesh:
        mesh = replace(mesh, mm_per_unit=1.0)  # a mapping system's frame is in mm
    found = read_measurements(path, Context(mesh, row.stimulus_ms, sample_rate_hz, rhythm != REENTRANT))
    site_mm = found.site_mm if row.site_mm is None else row.site_mm
    if rhythm != PACED:
        site_mm = np.full(3, np.nan)
    elif row.site_mm is None and site_mm is not None:
        vicinity.check_sites(path, [f"recording '{path.stem}'"], site_mm[None])
    if not on_mesh and (found.nodes >= 0).any():
        raise InputError(f"{path}: lies at the mesh's own nodes, so it needs no alignment. Leave its `align` empty.")
    kept, notes = _points_at_mesh(path, found, vicinity) if on_mesh else (np.ones(len(found.nodes), bool), [])
    stimulus_ms = found.stimulus_ms if np.isnan(row.stimulus_ms) else row.stimulus_ms
    timed = rhythm == PACED and bool(np.isfinite(stimulus_ms))
    lat_ms, repolarization_ms = (
        np.where(found.silent == 1, np.nan, times_ms - (stimulus_ms if timed else 0))[kept]
        for times_ms in (found.lat_ms, found.repolarization_ms)
    )
    points_mm, silent = found.points_mm[kept], found.silent[kept]
    bipolar_mv = np.where(found.bipolar_mv < 0, np.nan, found.bipolar_mv)[kept]
    if rhythm != REENTRANT:
        _check_times(path, lat_ms[np.isfinite(lat_ms)], timed, bool(np.isfinite(bipolar_mv).any()))
    elif np.isnan([lat_ms, silent, bipolar_mv]).all():
        raise InputError(f"{path}: has no voltage, scar tag or time. Add `bipolar_mv` or `scar` to it, or remove it.")
    if (early := repolarization_ms <= lat_ms).any():
        repolarization_ms[early] = np.nan
        notes.append(f"{path.stem}: left out {early.sum()} repolarisation times that precede activation.")
    if site_mm is None and pacing is not None and not row.rhythm:
        raise InputError(
            f"{path}: no row of pacing.csv says where '{path.stem}' was paced. {SITE_REMEDY}, "
            "or paced to have the site estimated."
        )
    if site_mm is None:
        site_mm = estimate_site(path, points_mm, lat_ms, mesh, on_mesh)
        notes.append(f"{path.stem}: estimated its pacing site from its map, at {mesh.place(site_mm)}.")
    recording = Recording(
        path.stem,
        site_mm,
        points_mm,
        lat_ms,
        timed,
        silent,
        repolarization_ms,
        bipolar_mv,
        rhythm=rhythm,
        other_sites_mm=row.other_sites_mm,
        other_delays_ms=row.other_delays_ms,
    )
    return recording, [*found.notes, *notes], found.rejected_count


def read_shell(path: Path) -> np.ndarray:
    """Points spread over a mapping system's surface, in mm."""
    grid = read_raw_mesh(path).grid
    return spread_over(np.array(grid.points, float), grid.cell_connectivity.reshape(-1, 3), _SHELL_POINTS)[0]


def _points_at_mesh(path: Path, found: Measurements, vicinity: Vicinity) -> tuple[np.ndarray, list[str]]:
    free = found.nodes < 0
    kept = vicinity.mesh.modelled[found.nodes]
    kept[free] = vicinity.contains(found.points_mm[free])
    far, unmodelled = (free & ~kept).sum(), (~free & ~kept).sum()
    if far > MAX_FAR_SHARE * len(kept):
        raise InputError(
            f"{path}: {far} of its {len(kept)} electrodes are more than {vicinity.reach_mm:.2g} mm from the mesh. "
            f"{ALIGN_REMEDY}"
        )
    if (free & kept).any():
        vicinity.check_scale(path, found.points_mm[free & kept])
    reasons = {f"more than {vicinity.reach_mm:.2g} mm from the mesh": far, "at nodes that are not modelled": unmodelled}
    return kept, [f"{path.stem}: left out {count} points {reason}." for reason, count in reasons.items() if count]


def _check_times(path: Path, lat_ms: np.ndarray, timed: bool, has_voltages: bool) -> None:
    if not len(lat_ms):
        other = " To use its voltages alone, set rhythm = voltage in pacing.csv." * has_voltages
        raise InputError(f"{path}: has no valid activation time on the mesh. Fill in its times, or remove it.{other}")
    if np.ptp(lat_ms) > _MAX_BEAT_MS or (len(lat_ms) >= 5 and np.ptp(lat_ms) < 1):
        raise InputError(
            f"{path}: activation times from {lat_ms.min():g} to {lat_ms.max():g} ms are not those of one beat. "
            "Give them in ms, and leave missing ones empty."
        )
    if timed and not 0 <= np.median(lat_ms) <= _MAX_BEAT_MS / 2:
        raise InputError(
            f"{path}: the median activation is {np.median(lat_ms):g} ms after its stimulus. "
            "Give `stimulus_ms` in pacing.csv on this recording's clock, or leave it empty."
        )
