"""What a simulation is given: the tissue and its stimuli."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pde_sim.cell import HEALTHY_THRESHOLD


@dataclass(frozen=True)
class Tissue:
    """Properties of the muscle, each one number or one per node.

    along_m_s, across_m_s: planar speeds along and across the fibres, in tissue with the healthy threshold.
    fibres: one direction, or one per node or per tetrahedron; sign and length do not matter.
    threshold: the model's `a`. Higher is slower, and 0.5 is unexcitable but still passes current.
    duration_scale: multiplies the duration of the action potential, approximately.
    scar: true at nodes that neither conduct nor activate.
    """

    along_m_s: ArrayLike
    across_m_s: ArrayLike
    fibres: ArrayLike | None = None
    threshold: ArrayLike = HEALTHY_THRESHOLD
    duration_scale: ArrayLike = 1.0
    scar: ArrayLike | None = None


@dataclass(frozen=True)
class Stimulus:
    """Holds a ball of tissue at the peak potential. Without a radius, the ball is made large enough to capture."""

    point_mm: ArrayLike
    start_ms: float = 0.0
    radius_mm: float | None = None
    duration_ms: float = 25.0


def per_node(values: ArrayLike, node_count: int) -> np.ndarray:
    return np.broadcast_to(np.asarray(values, dtype=float), (node_count,)).copy()
