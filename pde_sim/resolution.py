"""Whether a mesh resolves the front, and its uniform refinement when it does not."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from pde_sim.cell import UPSTROKE_MS
from pde_sim.tissue import RANGES, Medium, Tissue

SAMPLE_COUNT = 2000
TOLERATED_ERROR = 0.03

_EDGES = np.array([[0, 1], [0, 2], [0, 3], [1, 2], [1, 3], [2, 3]])
# Children, numbering the corners 0 to 3 and the edges' midpoints 4 to 9. The inner octahedron has three diagonals.
_CORNER_CHILDREN = np.array([[0, 4, 5, 6], [1, 4, 7, 8], [2, 5, 7, 9], [3, 6, 8, 9]])
_DIAGONALS = np.array([[4, 9], [5, 8], [6, 7]])
_EQUATORS = np.array([[5, 6, 8, 7], [4, 6, 9, 7], [4, 5, 9, 8]])
_INNER_CHILDREN = np.dstack([np.repeat(_DIAGONALS[:, None], 4, axis=1), _EQUATORS, np.roll(_EQUATORS, 1, axis=1)])


def refinements_needed(points_mm: ArrayLike, tets: ArrayLike, tissue: Tissue) -> int:
    """How often to halve the elements so that typical tissue conducts within about 3% of its speed."""
    error = max(_speed_error(Medium.of(points_mm, tets, tissue)), TOLERATED_ERROR)
    return math.ceil(math.log(error / TOLERATED_ERROR, 4))


def _speed_error(medium: Medium) -> float:
    """An estimate for the slowest direction: the median by volume, so that a slow border zone does not decide it.

    Both terms grow as (element size / front length)^2, and their factors are fitted to planar waves in slabs.
    """
    sample = np.random.default_rng(0).integers(len(medium.tets), size=SAMPLE_COUNT)
    nodes = medium.tets[sample, 0]
    slow, fast = np.sort([medium.along_m_s[nodes], medium.across_m_s[nodes]], axis=0)
    edges_mm = np.diff(medium.points_mm[medium.tets[sample][:, _EDGES]], axis=2)[:, :, 0]
    sizes_mm3 = abs(np.linalg.det(edges_mm[:, :3]))
    counted = (sizes_mm3 > 0) & (slow > 0) & (medium.scar[nodes] < 0.5)
    if not counted.any():
        return 0.0
    fibres = medium.fibres[sample if medium.fibres_per_tet else nodes]
    slow, fast, edges_mm, sizes_mm3, fibres = (x[counted] for x in (slow, fast, edges_mm, sizes_mm3, fibres))
    # Conduction along the fibres leaks across them, except in an element that has an edge along them.
    alignment = (np.einsum("tex,tx->te", edges_mm, fibres) ** 2 / (edges_mm**2).sum(axis=2)).max(axis=1)
    leak = np.minimum((1 - alignment) / 0.05, 1) * ((fast / slow) ** 2 - 1)
    errors = (sizes_mm3 ** (1 / 3) / (slow * UPSTROKE_MS)) ** 2 * (0.005 + 0.002 * leak)
    return float(np.quantile(errors, 0.5, weights=sizes_mm3, method="inverted_cdf"))


def refined(medium: Medium) -> Medium:
    """Each tetrahedron cut in eight. The old nodes keep their numbers, and the edges' midpoints follow."""
    count, ends = len(medium.points_mm), np.sort(medium.tets[:, _EDGES], axis=2).astype(np.int64)
    edges, midpoints = np.unique(ends[..., 0] * count + ends[..., 1], return_inverse=True)
    low, high = np.divmod(edges, count)

    def extended(values: np.ndarray) -> np.ndarray:
        return np.concatenate([values, (values[low] + values[high]) / 2])

    points_mm = extended(medium.points_mm)
    nodes = np.c_[medium.tets, count + midpoints.reshape(-1, 6)].astype(np.int32)
    lengths_mm = [np.linalg.norm(points_mm[nodes[:, a]] - points_mm[nodes[:, b]], axis=1) for a, b in _DIAGONALS]
    inner = np.take_along_axis(nodes[:, None], _INNER_CHILDREN[np.argmin(lengths_mm, axis=0)], axis=2)
    tets = np.concatenate([nodes[:, _CORNER_CHILDREN], inner], axis=1).reshape(-1, 4)
    if medium.fibres_per_tet:
        fibres = np.repeat(medium.fibres, 8, axis=0)
    else:
        first, second = medium.fibres[low], medium.fibres[high]
        middle = first + np.copysign(1, (first * second).sum(axis=1, keepdims=True)) * second
        fibres = np.concatenate([medium.fibres, middle / np.maximum(np.linalg.norm(middle, axis=1), 1e-9)[:, None]])
    values = {name: extended(getattr(medium, name)) for name in RANGES}
    return replace(medium, points_mm=points_mm, tets=tets, fibres=fibres, **values)  # type: ignore[arg-type]
