"""One beat, or up to 16 together, advancing in time. No beat's result depends on the others."""

from collections.abc import Sequence

import numpy as np

from pde_sim import kernels
from pde_sim.cell import ACTIVATED, REST_MV
from pde_sim.frontier import ASLEEP, AWAKE
from pde_sim.kernels import NEVER_MS
from pde_sim.lanes import WIDTH, aligned
from pde_sim.pacing import Pulse, Stimulus
from pde_sim.scheme import Scheme
from pde_sim.threads import ThreadChoice

REENTRY_MS = 1000.0  # activity that outlasts the last new activation by this, about three beats, sustains itself


class Batch:
    def __init__(
        self,
        scheme: Scheme,
        beats: Sequence[Sequence[Stimulus]],
        duration_ms: float | None,
        lat_only: bool,
        initial_state: np.ndarray | None,
    ) -> None:
        self._scheme, self._duration_ms, self._lat_only = scheme, duration_ms, lat_only
        self._lane_count = 1 if len(beats) == 1 else WIDTH
        self._slices = scheme.single_slices if len(beats) == 1 else scheme.batch_slices
        self._pulses = [[Pulse(s, scheme, lane, self._lane_count) for s in beat] for lane, beat in enumerate(beats)]
        self._pending = [pulse for beat in self._pulses for pulse in beat]
        self._last_event_ms = [max((pulse.end_ms for pulse in beat), default=0.0) for beat in self._pulses]
        self.now_ms = 0.0
        self.end_ms = np.full(len(beats), np.inf)  # when each beat was over
        self.reentrant = np.zeros(len(beats), bool)
        self.threads = ThreadChoice()

        rows = scheme.cells.shape[1]
        u, next_u, v, even, odd, lat_ms, repolarization_ms = (
            aligned(rows * self._lane_count, value) for value in (0, 0, 0, 0, 0, NEVER_MS, NEVER_MS)
        )
        status = np.full(rows // WIDTH, ASLEEP, np.uint8)
        self._state = kernels.State(u, next_u, v, even, odd, lat_ms, repolarization_ms, status)
        for pulse in self._pending:
            status[pulse.held // (WIDTH * self._lane_count)] = AWAKE
        if initial_state is not None:
            for array, values in zip((u, v), initial_state, strict=True):
                self._by_row(array)[: len(scheme.nodes)] = values[scheme.nodes, None]
            lat_ms[u > ACTIVATED] = 0
            status[np.flatnonzero(initial_state[:, scheme.nodes].any(axis=0)) // WIDTH] = AWAKE
        # Compiles the kernels, or loads them from the cache, outside the timed steps.
        kernels.step.compile(tuple(map(kernels.step.typeof_pyval, self._step_arguments([]))))

    @property
    def running(self) -> bool:
        return bool(np.isinf(self.end_ms).any())

    def advance(self) -> None:
        with self.threads.timed_step():
            active = [pulse for pulse in self._pending if pulse.coverage(self.now_ms, self._scheme.step_ms)]
            for pulse in active:
                self._state.lat_ms[pulse.held] = np.minimum(self._state.lat_ms[pulse.held], pulse.start_ms)
            activated, rising, excited = kernels.step(*self._step_arguments(active))
            self._state = self._state._replace(u=self._state.next_u, next_u=self._state.u)
            self.now_ms += self._scheme.step_ms
            for pulse in self._pending:
                pulse.watch(self._state.next_u, self._state.u, self.now_ms)
            self._pending = [pulse for pulse in self._pending if pulse.captured is None or pulse.end_ms > self.now_ms]
            self._end_beats(activated, activated | rising if self._lat_only else excited)

    def potential_mv(self, time_ms: float, rows: np.ndarray) -> np.ndarray:
        """(beats, probes) at a time within the latest step, or after the end."""
        frame = np.empty((len(self.end_ms), len(rows)), np.float32)
        fraction = 1 - (self.now_ms - time_ms) / self._scheme.step_ms
        kernels.sample_mv(self._by_row(self._state.next_u), self._by_row(self._state.u), fraction, rows, frame)
        frame[time_ms > self.end_ms + 1e-6] = REST_MV
        return frame

    def crossings_ms(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Activation and repolarisation, each (beats, nodes)."""
        if not np.isfinite(self._state.u).all():
            raise FloatingPointError("The solution diverged. Check the initial state, or give a shorter step_ms.")
        latest_ms = np.minimum(self.end_ms, self._duration_ms or np.inf)[:, None]
        lat_ms, repolarization_ms = (
            self._by_row(array)[rows, : len(self.end_ms)].T
            for array in (self._state.lat_ms, self._state.repolarization_ms)
        )
        for times_ms in lat_ms, repolarization_ms:
            times_ms[(times_ms > latest_ms) | (rows < 0)] = np.nan
        return lat_ms, repolarization_ms

    def failed_stimuli(self) -> list[tuple[int, ...]]:
        return [tuple(k for k, pulse in enumerate(beat) if pulse.captured is False) for beat in self._pulses]

    def _by_row(self, array: np.ndarray) -> np.ndarray:
        return array.reshape(-1, self._lane_count)

    def _step_arguments(self, active: Sequence[Pulse]) -> tuple:
        scheme, held, levels = self._scheme, np.empty(0, np.int64), np.empty(0, np.float32)
        if active:
            # A stimulus that covers part of a step pulls u part of the way, so results are continuous in its timing.
            active = sorted(active, key=lambda pulse: pulse.coverage(self.now_ms, scheme.step_ms))  # the last one wins
            coverages = np.array([pulse.coverage(self.now_ms, scheme.step_ms) for pulse in active], np.float32)
            held = np.concatenate([pulse.held for pulse in active])
            levels = 1 - np.repeat(1 - coverages, [len(pulse.held) for pulse in active]) * (1 - self._state.u[held])
        method = self._slices, scheme.cells, scheme.stages, scheme.share
        return self._state, *method, held, levels, self.now_ms, scheme.step_ms

    def _end_beats(self, activated: int, busy: int) -> None:
        paced = {pulse.lane for pulse in self._pending}
        patience_ms = REENTRY_MS * self._scheme.longest_duration_scale
        for lane in np.flatnonzero(np.isinf(self.end_ms)).tolist():
            bits = 1 << lane if self._lane_count > 1 else ~0
            if activated & bits:
                self._last_event_ms[lane] = max(self._last_event_ms[lane], self.now_ms)
            self.reentrant[lane] = self.now_ms > self._last_event_ms[lane] + patience_ms
            out_of_time = self.reentrant[lane] if self._duration_ms is None else self.now_ms >= self._duration_ms
            if out_of_time or not (busy & bits or lane in paced):
                self.end_ms[lane] = self.now_ms
