"""Deceleration zones, as in isochronal late-activation mapping: where the isochrones of a beat crowd together."""

import numpy as np
from numba import njit
from scipy import sparse

from cardiotwin.files import Mesh
from pde_sim.caching import CAN_CACHE

BANDS, CROWDED_BANDS, RADIUS_MM = 8, 3, 10.0
FASTEST_M_S = 0.6
LARGEST_SHARE = 0.4  # of the heart's radius: in a small animal, 1 cm would take in most of the heart


def crowding(surface: Mesh, lat_ms: np.ndarray, total_ms: float, heart_radius_mm: float) -> np.ndarray:
    """Per node, above 0 where the times within 1 cm along the surface span more than three eighths of the beat.

    In a brief beat that alone would mark healthy muscle, so the front must also be slow.
    """
    starts, ends, count = surface.triangles.ravel(), np.roll(surface.triangles, 1, axis=1).ravel(), len(lat_ms)
    links = sparse.csr_array((np.ones(2 * len(starts)), (np.r_[starts, ends], np.r_[ends, starts])), (count, count))
    radius_mm = min(RADIUS_MM, LARGEST_SHARE * heart_radius_mm)
    spans_ms = _spans_ms(surface.points_mm, links.indptr, links.indices, lat_ms.astype(float), radius_mm)
    return spans_ms / max(total_ms * CROWDED_BANDS / BANDS, 2 * radius_mm / FASTEST_M_S) - 1


@njit(cache=CAN_CACHE)
def _spans_ms(
    points_mm: np.ndarray, offsets: np.ndarray, neighbours: np.ndarray, lat_ms: np.ndarray, radius_mm: float
) -> np.ndarray:
    """Spreads from each node through activated ones, so that it crosses neither the wall nor dense scar."""
    spans_ms, visitor, queue = np.zeros(len(lat_ms)), np.full(len(lat_ms), -1), np.empty(len(lat_ms), np.int64)
    for centre in np.flatnonzero(np.isfinite(lat_ms)):
        visitor[centre], queue[0], waiting = centre, centre, 1
        earliest = latest = lat_ms[centre]
        while waiting:
            waiting -= 1
            node = queue[waiting]
            earliest, latest = min(earliest, lat_ms[node]), max(latest, lat_ms[node])
            for slot in range(offsets[node], offsets[node + 1]):
                other = neighbours[slot]
                if visitor[other] != centre and np.isfinite(lat_ms[other]):
                    visitor[other], squared = centre, 0.0
                    for axis in range(3):
                        squared += (points_mm[other, axis] - points_mm[centre, axis]) ** 2
                    if squared <= radius_mm**2:
                        queue[waiting] = other
                        waiting += 1
        spans_ms[centre] = latest - earliest
    return spans_ms
