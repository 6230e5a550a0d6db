"""The surface on which maps are drawn, and the directions from which it is seen."""

from dataclasses import replace

import numpy as np
import pyvista as pv

from cardiotwin.anatomy.coordinates import unit
from cardiotwin.files import Mesh

TRIANGLE_BUDGET = 20_000  # turns smoothly even without a graphics card
LONGEST_EDGE_PER_RADIUS = 0.11  # 4.5 mm in an adult, about the spacing of the twin's own nodes
MERGED_PER_RADIUS = 0.025  # 1 mm, which no wall is thinner than
MERGED_FROM_TRIANGLES = 150_000
STEP_COSINE, STEPPED_SHARE = 0.1, 0.15  # a surface is a staircase when that share of its edges are right angles


def drawn_surface(mesh: Mesh, radius_mm: float, triangle_budget: int = TRIANGLE_BUDGET) -> Mesh:
    """The mesh's boundary, with about as many triangles as the budget at most, and none too large to show a map."""
    triangles = mesh.triangles
    if len(triangles) > MERGED_FROM_TRIANGLES:  # several times quicker than decimating them all
        triangles = _merged(mesh.points_mm, triangles, MERGED_PER_RADIUS * radius_mm)
    surface = as_polydata(replace(mesh, triangles=triangles)).clean(point_merging=False)
    surface = surface.compute_normals(point_normals=False, non_manifold_traversal=False)  # for one winding throughout
    if _is_staircase(surface):
        surface = surface.smooth_taubin(
            n_iter=20, pass_band=0.1, non_manifold_smoothing=True, normalize_coordinates=True
        )
    surface.clear_data()
    if surface.n_cells > 1.2 * triangle_budget:
        surface = surface.decimate(1 - triangle_budget / surface.n_cells, volume_preservation=True)
    edge_mm = LONGEST_EDGE_PER_RADIUS * radius_mm
    return as_mesh(surface.subdivide_adaptive(max_edge_len=edge_mm, max_tri_area=edge_mm**2, max_n_passes=12))


def as_mesh(surface: pv.PolyData) -> Mesh:
    surface = surface.triangulate().clean(point_merging=False)
    points_mm = np.array(surface.points, float)
    triangles = np.array(surface.regular_faces).reshape(-1, 3)
    return Mesh(points_mm, np.empty((0, 4), int), triangles, np.ones(len(points_mm), bool))


def as_polydata(surface: Mesh) -> pv.PolyData:
    return pv.PolyData.from_regular_faces(surface.points_mm, surface.triangles, deep=True)


def normals(surface: Mesh) -> np.ndarray:
    """(node, 3), to whichever side the triangles are wound."""
    a, b, c = surface.points_mm[surface.triangles.T]
    by_corner, count = np.repeat(np.cross(b - a, c - a), 3, axis=0), len(surface.points_mm)
    return unit(np.column_stack([np.bincount(surface.triangles.ravel(), part, count) for part in by_corner.T]))


def standard_views(view_axes: np.ndarray, chambers: int) -> dict[str, np.ndarray]:
    """Each view's right, into the page, and up. One ventricle alone does not show which of its walls is which."""
    left, back, up = view_axes
    sides = ("Anterior", "LV side", "Inferior", "RV side") if chambers == 2 else ("0°", "90°", "180°", "270°")
    frames = [(left, back, up), (back, -left, up), (-left, -back, up), (-back, left, up)]
    frames += [(left, up, -back), (left, -up, back)]
    return {name: np.array(frame) for name, frame in zip((*sides, "Apex", "Base"), frames, strict=True)}


def _merged(points_mm: np.ndarray, triangles: np.ndarray, cell_mm: float) -> np.ndarray:
    """The triangles that remain when one node stands for all in its cell."""
    used = np.flatnonzero(np.bincount(triangles.ravel()))
    cells = ((points_mm[used] - points_mm[used].min(axis=0)) // cell_mm).astype(int)
    _, first, cell = np.unique(np.ravel_multi_index(cells.T, cells.max(axis=0) + 1), True, True)
    keeper = np.zeros(len(points_mm), int)
    keeper[used] = used[first][cell]
    merged = keeper[triangles]
    return merged[(merged != np.roll(merged, 1, axis=1)).all(axis=1)]


def _is_staircase(surface: pv.PolyData) -> bool:
    """Whether the mesh was made from voxels, whose steps would hide a map in their shading."""
    triangles, facing = surface.regular_faces, surface.cell_data["Normals"]
    ends = np.sort([triangles, np.roll(triangles, 1, axis=1)], axis=0).astype(np.int64)
    edges = (ends[0] * surface.n_points + ends[1]).ravel()
    order = np.argsort(edges)
    shared = np.flatnonzero(np.diff(edges[order]) == 0)
    cosines = np.einsum("ex,ex->e", facing[order[shared] // 3], facing[order[shared + 1] // 3])
    return bool(np.sum(abs(cosines) < STEP_COSINE) > STEPPED_SHARE * len(shared))
