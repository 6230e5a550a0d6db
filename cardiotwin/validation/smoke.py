"""Inviscid Boussinesq smoke in a closed box of unit cells, on a staggered grid. Rows count up from the floor."""

import numpy as np
from numba import njit
from scipy.fft import dctn, idctn

from pde_sim.caching import CAN_CACHE

SIDE = 64
STEPS = 500
GRAVITY = 9.81
SOURCE_RADIUS, SOURCE_HEIGHT, SOURCE_STEPS = 4, 16, 2
_WAVES = 2 * np.cos(np.pi * np.arange(SIDE) / SIDE) - 2
_EIGENVALUES = _WAVES[:, None] + _WAVES
_EIGENVALUES[0, 0] = np.inf  # the mean pressure is free


def simulate(buoyancy: float, steps: int = STEPS) -> np.ndarray:
    """(step, up and right, y, x) velocities at the cells' centres, in cells per step."""
    y, x = np.indices((SIDE, SIDE)) + 0.5
    source = np.hypot(y - SOURCE_HEIGHT, x - SIDE / 2) <= SOURCE_RADIUS
    density, up, right = np.zeros((SIDE, SIDE)), np.zeros((SIDE + 1, SIDE)), np.zeros((SIDE, SIDE + 1))
    velocities = np.empty((steps, 2, SIDE, SIDE), np.float32)
    for step in range(steps):
        density, up, right = advance(density, up, right, buoyancy, source * float(step < SOURCE_STEPS))
        velocities[step] = (up[1:] + up[:-1]) / 2, (right[:, 1:] + right[:, :-1]) / 2
    return velocities


def advance(
    density: np.ndarray, up: np.ndarray, right: np.ndarray, buoyancy: float, source: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    moved = _advect(density, 0.5, 0.5, up, right)
    density = moved * (density.sum() / moved.sum() if moved.any() else 1) + source
    up, right = _advect(up, 0.0, 0.5, up, right), _advect(right, 0.5, 0.0, up, right)
    up[1:-1] += GRAVITY * buoyancy * (density[1:] + density[:-1]) / 2
    up[[0, -1]] = right[:, [0, -1]] = 0
    pressure = idctn(dctn(divergence(up, right)) / _EIGENVALUES)
    up[1:-1] -= np.diff(pressure, axis=0)
    right[:, 1:-1] -= np.diff(pressure, axis=1)
    return density, up, right


def divergence(up: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.diff(up, axis=0) + np.diff(right, axis=1)


@njit(cache=CAN_CACHE)
def _advect(field: np.ndarray, first_y: float, first_x: float, up: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Semi-Lagrangian. The field's first sample lies at (`first_y`, `first_x`)."""
    moved = np.empty_like(field)
    for row in range(field.shape[0]):
        for column in range(field.shape[1]):
            y, x = row + first_y, column + first_x
            moved[row, column] = _bilinear(
                field, row - _bilinear(up, y, x - 0.5), column - _bilinear(right, y - 0.5, x)
            )
    return moved


@njit(cache=CAN_CACHE, inline="always")
def _bilinear(field: np.ndarray, y: float, x: float) -> float:
    y, x = min(max(y, 0.0), field.shape[0] - 1.0), min(max(x, 0.0), field.shape[1] - 1.0)
    row, column = min(int(y), field.shape[0] - 2), min(int(x), field.shape[1] - 2)
    y, x = y - row, x - column
    below = (1 - x) * field[row, column] + x * field[row, column + 1]
    return (1 - y) * below + y * ((1 - x) * field[row + 1, column] + x * field[row + 1, column + 1])
