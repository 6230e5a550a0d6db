"""Chooses between one thread and all of them, by trial. The results are the same either way."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import numba

TRIAL_PERIOD = 32  # steps


class ThreadChoice:
    """Threads wait for each other after every stage, so on a small mesh or a busy machine one alone is faster."""

    def __init__(self) -> None:
        self._available = numba.get_num_threads()
        self._seconds = {1: 0.0, self._available: 0.0}  # of the latest step with each count
        self._steps = 0
        self.total_seconds = 0.0

    @contextmanager
    def timed_step(self) -> Iterator[None]:
        ranked = sorted(self._seconds, key=self._seconds.__getitem__)
        self._steps += 1
        count = ranked[0 if self._steps % TRIAL_PERIOD else -1]
        numba.set_num_threads(count)
        started = time.perf_counter()
        try:
            yield
        finally:
            self._seconds[count] = time.perf_counter() - started
            self.total_seconds += self._seconds[count]
            numba.set_num_threads(self._available)
