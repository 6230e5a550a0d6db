"""The one internal heart that every kind of mesh becomes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from cardiotwin.anatomy.attachment import Attachment, attach, attach_stimulus
from cardiotwin.anatomy.coordinates import (
    Coordinates,
    fibre_directions,
    find_coordinates,
    helix_radians,
    labelled_coordinates,
    local_frames,
    unit,
)
from cardiotwin.anatomy.graph import Graph, build_graph
from cardiotwin.anatomy.labels import SURFACE_LABELS, Labels
from cardiotwin.anatomy.wall import Wall, build_wall


@dataclass(frozen=True)
class Heart:
    wall: Wall
    coordinates: Coordinates
    graph: Graph
    remarks: str = ""  # on the use of the mesh file's labels and fibres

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
    points_mm: np.ndarray,
    triangles: np.ndarray,
    surface: str | None = None,
    wall_mm: float | None = None,
    *,
    labels: Mapping[str, np.ndarray] | None = None,
    fibres: np.ndarray | None = None,
) -> Heart:
    """From the boundary of a volume mesh, a closed wall surface, or a single shell.

    `labels` are masks (node,) named as in `Labels`. `fibres` are unit vectors (node, 3), zero at nodes without one.
    """
    wall, boundary = build_wall(points_mm, triangles, surface, wall_mm), None
    if labels and wall.source == "wall":
        nodes = np.unique(triangles)
        boundary = Labels(points_mm[nodes], {name: mask[nodes] for name, mask in labels.items()})
    coordinates, taken = labelled_coordinates(wall, boundary)
    if fibres is not None:
        fibres = fibres_near(points_mm, fibres, wall.grid.to_mm(wall.voxels))
        taken.append("fibres")
    remarks = [f"Took the {' and '.join(taken)} from the mesh file."] if taken else []
    if boundary and "surfaces" not in taken and not boundary.masks.keys().isdisjoint(SURFACE_LABELS):
        remarks.append("Ignored its surface labels, which are incomplete or disagree with its shape.")
    return Heart(wall, coordinates, build_graph(wall, coordinates, fibres=fibres), " ".join(remarks))


def fibres_near(nodes_mm: np.ndarray, fibres: np.ndarray, points_mm: np.ndarray) -> np.ndarray:
    """At each point, the fibre of the nearest node that has one."""
    given = fibres.any(axis=1)
    return fibres[given][KDTree(nodes_mm[given], balanced_tree=False).query(points_mm, workers=-1)[1]]


def fibres_at(coordinates: Coordinates, voxel: np.ndarray) -> np.ndarray:
    frames = local_frames(coordinates.across[voxel], coordinates.long_axis)
    return fibre_directions(frames, helix_radians(coordinates.depth[voxel]))


def rule_based_fibres(points_mm: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Unit fibres (node, 3) for a ventricular wall that the triangles bound."""
    wall = build_wall(points_mm, triangles, "wall")
    return fibres_at(find_coordinates(wall), wall.nearest_voxel(points_mm))
