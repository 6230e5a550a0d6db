"""A bouncing ball, a pendulum and a spring, as tracks (series, frame, xy) in pixels, and their binary images."""

from collections.abc import Callable

import numpy as np
from numba import njit

from cardiotwin.meta.transitions import runge_kutta
from pde_sim.caching import CAN_CACHE

SIDE = 32  # pixels
FRAMES = 20
FRAME_TIME = 0.2
BALL_RADIUS = 3.0
WALLS = (5.0, 27.0)  # the limits of the ball's centre
START = (8.0, 24.0)
TOP_SPEED = 10.0  # along each axis
MASS, PENDULUM_GRAVITY, STIFFNESS = 0.5, 3.0, 2.0  # the pendulum's length is 1
PIXELS_PER_UNIT = (SIDE - 1) / 2.8
BOB_RADIUS = float(np.sqrt(MASS / np.pi)) * PIXELS_PER_UNIT
SUBSTEPS = 10


def ball_tracks(rng: np.random.Generator, count: int, gravity: np.ndarray) -> np.ndarray:
    start, velocity = rng.uniform(*START, (2, count)), rng.uniform(-TOP_SPEED, TOP_SPEED, (2, count))
    return np.stack([bounce(*axis, FRAMES) for axis in zip(start, velocity, gravity, strict=True)], axis=-1)


@njit(cache=CAN_CACHE)
def bounce(start: np.ndarray, velocity: np.ndarray, gravity: float, frames: int) -> np.ndarray:
    """(series, frame) positions along one axis. Flight is a parabola, and each impact's time is solved for."""
    tracks = np.empty((len(start), frames))
    for series in range(len(start)):
        x, v = start[series], velocity[series]
        for frame in range(frames):
            tracks[series, frame] = x
            left = FRAME_TIME
            while left > 0:
                impact = min(_time_to_wall(x - WALLS[0], -v, -gravity), _time_to_wall(WALLS[1] - x, v, gravity))
                flight = min(impact, left)
                x, v = x + flight * (v + gravity * flight / 2), v + gravity * flight
                v = -v if impact <= left else v
                left -= flight
    return tracks


@njit(cache=CAN_CACHE)
def _time_to_wall(gap: float, speed: float, pull: float) -> float:
    """`speed` and `pull` count towards the wall."""
    arrival_squared = speed**2 + 2 * pull * max(gap, 0.0)
    if arrival_squared <= 0 or (speed <= 0 and pull <= 0):
        return np.inf
    arrival = np.sqrt(arrival_squared)
    return 2 * max(gap, 0.0) / (speed + arrival) if speed > 0 else (arrival - speed) / pull


def pendulum_states(rng: np.random.Generator, count: int, friction: float) -> np.ndarray:
    """(angle and momentum, series, frame)."""
    return _swing(_ring(rng, count, 1.3, 2.3), lambda angle: -MASS * PENDULUM_GRAVITY * np.sin(angle), friction)


def spring_states(rng: np.random.Generator, count: int, friction: float) -> np.ndarray:
    """(extension and momentum, series, frame)."""
    start = _ring(rng, count, 0.1, 1.0) * [[1], [np.sqrt(STIFFNESS * MASS)]]
    return _swing(start, lambda extension: -STIFFNESS * extension, friction)


def pendulum_tracks(rng: np.random.Generator, count: int, friction: float) -> np.ndarray:
    angle = pendulum_states(rng, count, friction)[0]
    return _in_pixels(np.sin(angle), -np.cos(angle))


def spring_tracks(rng: np.random.Generator, count: int, friction: float) -> np.ndarray:
    extension = spring_states(rng, count, friction)[0]
    return _in_pixels(np.zeros_like(extension), extension)


def _ring(rng: np.random.Generator, count: int, inner: float, outer: float) -> np.ndarray:
    angle = rng.uniform(0, 2 * np.pi, count)
    return rng.uniform(inner, outer, count) * np.stack([np.cos(angle), np.sin(angle)])


def _swing(start: np.ndarray, force: Callable[[np.ndarray], np.ndarray], friction: float) -> np.ndarray:
    def rate(state: np.ndarray) -> np.ndarray:
        speed = state[1] / MASS
        return np.stack([speed, force(state[0]) - friction * speed])

    states = [start]
    for _ in range(FRAMES - 1):
        states.append(runge_kutta(rate, states[-1], FRAME_TIME / SUBSTEPS, SUBSTEPS))
    return np.stack(states, axis=-1)


def _in_pixels(right: np.ndarray, up: np.ndarray) -> np.ndarray:
    return (SIDE - 1) / 2 + PIXELS_PER_UNIT * np.stack([right, -up], axis=-1)


@njit(cache=CAN_CACHE)
def draw_discs(centres: np.ndarray, radius: float) -> np.ndarray:
    """(disc, row) with bit x set where pixel x is closer than `radius` to the centre."""
    rows = np.zeros((len(centres), SIDE), np.uint32)
    for disc, (centre_x, centre_y) in enumerate(centres):
        for y in range(max(0, int(centre_y - radius)), min(SIDE, int(centre_y + radius) + 1)):
            for x in range(max(0, int(centre_x - radius)), min(SIDE, int(centre_x + radius) + 1)):
                if (x - centre_x) ** 2 + (y - centre_y) ** 2 < radius**2:
                    rows[disc, y] |= 1 << x
    return rows
