"""Positions in the heart's own frame, so that a network need not learn every pose."""

import numpy as np

from cardiotwin.anatomy import Graph
from cardiotwin.anatomy.coordinates import unit


def upright_mm(graph: Graph) -> np.ndarray:
    """(node, 3) from the middle of the left ventricle: towards the right one, across, and towards the base."""
    right = graph.feature("right") > 0.5
    offsets = graph.points_mm - graph.points_mm[~right].mean(axis=0)
    up = unit(np.linalg.lstsq(offsets - offsets.mean(axis=0), graph.feature("height"))[0])
    flat = offsets - np.outer(offsets @ up, up)
    # With one ventricle, its most lopsided direction stands in.
    sideways = unit(flat[right].mean(axis=0) if right.any() else (flat**2).sum(axis=1) @ flat)
    return offsets @ np.array([sideways, np.cross(up, sideways), up]).T
