"""Chooses between one thread and all of them, by trial. The results are the same either way."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import numba
import numpy as np

from pde_sim.caching import CAN_CACHE

TRIAL_SHARE = 0.05  # of the time, at most, goes to trying the slower choice again


@numba.njit(cache=CAN_CACHE, parallel=True)
def _rouse_threads() -> np.ndarray:
    return np.arange(1024) + 1


class ThreadChoice:
    """Threads wait for each other after every stage, so on a small mesh or a busy machine one alone is faster."""

    def __init__(self) -> None:
        self._available = numba.get_num_threads()
        _rouse_threads()  # their start can take as long as a hundred steps, and would spoil the first trial
        self._seconds = {self._available: 0.0, 1: 0.0}  # of the latest step with each count
        self._last_trial_seconds = 0.0
        self.total_seconds = 0.0

    @contextmanager
    def timed_step(self) -> Iterator[None]:
        count = self._next_count()
        numba.set_num_threads(count)
        started = time.perf_counter()
        try:
            yield
        finally:
            self._seconds[count] = time.perf_counter() - started
            self.total_seconds += self._seconds[count]
            numba.set_num_threads(self._available)

    def _next_count(self) -> int:
        ranked = sorted(self._seconds, key=self._seconds.__getitem__)
        if (self.total_seconds - self._last_trial_seconds) * TRIAL_SHARE <= self._seconds[ranked[-1]]:
            return ranked[0]
        self._last_trial_seconds = self.total_seconds
        return ranked[-1]
