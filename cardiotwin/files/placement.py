"""Where a table's rows lie, and whether that is at the mesh."""

from functools import cached_property
from typing import Any

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files.meshes.mesh import Mesh
from cardiotwin.files.tables.table import Table
from cardiotwin.files.units import size_of

# Shares of the heart's size. A surface has a wall behind it, whose points may be half a thick wall away or more.
_REACH_FROM_VOLUME, _REACH_FROM_SURFACE = 0.08, 0.14
MAX_FAR_SHARE = 1 / 3  # of a map's points; with more out of reach, it is in the wrong place
FRAME_REMEDY = "Give coordinates in the mesh file's own frame and unit."


def table_places(table: Table, mesh: Mesh, mm_per_unit: float | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Each row's point [row, 3] in mm, and its node, which is -1 where the row gives coordinates."""
    points_mm = np.column_stack([table.lengths_mm(axis, mm_per_unit or mesh.mm_per_unit) for axis in "xyz"])
    by_node = np.isnan(points_mm).all(axis=1) & ("node" in table.columns)
    if by_node.any() and "1" in table.units["node"]:
        raise InputError(f"{table.path}: its nodes are headed '{table.units['node']}'. Count them from 0 instead.")
    nodes = table.numbers("node") if by_node.any() else np.full(len(by_node), np.nan)
    for row in np.flatnonzero(np.where(by_node, np.isnan(nodes), np.isnan(points_mm).any(axis=1))).tolist():
        raise table.error(row, "a coordinate or the node is missing or NaN. Fill it in, or remove the row.")
    for row in np.flatnonzero(by_node & ((nodes % 1 != 0) | (nodes < 0) | (nodes >= len(mesh.points_mm)))).tolist():
        raise table.error(
            row,
            f"node {table.columns['node'][row]} is out of range. Give a whole number from 0 to "
            f"{len(mesh.points_mm) - 1}, in the mesh file's own order.",
        )
    nodes = np.where(by_node, nodes, -1).astype(np.int64)
    points_mm[by_node] = mesh.points_mm[nodes[by_node]]
    return points_mm, nodes


class Vicinity:
    """The space in and just around a mesh, where electrodes and pacing sites can be."""

    def __init__(self, mesh: Mesh, wall_mm: float | None = None) -> None:
        from scipy.spatial import cKDTree

        self.mesh = mesh
        self.reach_mm = _REACH_FROM_VOLUME * mesh.size_mm
        if not len(mesh.tets):
            self.reach_mm = max(_REACH_FROM_SURFACE * mesh.size_mm, self.reach_mm / 2 + (wall_mm or 0))
        self._nodes = cKDTree(mesh.points_mm[mesh.modelled], balanced_tree=False, compact_nodes=False)

    def contains(self, points_mm: np.ndarray) -> np.ndarray:
        near = np.isfinite(self._nodes.query(points_mm, distance_upper_bound=self.reach_mm)[0])
        # Between the nodes of a coarse mesh, only the cells can tell.
        low, high = self._nodes.mins - self.reach_mm, self._nodes.maxes + self.reach_mm
        if (unsure := ~near & ((low <= points_mm) & (points_mm <= high)).all(axis=1)).any():
            near[unsure] = self.distances_mm(points_mm[unsure]) <= self.reach_mm
        return near

    def check_sites(self, source: object, labels: list[str], points_mm: np.ndarray, remedy: str = FRAME_REMEDY) -> None:
        for row in np.flatnonzero(~self.contains(points_mm)):
            raise InputError(
                f"{source}: the pacing site {self.mesh.place(points_mm[row])} of {labels[row]} is "
                f"{self.distances_mm(points_mm[[row]])[0]:.0f} mm from the modelled part of the mesh. {remedy}"
            )
        self.check_scale(source, points_mm)

    def check_scale(self, source: object, points_mm: np.ndarray) -> None:
        """Points in too large a unit huddle around the origin, which may well lie in the wall."""
        if not 0 < size_of(points_mm) < 0.15 * self.mesh.size_mm or len(points_mm) < 3:
            return
        sample = points_mm[:: len(points_mm) // 200 + 1]
        for factor in (10, 100, 1000):
            gap_mm, scaled_gap_mm = (self._nodes.query(scale * sample)[0].mean() for scale in (1, factor))
            if self.contains(factor * sample).mean() > 0.9 and (scaled_gap_mm < gap_mm or len(sample) >= 20):
                raise InputError(
                    f"{source}: the points huddle within {size_of(points_mm):.2g} mm, but fit the mesh when "
                    f"multiplied by {factor}, so they are in another unit. {FRAME_REMEDY}"
                )

    def distances_mm(self, points_mm: np.ndarray) -> np.ndarray:
        """From the surface; zero inside a volume."""
        import pyvista as pv

        found = pv.convert_array(np.zeros(len(points_mm)), deep=True)
        self._surface_distance.FunctionValue(pv.convert_array(np.array(points_mm, float), deep=True), found)
        signed_mm = np.array(pv.convert_array(found))
        return signed_mm.clip(min=0) if len(self.mesh.tets) else abs(signed_mm)

    @cached_property
    def _surface_distance(self) -> Any:
        import pyvista as pv
        from vtkmodules.vtkFiltersCore import vtkImplicitPolyDataDistance

        distance = vtkImplicitPolyDataDistance()
        distance.SetInput(pv.PolyData.from_regular_faces(self.mesh.points_mm, self.mesh.triangles))
        return distance
