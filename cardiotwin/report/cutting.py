"""Ways to open the wall. Each gives a new surface, on which the twin is read as on any other."""

from functools import reduce

import numpy as np
import pyvista as pv
from scipy import ndimage, sparse

from cardiotwin.anatomy.coordinates import Coordinates
from cardiotwin.anatomy.wall import Wall
from cardiotwin.files import Mesh
from cardiotwin.planning.places import LEFT_ENDOCARDIUM, RIGHT_ENDOCARDIUM, SURFACES, surfaces_at
from cardiotwin.report.surface import as_mesh, as_polydata

FACE_SPACING_VOXELS = 0.8
FACE_FROM_FRACTION = 0.42  # under a half, so that no slit opens between the face and the surface
SMOOTHING_ROUNDS = 3
LINING_NAMES = {LEFT_ENDOCARDIUM: "LV endocardium", RIGHT_ENDOCARDIUM: "RV endocardium"}
BOTH_LININGS = "Both endocardia"
LININGS = {title: (name,) for name, title in LINING_NAMES.items()} | {BOTH_LININGS: (*LINING_NAMES,)}
MAPPED_SHARE = 0.2  # of a map's points, with which a surface counts as mapped


def cut(surface: Mesh, wall: Wall, view: np.ndarray, share: float) -> Mesh:
    """Less the `share` of its depth that is nearest in a view. A true wall shows its cut face."""
    into, depths_mm = view[1], surface.points_mm @ view[1]
    level_mm = depths_mm.min() + share * np.ptp(depths_mm)
    kept = _where_positive(as_polydata(surface), depths_mm - level_mm)
    if wall.source == "wall":
        kept = kept.append_polydata(_face(surface, wall, view, level_mm * into))
    return as_mesh(kept)


def lining(surface: Mesh, wall: Wall, coordinates: Coordinates, title: str) -> Mesh | None:
    """One of LININGS alone, as a mapping system shows its chambers."""
    starts, ends = surface.triangles.ravel(), np.roll(surface.triangles, 1, axis=1).ravel()
    links = sparse.csr_array((np.ones(len(starts)), (starts, ends)), (len(surface.points_mm),) * 2)
    surfaces, parts = surfaces_at(wall, coordinates, surface.points_mm), []
    for name in LININGS[title]:
        inside = (surfaces == name) - 0.5
        for _ in range(SMOOTHING_ROUNDS):  # for an even rim
            inside = links @ inside / links.sum(axis=1)
        if (inside > 0).any():
            parts.append(_where_positive(as_polydata(surface), inside).extract_largest())
    return as_mesh(reduce(pv.PolyData.append_polydata, parts)) if parts else None


def mapped_lining(wall: Wall, coordinates: Coordinates, points_mm: np.ndarray) -> str | None:
    """Which of LININGS holds a map that could not be seen from outside."""
    if wall.source != "wall" or not len(points_mm):
        return None
    surfaces = surfaces_at(wall, coordinates, points_mm[:: len(points_mm) // 1000 + 1])
    mapped = tuple(name for name in SURFACES if np.mean(surfaces == name) > MAPPED_SHARE)
    return next((title for title, names in LININGS.items() if names == mapped), None)


def _face(surface: Mesh, wall: Wall, view: np.ndarray, origin_mm: np.ndarray) -> pv.PolyData:
    """The muscle in the plane, with nodes throughout, so that it shows the inside of the wall."""
    axes, step_mm = view[[0, 2]], FACE_SPACING_VOXELS * wall.grid.spacing_mm
    lines = [
        np.arange(along.min() - step_mm, along.max() + 2 * step_mm, step_mm) for along in axes @ surface.points_mm.T
    ]
    plane = pv.Plane(i_resolution=len(lines[0]) - 1, j_resolution=len(lines[1]) - 1).triangulate()
    plane.points = origin_mm + np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, 2) @ axes
    muscle = ndimage.map_coordinates(wall.fraction, wall.grid.to_voxels(plane.points).T, order=1)
    return _where_positive(plane, muscle - FACE_FROM_FRACTION)


def _where_positive(surface: pv.PolyData, values: np.ndarray) -> pv.PolyData:
    surface.point_data["kept"] = values
    return surface.clip_scalar(scalars="kept", invert=False)
