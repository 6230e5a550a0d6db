"""Draws values that are known only at scattered points, as a mapping system fills in between its electrodes."""

import numpy as np
from scipy.spatial import KDTree

from cardiotwin.files import Mesh
from cardiotwin.report.surface import normals

NEIGHBOURS = 10
FACING_MM = 14.0  # what a turn of the surface by one radian counts for, which keeps a value on its side of the wall
LONGEST_REACH_MM = 22.0


def over_surface(whole: Mesh, shown: Mesh, points_mm: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Per node of `shown`, a part of `whole`, from points on the latter. NaN far from them, or nearest to a NaN."""
    nearest = KDTree(whole.points_mm).query(points_mm)[1]
    sources = np.hstack([whole.points_mm[nearest], FACING_MM * normals(whole)[nearest]])
    targets = np.hstack([shown.points_mm, FACING_MM * normals(shown)])
    return _blend(sources, targets, values, LONGEST_REACH_MM)


def through_wall(shown: Mesh, points_mm: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The same, from points that fill the wall."""
    return _blend(points_mm, shown.points_mm, values, np.inf)


def _blend(sources: np.ndarray, targets: np.ndarray, values: np.ndarray, reach_mm: float) -> np.ndarray:
    gaps_mm, near = KDTree(sources).query(targets, np.arange(min(NEIGHBOURS, len(sources))) + 1)
    faded_mm = gaps_mm[:, -1:].clip(1e-6, 1.3 * reach_mm)  # by the last neighbour, or soon after the reach
    closeness = np.exp(-4.5 * (gaps_mm / faded_mm) ** 2)
    weights = closeness * np.isfinite(values[near])
    known = (weights.sum(axis=1) > closeness.sum(axis=1) / 2) & (gaps_mm[:, 0] < reach_mm)
    return (weights * np.nan_to_num(values[near])).sum(axis=1) / np.where(known, weights.sum(axis=1), np.nan)
