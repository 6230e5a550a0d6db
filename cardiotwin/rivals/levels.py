"""A heart at five resolutions, with the convolutions on each and the pooling between them."""

from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from cardiotwin.anatomy import Graph
from cardiotwin.anatomy.graph import spread_evenly
from cardiotwin.network.sparse import SparseMap
from cardiotwin.rivals.frame import upright_mm
from cardiotwin.rivals.nearest import as_matrix, attach_nearest

NODE_COUNTS = (512, 192, 96, 48, 24)  # the paper's meshes have about 600 nodes
NEIGHBOURS = (9, 11, 17, 48)  # on the last of these, every node sees the whole heart
KERNELS = 6  # the node itself; then over its neighbours a mean, three slopes, and a slope in distance


class Levels:
    def __init__(self, graph: Graph) -> None:
        chosen = spread_evenly(graph.points_mm, NODE_COUNTS[0])  # every prefix is even too
        self.points_mm = graph.points_mm[chosen]
        upright = upright_mm(graph)[chosen]
        levels = [upright[:count] for count in NODE_COUNTS]
        self.kernels = [SparseMap(_kernels(*level), "cpu") for level in zip(levels, NEIGHBOURS, strict=False)]
        self.pools, self.unpools = [], []
        for fine, coarse in pairwise(levels):
            spread = as_matrix(attach_nearest(coarse, fine), len(coarse))
            self.unpools.append(SparseMap(spread, "cpu"))
            self.pools.append(SparseMap((spread / spread.sum(axis=0)).T, "cpu"))


def _kernels(points_mm: np.ndarray, neighbours: int) -> sparse.coo_array:
    """(node, kernel and node)."""
    count = len(points_mm)
    distance_mm, near = KDTree(points_mm).query(points_mm, range(2, neighbours + 1))
    reach_mm = distance_mm.mean()
    steps = (points_mm[near] - points_mm[:, None]).transpose(2, 0, 1) / reach_mm
    values = (
        np.array([np.ones_like(distance_mm), *(2 * steps), 3 * (distance_mm / reach_mm - 1)]) / near.shape[1] ** 0.7
    )
    columns = near + count * np.arange(1, KERNELS)[:, None, None]
    rows = np.broadcast_to(np.arange(count)[:, None], columns.shape)
    others = sparse.coo_array((values.ravel(), (rows.ravel(), columns.ravel())), (count, KERNELS * count))
    return others + sparse.eye_array(count, KERNELS * count)
