"""A mesh to try the solver on."""

from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike


def slab(size_mm: ArrayLike, spacing_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """Points and tetrahedra of a box from the origin to about `size_mm`, with each cube cut in six."""
    counts = np.maximum(np.rint(np.divide(size_mm, spacing_mm)).astype(int), 1) + 1
    points_mm = np.indices(tuple(counts)).reshape(3, -1).T * float(spacing_mm)
    origins = np.arange(len(points_mm), dtype=np.int32).reshape(counts)[:-1, :-1, :-1].ravel()
    paths = [np.cumsum([0, *strides]) for strides in permutations([counts[1] * counts[2], counts[2], 1])]
    return points_mm, (origins[:, None, None] + np.array(paths, np.int32)).reshape(-1, 4)
