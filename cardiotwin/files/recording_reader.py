"""The one entry point for recordings: a file's measurements, joined to their pacing and checked against the mesh."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files.focus import estimate_site
from cardiotwin.files.measurements import Context, Measurements
from cardiotwin.files.pacing import Pacing
from cardiotwin.files.placement import FRAME_REMEDY, Vicinity
from cardiotwin.files.recording import Recording
from cardiotwin.files.recording_formats import read_measurements

_MAX_FAR_SHARE = 1 / 3
_MAX_BEAT_MS = 2000.0


def read_recording(
    path: Path, vicinity: Vicinity, pacing: Mapping[Path, Pacing] | None, sample_rate_hz: float | None
) -> tuple[Recording, list[str]]:
    """The recording, and notes on what was assumed or left out. `pacing` is None where there is no pacing.csv."""
    row, mesh = (pacing or {}).get(path), vicinity.mesh
    stimulus_ms = row.stimulus_ms if row else np.nan
    found = read_measurements(path, Context(mesh, stimulus_ms, sample_rate_hz))
    site_mm = row.site_mm if row else found.site_mm
    if not row and site_mm is not None:
        vicinity.check_sites(path, [f"recording '{path.stem}'"], site_mm[None])
    kept, notes = _points_at_mesh(path, found, vicinity)
    stimulus_ms = found.stimulus_ms if np.isnan(stimulus_ms) else stimulus_ms
    timed = bool(np.isfinite(stimulus_ms))
    lat_ms, repolarization_ms = (
        np.where(found.silent == 1, np.nan, times_ms - (stimulus_ms if timed else 0))[kept]
        for times_ms in (found.lat_ms, found.repolarization_ms)
    )
    _check_times(path, lat_ms[np.isfinite(lat_ms)], timed)
    if (early := repolarization_ms <= lat_ms).any():
        repolarization_ms[early] = np.nan
        notes.append(f"{path.stem}: left out {early.sum()} repolarisation times that precede activation.")
    points_mm, bipolar_mv = found.points_mm[kept], np.where(found.bipolar_mv < 0, np.nan, found.bipolar_mv)[kept]
    if site_mm is None and pacing is not None:
        raise InputError(f"{path}: no row of pacing.csv says where '{path.stem}' was paced. Add one (recording,x,y,z).")
    if site_mm is None:
        site_mm = estimate_site(path, points_mm, lat_ms, mesh)
        notes.append(f"{path.stem}: estimated its pacing site from its map, at {mesh.place(site_mm)}.")
    recording = Recording(
        path.stem, site_mm, points_mm, lat_ms, timed, found.silent[kept], repolarization_ms, bipolar_mv
    )
    return recording, [*found.notes, *notes]


def _points_at_mesh(path: Path, found: Measurements, vicinity: Vicinity) -> tuple[np.ndarray, list[str]]:
    free = found.nodes < 0
    kept = vicinity.mesh.modelled[found.nodes]
    kept[free] = vicinity.contains(found.points_mm[free])
    far, unmodelled = (free & ~kept).sum(), (~free & ~kept).sum()
    if far > _MAX_FAR_SHARE * len(kept):
        raise InputError(
            f"{path}: {far} of its {len(kept)} electrodes are more than {vicinity.reach_mm:.2g} mm from the mesh. "
            f"{FRAME_REMEDY}"
        )
    if (free & kept).any():
        vicinity.check_scale(path, found.points_mm[free & kept])
    reasons = {f"more than {vicinity.reach_mm:.2g} mm from the mesh": far, "at nodes that are not modelled": unmodelled}
    return kept, [f"{path.stem}: left out {count} points {reason}." for reason, count in reasons.items() if count]


def _check_times(path: Path, lat_ms: np.ndarray, timed: bool) -> None:
    if not len(lat_ms):
        raise InputError(f"{path}: has no valid activation time on the mesh. Fill in its times, or remove it.")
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
