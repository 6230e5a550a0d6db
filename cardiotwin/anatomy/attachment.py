"""Ties any point (an electrode, a pacing site, a mesh node) to the graph's nodes around it, within the wall."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.spatial import KDTree

from cardiotwin.anatomy.graph import Graph
from cardiotwin.anatomy.wall import Wall

NEIGHBOURS = 10
WIDTH = 0.6  # of the Gaussian weights, in node spacings


@dataclass(frozen=True)
class Attachment:
    """Positive weights that sum to one, and reproduce a linear field nearly exactly."""

    nodes: np.ndarray  # (point, NEIGHBOURS)
    weights: np.ndarray  # (point, NEIGHBOURS)

    @classmethod
    def join(cls, parts: Sequence["Attachment"]) -> "Attachment":
        return cls(np.vstack([part.nodes for part in parts]), np.vstack([part.weights for part in parts]))

    def __getitem__(self, rows: np.ndarray | slice) -> "Attachment":
        return Attachment(self.nodes[rows], self.weights[rows])

    def interpolate(self, values: np.ndarray) -> np.ndarray:
        """(node, ...) to (point, ...)."""
        return np.einsum("pn,pn...->p...", self.weights, values[self.nodes])


def attach(wall: Wall, graph: Graph, points_mm: np.ndarray) -> Attachment:
    """A point off the wall is first moved onto it."""
    points, nodes = wall.grid.to_voxels(points_mm), wall.grid.to_voxels(graph.points_mm)
    anchors = wall.voxels[wall.nearest_voxel(points_mm)].astype(float)
    points = anchors + np.clip(points - anchors, -0.6, 0.6)
    neighbours = KDTree(nodes).query(points, NEIGHBOURS)[1]
    width = WIDTH * graph.spacing_mm / wall.grid.spacing_mm
    weights = _weights(points, anchors, nodes, graph.volume, neighbours, wall.fraction, width)
    return Attachment(neighbours.astype(np.int16), weights)


@njit(cache=True)
def _weights(
    points: np.ndarray,
    anchors: np.ndarray,
    nodes: np.ndarray,
    volume: np.ndarray,
    neighbours: np.ndarray,
    fraction: np.ndarray,
    width: float,
) -> np.ndarray:
    """Gaussian weights on the nodes in sight, tilted so that their centre is the point (local maximum entropy)."""
    weights = np.empty(neighbours.shape, np.float32)
    offsets, logits, tilt = np.empty((NEIGHBOURS, 3)), np.empty(NEIGHBOURS), np.empty(3)
    for point in range(len(points)):
        for slot in range(NEIGHBOURS):
            node = neighbours[point, slot]
            logits[slot] = np.log(volume[node])
            for axis in range(3):
                offsets[slot, axis] = (nodes[node, axis] - points[point, axis]) / width
                logits[slot] -= offsets[slot, axis] ** 2 / 2
            a, b = anchors[point], nodes[node]
            for t in (0.25, 0.5, 0.75):
                x, y, z = a[0] + t * (b[0] - a[0]), a[1] + t * (b[1] - a[1]), a[2] + t * (b[2] - a[2])
                if fraction[round(x), round(y), round(z)] == 0:
                    logits[slot] -= 4
        tilt[:] = 0
        top = logits.max()
        for _ in range(4):
            total = 0.0
            for slot in range(NEIGHBOURS):
                lean = tilt[0] * offsets[slot, 0] + tilt[1] * offsets[slot, 1] + tilt[2] * offsets[slot, 2]
                weights[point, slot] = np.exp(logits[slot] - top + lean)
                total += weights[point, slot]
            for axis in range(3):
                centre = 0.0
                for slot in range(NEIGHBOURS):
                    centre += weights[point, slot] * offsets[slot, axis] / total
                # The pull towards no tilt keeps the weights spread where the point lies beyond all nodes.
                tilt[axis] -= centre + 0.2 * tilt[axis]
            for slot in range(NEIGHBOURS):
                weights[point, slot] /= total
    return weights
