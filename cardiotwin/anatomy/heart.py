"""The one internal heart that every kind of mesh becomes."""

from dataclasses import dataclass

import numpy as np

from cardiotwin.anatomy.attachment import Attachment, attach, attach_stimulus
from cardiotwin.anatomy.coordinates import (
    Coordinates,
    fibre_directions,
    find_coordinates,
    helix_radians,
    local_frames,
    unit,
)
from cardiotwin.anatomy.graph import Graph, build_graph
from cardiotwin.anatomy.wall import Wall, build_wall


@dataclass(frozen=True)
class Heart:
    wall: Wall
    coordinates: Coordinates
    graph: Graph

    def attach(self, points_mm: np.ndarray) -> Attachment:
        return attach(self.wall, self.graph, points_mm)

    def attach_stimulus(self, sites_mm: np.ndarray) -> Attachment:
        return attach_stimulus(self.wall, self.graph, sites_mm)

    def view_axes(self) -> np.ndarray:
        """Right-handed rows: from the right ventricle to the left (any way across, if there is one), back, and up."""
        up, right, voxels = self.coordinates.long_axis, self.coordinates.right, self.wall.voxels
        sideways = (
            voxels.mean(axis=0) - voxels[right].mean(axis=0)
            if right.any()
            else np.eye(3)[abs(self.wall.grid.axes @ up).argmin()]
        )
        back = unit(np.cross(up, sideways @ self.wall.grid.axes))
        return np.array([np.cross(back, up), back, up])


def build_heart(
    points_mm: np.ndarray, triangles: np.ndarray, surface: str | None = None, wall_mm: float | None = None
) -> Heart:
    """From the boundary of a volume mesh, a closed wall surface, or a single shell."""
    wall = build_wall(points_mm, triangles, surface, wall_mm)
    coordinates = find_coordinates(wall)
    return Heart(wall, coordinates, build_graph(wall, coordinates))


def fibres_at(coordinates: Coordinates, voxel: np.ndarray) -> np.ndarray:
    frames = local_frames(coordinates.across[voxel], coordinates.long_axis)
    return fibre_directions(frames, helix_radians(coordinates.depth[voxel]))


def rule_based_fibres(points_mm: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Unit fibres (node, 3) for a ventricular wall that the triangles bound."""
    wall = build_wall(points_mm, triangles, "wall")
    return fibres_at(find_coordinates(wall), wall.nearest_voxel(points_mm))
