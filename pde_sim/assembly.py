"""Linear finite elements with lumped mass: from a medium to a graph of conductances between nodes of known volume."""

import numpy as np
from numba import njit
from scipy import sparse

from pde_sim.caching import CAN_CACHE
from pde_sim.cell import diffusivity_mm2_ms
from pde_sim.tissue import Medium

SLIVER_SHARE = 0.1  # an element with less than this share of its neighbours' volume is a sliver
FLAT_SHARE = 0.5  # one with no volume at all is as stiff as if it had this share
OUTLIER_SHARE = 0.01
NEGLIGIBLE_CONDUCTANCE = 1e-6  # as a share of a node's total: the rounding error of a right angle

Vector = tuple[float, float, float]


def assemble(
    medium: Medium, speed_factor: float = 1.0, boost_per_ms: float = 0.0
) -> tuple[sparse.csr_array, np.ndarray]:
    """The symmetric conductances in mm^3/ms, and each node's volume in mm^3. Scar nodes have no edges.

    Speeds are multiplied by `speed_factor`, and an element of size h gains `boost_per_ms` h^2 in diffusivity.
    """
    count = len(medium.points_mm)
    sizes, nearby = _element_sizes(medium.points_mm, medium.tets)
    along, across = (diffusivity_mm2_ms(speed * speed_factor) for speed in (medium.along_m_s, medium.across_m_s))
    tissue = along, across, medium.fibres, medium.fibres_per_tet, medium.scar > 0.5
    low, high, conductance = _edges(medium.points_mm, medium.tets, sizes, nearby, boost_per_ms, *tissue)
    total = np.bincount(low, conductance, count) + np.bincount(high, conductance, count)
    kept = abs(conductance) > NEGLIGIBLE_CONDUCTANCE * np.minimum(total[low], total[high])
    upper = sparse.csr_array((conductance[kept], (low[kept], high[kept])), shape=(count, count))
    graph = upper + upper.T
    return graph, _slow_outliers(graph, total, _node_volumes(medium.tets, sizes, nearby, count))


def _slow_outliers(graph: sparse.csr_array, total_conductance: np.ndarray, volume_mm3: np.ndarray) -> np.ndarray:
    """Adds volume to the few quickest nodes, which set the cost of every step.

    None becomes slower than its neighbours' mean, so a small region that is fast or finely meshed stays as it is.
    """
    degree = np.diff(graph.indptr)
    if not degree.any():
        return volume_mm3
    rate = total_conductance / np.where(degree, volume_mm3, 1)
    median, top = np.quantile(rate[degree > 0], [0.5, 1 - OUTLIER_SHARE])
    limit = max(top, 1.5 * median)
    outliers = np.flatnonzero(rate > limit)
    around = (graph[outliers] != 0) @ rate / degree[outliers]
    volume_mm3[outliers] *= np.maximum(rate[outliers] / np.maximum(limit, around), 1)
    return volume_mm3


@njit(inline="always")
def _row(array: np.ndarray, index: int) -> Vector:
    return array[index, 0], array[index, 1], array[index, 2]


@njit(inline="always")
def _minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@njit(inline="always")
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@njit(inline="always")
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@njit(inline="always")
def _sides(points_mm: np.ndarray, tets: np.ndarray, tet: int) -> tuple[Vector, Vector, Vector]:
    origin = _row(points_mm, tets[tet, 0])
    return (
        _minus(_row(points_mm, tets[tet, 1]), origin),
        _minus(_row(points_mm, tets[tet, 2]), origin),
        _minus(_row(points_mm, tets[tet, 3]), origin),
    )


