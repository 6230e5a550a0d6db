"""Splits one task's series into supports and queries."""

import numpy as np


def split_series(rng: np.random.Generator, count: int, supports: int, queries: int) -> tuple[np.ndarray, np.ndarray]:
    """Disjoint indices, with at least one query; either set shrinks when there are too few series."""
    order = rng.permutation(count)
    supports = min(supports, count - 1)
    return order[:supports], order[supports : supports + queries]
