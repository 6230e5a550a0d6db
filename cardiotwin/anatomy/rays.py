"""How much of the outside can be seen from a voxel: little from inside a cavity, half from the epicardium."""

import numpy as np
from numba import njit

from pde_sim.caching import CAN_CACHE

RAY_COUNT = 64
ENCLOSED_BELOW = 0.27  # share of escaping rays under which a place counts as inside a cavity


def sphere_directions(count: int) -> np.ndarray:
    """Evenly spread unit vectors (a Fibonacci lattice)."""
    height = 1 - (2 * np.arange(count) + 1) / count
    angle = np.arange(count) * np.pi * (3 - np.sqrt(5))
    radius = np.sqrt(1 - height**2)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle), height])


def escape(solid: np.ndarray, voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per voxel, the share of rays that leave the grid without meeting `solid`, and the sum of their directions."""
    directions = sphere_directions(RAY_COUNT)
    escaped = _cast(np.ascontiguousarray(solid), np.ascontiguousarray(voxels, float), directions)
    return escaped.mean(axis=1), escaped @ directions / RAY_COUNT


@njit(cache=CAN_CACHE)
def _cast(solid: np.ndarray, starts: np.ndarray, directions: np.ndarray) -> np.ndarray:
    escaped = np.ones((len(starts), len(directions)), np.float32)
    for start in range(len(starts)):
        for ray in range(len(directions)):
            x, y, z = starts[start, 0] + 0.5, starts[start, 1] + 0.5, starts[start, 2] + 0.5
            while 0 <= x < solid.shape[0] and 0 <= y < solid.shape[1] and 0 <= z < solid.shape[2]:
                if solid[int(x), int(y), int(z)]:
                    escaped[start, ray] = 0
                    break
                x, y, z = x + directions[ray, 0], y + directions[ray, 1], z + directions[ray, 2]
    return escaped
