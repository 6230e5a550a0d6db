"""The three systems of Fotiadis et al. (2023), with their ranges of parameters."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.integrate import RK45

from pde_sim.caching import CAN_CACHE

TIME_STEP = 0.01
TOLERANCE = 1e-9
PENDULUM, LOTKA_VOLTERRA, THREE_BODIES = range(3)
Box = tuple[np.ndarray, np.ndarray]  # least and greatest parameters


@dataclass(frozen=True)
class Shell:
    """The parameters inside `outer` and not inside `inner`."""

    outer: Box
    inner: Box | None = None

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        kept = np.empty((0, len(self.outer[0])))
        while len(kept) < count:
            drawn = rng.uniform(*self.outer, (count, kept.shape[1]))
            if self.inner is not None:
                drawn = drawn[((drawn < self.inner[0]) | (drawn > self.inner[1])).any(1)]
            kept = np.concatenate([kept, drawn])
        return kept[:count]


@dataclass(frozen=True)
class System:
    equations: int
    start: Callable[[np.random.Generator, int], np.ndarray]  # (series, coordinate)
    observed: int  # leading coordinates of the state
    steps: int
    ranges: dict[str, Shell]  # in range, then the two shifted sets

    def integrate(self, start: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """Whole states (series, step, coordinate)."""
        tableau = np.vstack([np.pad(RK45.A, [(0, 0), (0, 1)]), RK45.B])
        return _integrate(self.equations, start, parameters, self.steps, tableau, RK45.E)

    def simulate(self, rng: np.random.Generator, count: int, shell: str = "in range") -> tuple[np.ndarray, np.ndarray]:
        """The observed series and their parameters."""
        parameters = self.ranges[shell].draw(rng, count)
        return self.integrate(self.start(rng, count), parameters)[..., : self.observed].astype(np.float32), parameters


@njit(cache=CAN_CACHE, inline="always")
def _write_rate(equations: int, state: np.ndarray, parameters: np.ndarray, rate: np.ndarray) -> None:
    if equations == PENDULUM:
        rate[0], rate[1] = state[1], -9.81 / parameters[0] * np.sin(state[0])
    elif equations == LOTKA_VOLTERRA:
        rate[0] = state[0] * (parameters[0] - parameters[1] * state[1])
        rate[1] = state[1] * (parameters[3] * state[0] - parameters[2])
    else:  # six positions, then six velocities; K2, then the masses
        for coordinate in range(6):
            rate[coordinate], rate[6 + coordinate] = parameters[0] * state[6 + coordinate], 0.0
        for one in range(3):
            other = (one + 1) % 3
            squared = (state[2 * other] - state[2 * one]) ** 2 + (state[2 * other + 1] - state[2 * one + 1]) ** 2
            for axis in range(2):
                pull = (state[2 * other + axis] - state[2 * one + axis]) / (squared * np.sqrt(squared))
                rate[6 + 2 * one + axis] += parameters[1 + other] * pull
                rate[6 + 2 * other + axis] -= parameters[1 + one] * pull


@njit(cache=CAN_CACHE)
def _integrate(
    equations: int, starts: np.ndarray, parameters: np.ndarray, steps: int, tableau: np.ndarray, errors: np.ndarray
) -> np.ndarray:
    """Dormand and Prince's method. Each series takes its own steps, so one close encounter does not slow them all."""
    size = starts.shape[1]
    paths, rates, trial = np.empty((len(starts), steps, size)), np.empty((len(errors), size)), np.empty(size)
    for series in range(len(starts)):
        state, own, step = starts[series].copy(), parameters[series], TIME_STEP
        for sample in range(steps):
            paths[series, sample] = state
            left = TIME_STEP
            while left > 0:
                taken, worst = min(step, left), 1e-3
                for stage in range(len(errors)):  # the last one's trial is the step's result
                    for i in range(size):
                        trial[i] = state[i] + taken * _weighted(tableau[stage], rates, i, stage)
                    _write_rate(equations, trial, own, rates[stage])
                for i in range(size):
                    error = taken * _weighted(errors, rates, i, len(errors))
                    worst = max(worst, abs(error) / (TOLERANCE * (1 + abs(state[i]))))
                if worst <= 1:
                    state, trial, left = trial, state, left - taken
                step = taken * max(0.2, 0.9 * worst**-0.2)
    return paths


@njit(cache=CAN_CACHE, inline="always")
def _weighted(weights: np.ndarray, rates: np.ndarray, coordinate: int, stages: int) -> float:
    total = 0.0
    for stage in range(stages):
        total += weights[stage] * rates[stage, coordinate]
    return total


def _always(*state: float) -> Callable[[np.random.Generator, int], np.ndarray]:
    return lambda _, count: np.tile(np.array(state, float), (count, 1))


def _around(centre: list[float], *half_widths: float) -> dict[str, Shell]:
    own, near, far = ((np.subtract(centre, width), np.add(centre, width)) for width in half_widths)
    return {"in range": Shell(own), "shift 1": Shell(near, own), "shift 2": Shell(far, near)}


_LENGTHS = {"in range": (1.0, 1.5), "shift 1": (0.9, 1.0), "shift 2": (1.5, 1.6)}
SYSTEMS = {
    "pendulum": System(
        PENDULUM,
        lambda rng, count: np.column_stack([np.radians(rng.uniform(10, 170, count)), np.zeros(count)]),
        2,
        2000,
        {name: Shell((np.array([low]), np.array([high]))) for name, (low, high) in _LENGTHS.items()},
    ),
    "lotka-volterra": System(LOTKA_VOLTERRA, _always(5, 3), 2, 1000, _around([2, 1, 4, 1], 0.05, 0.06, 0.07)),
    "three-bodies": System(
        THREE_BODIES,
        _always(1, -1, -1, -1, 0, 1, 0, 0.5, 0.5, -0.5, -0.5, 0),
        6,
        1000,
        _around([2, 2, 2, 2], 0.10, 0.12, 0.15),
    ),
}
