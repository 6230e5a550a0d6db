"""Stimuli: which nodes they hold, and whether they start a wave."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pde_sim.cell import ACTIVATED, HEALTHY_THRESHOLD, UNEXCITABLE_THRESHOLD
from pde_sim.scheme import Scheme

CAPTURE_FRONTS = 2.2  # the default radius, in lengths of the front
ESCAPE_FRONTS = 3.0  # a wave that gets this far beyond the ball sustains itself
ESCAPE_MS = 150.0  # how long after the pulse it may take
WITNESS_COUNT = 256


@dataclass(frozen=True, eq=False)
class Stimulus:
    """Holds a ball of tissue at the peak potential.

    Without a radius, the ball is centred on the nearest node and made large enough to capture resting tissue there.
    """

    point_mm: ArrayLike
    start_ms: float = 0.0
    radius_mm: float | None = None
    duration_ms: float = 25.0

    def __post_init__(self) -> None:
        if np.shape(self.point_mm) != (3,) or not np.isfinite(self.point_mm).all():
            raise ValueError(f"A stimulus is at {self.point_mm!r}. Give three finite coordinates.")
        sizes = self.duration_ms, 1.0 if self.radius_mm is None else self.radius_mm
        if not (0 <= self.start_ms < np.inf and all(0 < size < np.inf for size in sizes)):
            raise ValueError(f"Got {self}. Give a start of 0 or later, and a positive radius and duration.")


class Pulse:
    """A stimulus placed in one lane of a state, with the nodes around it that witness its wave."""

    def __init__(self, stimulus: Stimulus, scheme: Scheme, lane: int, lane_count: int) -> None:
        self.lane, self.start_ms, self.end_ms = lane, stimulus.start_ms, stimulus.start_ms + stimulus.duration_ms
        centre_mm = np.asarray(stimulus.point_mm, dtype=float)
        distance_mm = _distances(scheme.points_mm, centre_mm)
        nearest = int(distance_mm.argmin())
        in_scar = _distances(scheme.scar_points_mm, centre_mm).min(initial=np.inf) < distance_mm[nearest]
        if stimulus.radius_mm is None and distance_mm[nearest] > 0 and not in_scar:
            distance_mm = _distances(scheme.points_mm, scheme.points_mm[nearest])
        front_mm = _front_mm(scheme, distance_mm - distance_mm[nearest])
        radius_mm = stimulus.radius_mm or CAPTURE_FRONTS * front_mm
        self.held = np.flatnonzero(distance_mm <= radius_mm) * lane_count + lane

        far = np.flatnonzero(distance_mm >= min(radius_mm + ESCAPE_FRONTS * front_mm, distance_mm.max()))
        shell = far[distance_mm[far] <= distance_mm[far].min() + front_mm]
        self._witnesses = shell[:: -(-len(shell) // WITNESS_COUNT)] * lane_count + lane
        # None until it is known. A ball that covers the whole mesh leaves no node to witness it.
        self.captured = {0: False, len(distance_mm): True}.get(len(self.held))

    def coverage(self, now_ms: float, step_ms: float) -> float:
        """The share of this step during which the stimulus is on."""
        return max(min(self.end_ms, now_ms + step_ms) - max(self.start_ms, now_ms), 0.0) / step_ms

    def watch(self, before: np.ndarray, after: np.ndarray, now_ms: float) -> None:
        if self.captured is None and now_ms > self.start_ms:
            if ((after[self._witnesses] > ACTIVATED) & (before[self._witnesses] <= ACTIVATED)).any():
                self.captured = True
            elif now_ms > self.end_ms + ESCAPE_MS:
                self.captured = False


def _distances(points_mm: np.ndarray, centre_mm: np.ndarray) -> np.ndarray:
    offsets = points_mm - centre_mm
    return np.sqrt(np.einsum("ij,ij->i", offsets, offsets))


def _front_mm(scheme: Scheme, distance_mm: np.ndarray) -> float:
    """The length that a stimulus must outsize: the front's in the tissue it must excite, or the mesh's if coarser."""
    front_mm = scheme.front_mm[distance_mm.argmin()]
    for _ in range(2):  # a wider front draws on more of the tissue around
        near = np.flatnonzero(distance_mm <= (CAPTURE_FRONTS + 1) * front_mm)
        volume_mm3 = scheme.volume_mm3[near]
        excitability = UNEXCITABLE_THRESHOLD - np.average(scheme.cells[0, near], weights=volume_mm3)
        handicap = 1 / np.clip(excitability / (UNEXCITABLE_THRESHOLD - HEALTHY_THRESHOLD), 0.5, 1)
        healthy_mm = np.sqrt(np.average(scheme.front_mm[near] ** 2, weights=volume_mm3))
        front_mm = handicap * max(healthy_mm, 0.75 * np.cbrt(volume_mm3.max()))
    return float(front_mm)
