"""Ties any point (an electrode, a pacing site, a mesh node) to the graph's nodes around it, within the wall."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.spatial import KDTree

from cardiotwin.anatomy.graph import Graph
from cardiotwin.anatomy.wall import Wall
from pde_sim.caching import CAN_CACHE

NEIGHBOURS = 10
WIDTH = 0.6  # of the Gaussian weights, in node spacings
POINTS_PER_CHUNK = 8192  # keeps the working arrays in cache


@dataclass(frozen=True)
class Attachment:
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
    """For reading fields: positive weights that sum to one, and reproduce a linear field nearly exactly."""

    def attached(chunk_mm: np.ndarray) -> Attachment:
        nodes, offsets, weights = _surroundings(wall, graph, chunk_mm)
        return Attachment(nodes, _centred(offsets, weights))

    if len(points_mm) <= POINTS_PER_CHUNK:
        return attached(points_mm)
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        return Attachment.join([*threads.map(attached, np.array_split(points_mm, len(points_mm) // POINTS_PER_CHUNK))])


def attach_stimulus(wall: Wall, graph: Graph, sites_mm: np.ndarray) -> Attachment:
    """For pacing: each node's share of the muscle around the site. They sum to less at an edge or in a thin wall."""
    nodes, _, weights = _surroundings(wall, graph, sites_mm)
    return Attachment(nodes, weights)


def _surroundings(wall: Wall, graph: Graph, points_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The nodes around each point, the steps to them in widths, and Gaussian weights. Points move onto the wall."""
    points, nodes = wall.grid.to_voxels(points_mm), wall.grid.to_voxels(graph.points_mm)
    anchors = wall.voxels[wall.nearest_voxel(points_mm)].astype(float)
    points = anchors + np.clip(points - anchors, -0.6, 0.6)
    neighbours = KDTree(nodes).query(points, NEIGHBOURS)[1]
    width = WIDTH * graph.spacing_mm / wall.grid.spacing_mm
    offsets = ((nodes[neighbours] - points[:, None]) / width).astype(np.float32)
    closeness = np.exp(-np.einsum("pnx,pnx->pn", offsets, offsets).clip(max=60) / 2)
    hidden = _blocked_samples(anchors, nodes, neighbours, wall.fraction)
    return neighbours.astype(np.int16), offsets, graph.volume[neighbours] * closeness * np.exp(-4 * hidden)


@njit(cache=CAN_CACHE, nogil=True)
def _blocked_samples(starts: np.ndarray, nodes: np.ndarray, neighbours: np.ndarray, fraction: np.ndarray) -> np.ndarray:
    """How many of three samples on the way to each neighbour lie outside the muscle."""
    blocked = np.zeros(neighbours.shape, np.float32)
    for point in range(len(starts)):
        for slot in range(NEIGHBOURS):
            a, b = starts[point], nodes[neighbours[point, slot]]
            for t in (0.25, 0.5, 0.75):
                x, y, z = a[0] + t * (b[0] - a[0]), a[1] + t * (b[1] - a[1]), a[2] + t * (b[2] - a[2])
                blocked[point, slot] += fraction[round(x), round(y), round(z)] == 0
    return blocked


def _centred(offsets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Tilts weights until their centre is at the point (local maximum entropy)."""
    tilt = np.zeros((len(offsets), 3, 1), np.float32)
    for _ in range(4):
        tilted = weights * np.exp((offsets @ tilt)[..., 0].clip(-25, 25))
        tilted /= tilted.sum(axis=1, keepdims=True)
        # The pull towards no tilt keeps the weights spread where the point lies beyond all nodes.
        tilt = 0.8 * tilt - (tilted[:, None] @ offsets).transpose(0, 2, 1)
    return tilted