@njit(cache=CAN_CACHE, error_model="numpy")
def _element_sizes(points_mm: np.ndarray, tets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Six times each element's volume (h^3 on a lattice), and the mean of that over the elements around it."""
    sizes, nearby = np.empty(len(tets)), np.zeros(len(tets))
    totals, counts = np.zeros(len(points_mm)), np.zeros(len(points_mm))
    for tet in range(len(tets)):
        a, b, c = _sides(points_mm, tets, tet)
        sizes[tet] = abs(_dot(a, _cross(b, c)))
        for corner in range(4):
            totals[tets[tet, corner]] += sizes[tet]
            counts[tets[tet, corner]] += 1
    means = totals / counts
    for tet in range(len(tets)):
        for corner in range(4):
            nearby[tet] += means[tets[tet, corner]] / 4
    return sizes, nearby


@njit(cache=CAN_CACHE)
def _node_volumes(tets: np.ndarray, sizes: np.ndarray, nearby: np.ndarray, count: int) -> np.ndarray:
    """A quarter of each element, but more for a node that lies among slivers and would change too quickly."""
    volumes, least = np.zeros(count), np.zeros(count)
    for tet in range(len(tets)):
        for corner in range(4):
            volumes[tets[tet, corner]] += sizes[tet] / 24
            if sizes[tet] < SLIVER_SHARE * nearby[tet]:
                least[tets[tet, corner]] += nearby[tet] / 24
    return np.maximum(volumes, least)


@njit(inline="always")
def _insulate(stiffness: np.ndarray, corner: int) -> None:
    """Eliminates a corner so that no current enters it. Unlike dropping the element, this keeps thin channels open."""
    for i in range(4):
        for j in range(4):
            if i != corner and j != corner and stiffness[corner, corner] > 0:
                stiffness[i, j] -= stiffness[i, corner] * stiffness[corner, j] / stiffness[corner, corner]


@njit(cache=CAN_CACHE, error_model="numpy")
def _edges(
    points_mm: np.ndarray,
    tets: np.ndarray,
    sizes: np.ndarray,
    nearby: np.ndarray,
    boost_per_ms: float,
    along: np.ndarray,
    across: np.ndarray,
    fibres: np.ndarray,
    fibres_per_tet: bool,
    scar: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each edge's lower node, higher node and conductance, summed in a linked list per node to spare a sort."""
    capacity, count = 6 * len(tets), 0  # pages that are never written cost no memory
    first_edge, next_edge = np.full(len(points_mm), -1, np.int32), np.empty(capacity, np.int32)
    lows, highs, conductances = np.empty(capacity, np.int32), np.empty(capacity, np.int32), np.empty(capacity)
    stiffness = np.empty((4, 4))
    for tet in range(len(tets)):
        # A sliver's stiffness grows without bound as it flattens, so it is given that of a thicker one.
        size = max(sizes[tet], FLAT_SHARE * nearby[tet] - (FLAT_SHARE / SLIVER_SHARE - 1) * sizes[tet])
        if size == 0:
            continue
        a, b, c = _sides(points_mm, tets, tet)
        normals = _cross(_minus(c, a), _minus(b, a)), _cross(b, c), _cross(c, a), _cross(a, b)
        isotropic = 0.0
        stiffness[:] = 0
        for corner in range(4):
            node = tets[tet, corner]
            isotropic += across[node] / 4
            f = _row(fibres, tet if fibres_per_tet else node)
            on_fibre = _dot(normals[0], f), _dot(normals[1], f), _dot(normals[2], f), _dot(normals[3], f)
            for i in range(4):
                for j in range(4):
                    stiffness[i, j] += (along[node] - across[node]) / 4 * on_fibre[i] * on_fibre[j]
        isotropic += min(boost_per_ms * nearby[tet] ** (2 / 3), isotropic)  # no speed stays no speed
        for i in range(4):
            for j in range(4):
                stiffness[i, j] += isotropic * _dot(normals[i], normals[j])
        for corner in range(4):
            if scar[tets[tet, corner]]:
                _insulate(stiffness, corner)
        for i in range(4):
            for j in range(i):
                low, high = min(tets[tet, i], tets[tet, j]), max(tets[tet, i], tets[tet, j])
                if scar[low] or scar[high] or low == high:
                    continue
                edge = first_edge[low]
                while edge >= 0 and highs[edge] != high:
                    edge = next_edge[edge]
                if edge < 0:
                    edge, count = count, count + 1
                    lows[edge], highs[edge], conductances[edge] = low, high, 0.0
                    next_edge[edge], first_edge[low] = first_edge[low], edge
                conductances[edge] -= stiffness[i, j] / (6 * size)
    return lows[:count], highs[:count], conductances[:count]
