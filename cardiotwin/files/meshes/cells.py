"""Topology of tetrahedra [cell, 4] and triangles [cell, 3], quick enough for tens of millions of cells."""

import numpy as np

_OUTWARD_FACES = np.array([[1, 2, 3], [0, 3, 2], [0, 1, 3], [0, 2, 1]])  # face i lies opposite corner i
_CHUNK_CELLS = 1 << 15


def used_nodes(cells: np.ndarray, n_nodes: int) -> np.ndarray:
    used = np.zeros(n_nodes, bool)
    used[cells] = True
    return used


def first_copies(points: np.ndarray, used: np.ndarray) -> np.ndarray:
    """For each node, the first node at the same place, to a two-millionth of the used nodes' extent."""
    low, extent = points[used].min(axis=0), np.ptp(points[used], axis=0).max() or 1.0
    grid = np.rint(np.clip((points - low) / extent * (2**21 - 3), -1, 2**21 - 2)).astype(np.int64) + 1
    _, first, inverse = np.unique(grid @ [2**42, 2**21, 1], return_index=True, return_inverse=True)
    return first[inverse]


def signed_measures(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Areas of triangles, or volumes of tetrahedra, negative where inverted."""
    measures = np.empty(len(cells))
    for start in range(0, len(cells), _CHUNK_CELLS):
        chunk = slice(start, start + _CHUNK_CELLS)
        origin, *others = points.take(cells[chunk].T, axis=0)
        normal = np.cross(others[0] - origin, others[1] - origin)
        if len(others) == 2:
            measures[chunk] = np.linalg.norm(normal, axis=1) / 2
        else:
            measures[chunk] = np.einsum("ij,ij->i", normal, others[2] - origin) / 6
    return measures


def _corner_hashes(cells: np.ndarray) -> np.ndarray:
    """Random 64-bit words per node. Their sum names a set of nodes in any order, so one flat sort finds repeats."""
    return np.random.default_rng(0).integers(2**64, size=cells.max() + 1, dtype=np.uint64).take(cells)


def proper_cells(cells: np.ndarray) -> np.ndarray:
    """Which cells have distinct corners and do not repeat an earlier cell."""
    keys = np.einsum("cn->c", _corner_hashes(cells))
    proper = np.ones(len(cells), bool)
    if not np.diff(np.sort(keys)).all():
        proper = used_nodes(np.unique(keys, return_index=True)[1], len(cells))
    for i, j in zip(*np.triu_indices(cells.shape[1], 1), strict=True):
        proper &= cells[:, i] != cells[:, j]
    return proper


def boundary_triangles(tets: np.ndarray) -> np.ndarray:
    """The faces that belong to one tetrahedron only; they point outwards if no tetrahedron is inverted."""
    keys = _corner_hashes(tets)
    keys = np.subtract(np.einsum("cn->c", keys)[:, None], keys, out=keys).ravel()
    ordered = np.sort(keys)
    differs = np.r_[True, ordered[1:] != ordered[:-1], True]
    single = ordered[differs[1:] & differs[:-1]]
    # A table of leading bits rules out most faces far quicker than a search would.
    candidates = np.flatnonzero(used_nodes(single >> 40, 2**24)[np.right_shift(keys, 40, out=ordered).view(np.int64)])
    found = single.take(single.searchsorted(keys[candidates]), mode="clip") == keys[candidates]
    tet, face = np.divmod(candidates[found], 4)
    return tets[tet[:, None], _OUTWARD_FACES[face]]


def piece_labels(cells: np.ndarray) -> np.ndarray:
    """For each cell, the number of the connected piece that it belongs to."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    corners = cells.astype(np.int32)
    starts, ends = np.repeat(corners[:, 0], cells.shape[1] - 1), corners[:, 1:].ravel()
    graph = coo_array((np.ones(len(ends), bool), (starts, ends)), shape=(cells.max() + 1,) * 2)
    return connected_components(graph, directed=False)[1][cells[:, 0]]


def euler_characteristic(closed_triangles: np.ndarray) -> float:
    """2 for each closed shell, less 2 for each handle."""
    return len(np.unique(closed_triangles)) - len(closed_triangles) / 2
