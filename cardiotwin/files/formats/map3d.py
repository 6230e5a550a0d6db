"""map3d and EDGAR: geometry as text or as a struct, and beats as structs. Nodes, leads and samples count from 1."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files.folders import beside
from cardiotwin.files.formats.grids import RawMesh, as_rows, simplex_grid
from cardiotwin.files.formats.matlab import Struct, field_of, having
from cardiotwin.files.guard import listing, parsing, read_text
from cardiotwin.files.meshes.mesh import Mesh
from cardiotwin.files.recordings.measurements import Context, Measurements
from cardiotwin.files.recordings.point_arrays import Movie, from_point_arrays
from cardiotwin.files.tables.table import MISSING_CODE

NODE_FIELDS = ("pts", "node")
_SIGNAL_FIELDS = ("potvals", "data", "field", "scalarfield")
BEAT_FIELDS = ("at", *_SIGNAL_FIELDS)
_QRS_ONSET, _QRS_END, _ACTIVATION, _RECOVERY, _PACING = 2, 4, 10, 13, 30  # types of `fids`
_MV_PER_UNIT = {"uv": 0.001, "v": 1000.0}


def read_text_mesh(path: Path) -> RawMesh:
    tables = []
    for file in beside(path, ".pts"), beside(path, ".fac"):
        with parsing(file, "a map3d text file"):
            tables.append(np.loadtxt(read_text(file).splitlines(), ndmin=2)[:, :3])
    return RawMesh(simplex_grid(path, tables[0], tables[1] - 1))


def mesh_from(path: Path, structs: Sequence[Struct]) -> RawMesh:
    if len(geometries := having(structs, NODE_FIELDS)) != 1:
        raise InputError(
            f"{path}: holds {len(geometries)} geometries (structs with `pts` or `node`). Save the heart's alone."
        )
    (geometry,) = geometries
    tets = field_of(geometry, "tet", "tetra", "cell")
    cells, corners = (tets, 4) if tets.size else (field_of(geometry, "fac", "face"), 3)
    if corners not in cells.shape:
        raise InputError(f"{path}: the geometry has no triangles (`fac`) or tetrahedra (`tet`). Save it with them.")
    grid = simplex_grid(path, as_rows(field_of(geometry, *NODE_FIELDS), 3), as_rows(cells, corners) - 1)
    if (channels := field_of(geometry, "channels")).size:
        grid.point_data["channels"] = channels
    return RawMesh(grid)


def recording_from(path: Path, structs: Sequence[Struct], context: Context) -> Measurements:
    beats = having(structs, ("at", "potvals")) or having(structs, BEAT_FIELDS)
    if len(beats) != 1:
        raise InputError(
            f"{path}: holds {len(beats)} beats (structs with `potvals` or `at`), not one. "
            "Save each beat in a file of its own, in the layout of map3d or OpenEP."
        )
    beat, mesh = beats[0], context.mesh
    leads = mesh.point_data.get("channels", np.arange(1, len(mesh.points_mm) + 1)).astype(np.int64)
    signals, at = field_of(beat, *_SIGNAL_FIELDS), field_of(beat, "at")
    if signals.ndim == 2 and len(signals) != leads.max() == signals.shape[1]:
        signals = signals.T
    lead_count = len(at) or len(signals)
    # Only a geometry that picks its channels out can explain spare ones.
    picks = (leads != np.arange(1, len(leads) + 1)).any()
    if at.ndim != 1 or leads.max() > lead_count or (not picks and lead_count != len(leads)):
        raise InputError(
            f"{path}: has {lead_count} channels, but the mesh has {leads.max()} leads. "
            "Use the geometry that the beat was recorded on."
        )
    bad = [*field_of(beat, "badleads").ravel(), *(np.flatnonzero(field_of(beat, "leadinfo")) + 1)]
    nodes = np.flatnonzero((leads > 0) & ~np.isin(leads, bad))
    rows = leads[nodes] - 1

    step_ms, notes = context.sample_step_ms(field_of(beat, "samplefrequency"), ".mat")
    if bad_count := int((leads > 0).sum()) - len(nodes):
        notes += (f"{path.stem}: left out {bad_count} bad leads.",)
    stored = {
        "lat": at if at.size else _fiducials(beat, _ACTIVATION, lead_count),
        "repolarization": rt
        if (rt := field_of(beat, "rt")).shape == (lead_count,)
        else _fiducials(beat, _RECOVERY, lead_count),
    }
    arrays = {
        name: np.where(samples == MISSING_CODE, np.nan, samples * step_ms)[rows]
        for name, samples in stored.items()
        if samples.size
    }
    stimulus_ms, *qrs_ms = (step_ms * _instant(beat, kind) for kind in (_PACING, _QRS_ONSET, _QRS_END))
    movie = None
    if signals.ndim == 2 and len(signals) == lead_count:
        scale = _MV_PER_UNIT.get(str(beat.get("unit")).strip().lower(), 1.0)
        time_ms = step_ms * np.arange(1, signals.shape[1] + 1)
        movie = Movie(time_ms, scale * signals[rows].T, (qrs_ms[0], qrs_ms[1]))
    if np.isnan(context.stimulus_ms):
        context = replace(context, stimulus_ms=stimulus_ms)
    found = from_point_arrays(path, context, mesh.points_mm[nodes], nodes, arrays, movie, notes, bad_count)
    return replace(found, site_mm=_pacing_site(path, beat, leads, mesh), stimulus_ms=stimulus_ms)


def _fiducial_values(beat: Struct, kind: int) -> list[np.ndarray]:
    entries = beat.get("fids")
    entries = [entry for entry in (entries if isinstance(entries, list) else [entries]) if isinstance(entry, dict)]
    return [field_of(entry, "value") for entry in entries if field_of(entry, "type").tolist() == [kind]]


def _fiducials(beat: Struct, kind: int, lead_count: int) -> np.ndarray:
    """The latest entry with a value per lead; empty if there is none."""
    return [np.empty(0), *(values for values in _fiducial_values(beat, kind) if values.shape == (lead_count,))][-1]


def _instant(beat: Struct, kind: int) -> float:
    """A fiducial of the whole beat; NaN if there is none."""
    return next((float(values[0]) for values in _fiducial_values(beat, kind) if values.shape == (1,)), np.nan)


def _pacing_site(path: Path, beat: Struct, leads: np.ndarray, mesh: Mesh) -> np.ndarray | None:
    pacing = field_of(beat, "pacing")
    if pacing.size > 1 or not np.isin(pacing, leads).all():
        raise InputError(f"{path}: `pacing` is {listing(pacing)}. Give one lead of the mesh, from 1 to {leads.max()}.")
    return mesh.points_mm[np.argmax(leads == pacing[0])] if pacing.size else None
