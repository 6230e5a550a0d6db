"""Reads values between the nodes of a model that has no graph."""

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from cardiotwin.anatomy import Attachment


def attach_nearest(nodes_mm: np.ndarray, points_mm: np.ndarray) -> Attachment:
    """By inverse squared distance from the four nearest nodes."""
    distance_mm, nodes = KDTree(nodes_mm).query(points_mm, 4)
    weights = 1 / (distance_mm**2 + 0.05)
    return Attachment(nodes, (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32))


def as_matrix(attachment: Attachment, node_count: int) -> sparse.csr_array:
    """(point, node)."""
    points, neighbours = attachment.nodes.shape
    rows = attachment.weights.ravel(), attachment.nodes.ravel(), neighbours * np.arange(points + 1)
    return sparse.csr_array(rows, (points, node_count))
