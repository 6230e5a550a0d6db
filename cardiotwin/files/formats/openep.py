"""OpenEP's `userdata` struct: a mapped chamber and its points, in mm, ms and mV."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files.formats.grids import RawMesh, as_rows, simplex_grid
from cardiotwin.files.formats.matlab import Struct, field_of
from cardiotwin.files.recordings.measurements import Context, Measurements
from cardiotwin.files.recordings.point_arrays import from_point_arrays, own_points
from cardiotwin.files.tables.table import MISSING_CODE

_VERTEX_FIELDS = ("surface.trirep.x", "surface.trirep.points")


def find_case(structs: Sequence[Struct]) -> Struct | None:
    case = structs[0].get("userdata")
    return case if isinstance(case, dict) else None


def has_times(case: Struct) -> bool:
    on_surface = as_rows(field_of(case, "surface.act_bip"), 2)[:, :1]
    return bool(np.isfinite(_annotated_samples(case)).any() or np.isfinite(on_surface).any())


def mesh_from(path: Path, case: Struct) -> RawMesh:
    triangles = as_rows(field_of(case, "surface.trirep.triangulation", "surface.trirep.connectivitylist"), 3)
    return RawMesh(simplex_grid(path, _vertices(path, case), triangles - 1), 1.0, by_catheter=True)


def has_surface(case: Struct) -> bool:
    return bool(field_of(case, *_VERTEX_FIELDS).size)


def recording_from(path: Path, case: Struct, context: Context) -> Measurements:
    samples = _annotated_samples(case)
    bipolar_mv = field_of(case, "electric.voltages.bipolar")
    if not context.needs_times and not samples.size:
        samples = np.full(len(bipolar_mv), np.nan)
    if not np.isfinite(samples).any() and (context.needs_times or not np.isfinite(bipolar_mv).any()):
        return _interpolated(path, case, context)
    points_mm = as_rows(field_of(case, "electric.egmx", "electric.egmsurfx"), 3)
    include, window = field_of(case, "electric.include"), field_of(case, "electric.annotations.woi")
    if points_mm.shape != (len(samples), 3):
        raise ValueError(f"it has {len(samples)} annotations but `egmX` has the shape {points_mm.shape}")
    kept, reason = np.isfinite(points_mm).all(axis=1), "excluded or without a position"
    if include.size:
        kept &= include != 0
    elif window.size:
        start, end = as_rows(window, 2).T
        kept, reason = kept & ~((samples < start) | (samples > end)), "outside the window of interest"
    step_ms, notes = context.sample_step_ms(field_of(case, "electric.samplefrequency"), ".mat")
    arrays = {"lat": step_ms * samples[kept]}
    if bipolar_mv.size:
        arrays["bipolar"] = bipolar_mv[kept]
    if not kept.all():
        notes += (f"{path.stem}: left out {np.sum(~kept)} points {reason}.",)
    nodes = np.full(kept.sum(), -1)
    return from_point_arrays(path, context, points_mm[kept], nodes, arrays, None, notes, len(kept) - len(nodes))


def _annotated_samples(case: Struct) -> np.ndarray:
    mapped, reference = (field_of(case, f"electric.annotations.{name}") for name in ("mapannot", "referenceannot"))
    samples = mapped - reference if mapped.size else mapped
    return np.where(samples == MISSING_CODE, np.nan, samples)


def _interpolated(path: Path, case: Struct, context: Context) -> Measurements:
    if not has_times(case) and (context.needs_times or not field_of(case, "surface.act_bip").size):
        raise InputError(f"{path}: has no valid activation time, at its points or on its surface. Remove it.")
    lat_ms, bipolar_mv = as_rows(field_of(case, "surface.act_bip"), 2).T
    places = own_points(path, _vertices(path, case), context.mesh, 1.0)
    note = f"{path.stem}: has no annotated points, so its surface's interpolated times were used."
    return from_point_arrays(path, context, *places, {"lat": lat_ms, "bipolar": bipolar_mv}, notes=[note])


def _vertices(path: Path, case: Struct) -> np.ndarray:
    if not (points := field_of(case, *_VERTEX_FIELDS)).size:
        raise InputError(
            f"{path}: its `surface.triRep` is missing, or an object that only MATLAB can open. There, run "
            "t = userdata.surface.triRep; userdata.surface.triRep = struct('X', t.X, 'Triangulation', "
            "t.Triangulation); and save it again (a `triangulation` has t.Points and t.ConnectivityList)."
        )
    return as_rows(points, 3)
