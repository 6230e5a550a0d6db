"""The order of the nodes, and the diffusion operator cut into blocks of 16 rows for the kernels."""

from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import sparse
from scipy.spatial import KDTree

from pde_sim.caching import CAN_CACHE
from pde_sim.lanes import WIDTH, aligned

MAX_DIAGONAL_FILL = 4.0  # stored weights per edge, up to which contiguous loads beat scattered ones
SORT_WINDOW = 128


class Slices(NamedTuple):
    """Block b owns slots starts[b] to starts[b + 1]. A slot has one weight for each of the block's rows.

    A slot lists its 16 columns or, if it is a piece of a diagonal, only the first plus 16. Either way a row meets its
    columns in rising order, padded with zero weights, so both layouts round alike.
    """

    starts: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    diagonal: bool


def is_lattice(graph: sparse.csr_array) -> bool:
    """Whether consecutive nodes have consecutive neighbours, as in meshes made from a grid or from voxels."""
    blocks = np.unique(np.linspace(0, graph.shape[0] - 1, 256).astype(int) // WIDTH)
    rows = (blocks[:, None] * WIDTH + np.arange(WIDTH)).ravel()
    rows = rows[rows < graph.shape[0]]
    sample = graph[rows].tocoo()
    diagonals = np.unique(sample.row // WIDTH + len(blocks) * (sample.col - rows[sample.row]))
    return len(diagonals) * WIDTH <= MAX_DIAGONAL_FILL * sample.nnz


def compact_order(points_mm: np.ndarray, graph: sparse.csr_array) -> np.ndarray:
    """Nearby nodes together, for the cache; and among them rows of like length together, for less padding."""
    order = KDTree(points_mm, leafsize=WIDTH, compact_nodes=False).indices
    return order[np.lexsort((np.diff(graph.indptr)[order], np.arange(len(order)) // SORT_WINDOW))]


def sliced(rates: sparse.csr_array, diagonal: bool) -> Slices:
    """From a float32 matrix with sorted indices."""
    matrix = rates.indptr.astype(np.int64), rates.indices.astype(np.int32, copy=False), rates.data, diagonal
    slots = _fill(*matrix, np.empty(0, np.uint32), np.empty(0, np.float32))[-1]
    columns, weights = np.zeros(slots * (1 if diagonal else WIDTH), np.uint32), aligned(slots * WIDTH)
    return Slices(_fill(*matrix, columns, weights), columns, weights, diagonal)


@njit(cache=CAN_CACHE)
def _fill(
    row_starts: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    diagonal: bool,
    columns: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Deals each block's entries into slots and returns `starts`. With empty outputs it only counts."""
    starts, slot = [0], 0
    for first in range(0, len(row_starts) - 1, WIDTH):
        ends = row_starts[first + 1 : first + 1 + WIDTH]
        heads = row_starts[first : first + len(ends)].copy()
        while True:
            lowest = len(row_starts)
            for row in range(len(ends)):
                if heads[row] < ends[row]:
                    lowest = min(lowest, indices[heads[row]] - row)
            if lowest == len(row_starts):
                break
            for row in range(len(ends)):
                if heads[row] < ends[row] and (not diagonal or indices[heads[row]] - row == lowest):
                    if len(weights):
                        weights[slot * WIDTH + row] = values[heads[row]]
                        if diagonal:
                            columns[slot] = lowest + WIDTH  # a diagonal may begin left of the matrix
                        else:
                            columns[slot * WIDTH + row] = indices[heads[row]]
                    heads[row] += 1
            slot += 1
        starts.append(slot)
    return np.array(starts)
