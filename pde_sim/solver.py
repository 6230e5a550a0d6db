"""The monodomain solver."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pde_sim.batch import Batch
from pde_sim.cell import REST_MV
from pde_sim.lanes import WIDTH
from pde_sim.pacing import Stimulus
from pde_sim.resolution import refined
from pde_sim.scheme import Scheme
from pde_sim.tissue import Medium, Tissue

LONGEST_STEP_MS = 2.0  # set by the upstroke, which is the same on every mesh; stages take care of stability


@dataclass(frozen=True, eq=False)
class Solution:
    lat_ms: np.ndarray  # (beats, nodes) first upward crossing of -30 mV, NaN if never
    repolarization_ms: np.ndarray | None  # (beats, nodes) the next downward crossing of -70 mV; None if lat_only
    potential_mv: np.ndarray | None  # (beats, frames, probes); None if lat_only or streamed
    time_ms: np.ndarray  # (frames,)
    failed_stimuli: tuple[tuple[int, ...], ...]  # per beat, the indices of the stimuli that started no wave
    reentrant: np.ndarray  # (beats,) activity went on long after the last stimulus and the last new activation
    solve_seconds: float  # time stepping alone

    @property
    def captured(self) -> np.ndarray:
        """(beats,) true where no stimulus failed."""
        return np.array([not failed for failed in self.failed_stimuli])


class Solver:
    """Assembles a mesh and its tissue once, for any number of beats.

    With `refinements`, every element is halved that many times for the solve. Results stay on the given nodes.
    Unless `calibrated`, diffusivity is the closed formula's, with no allowance for the mesh or the step. That is for
    reproducing a code that states its diffusivity.
    """

    def __init__(
        self,
        points_mm: ArrayLike,
        tets: ArrayLike,
        tissue: Tissue,
        *,
        step_ms: float = LONGEST_STEP_MS,
        refinements: int = 0,
        calibrated: bool = True,
    ) -> None:
        if not 0 < step_ms <= LONGEST_STEP_MS:
            raise ValueError(f"step_ms is {step_ms}. Give more than 0 and at most {LONGEST_STEP_MS:g}.")
        medium = Medium.of(points_mm, tets, tissue)
        node_count = len(medium.points_mm)
        for _ in range(refinements):
            medium = refined(medium)
        self._scheme = Scheme(medium, float(step_ms), calibrated)
        self._rows = self._scheme.row_of_node[:node_count]

    @property
    def stage_count(self) -> int:
        """Products with the diffusion matrix in each time step."""
        return len(self._scheme.stages)

    def run(
        self,
        beats: Sequence[Sequence[Stimulus]],
        duration_ms: float | None = None,
        *,
        lat_only: bool = False,
        frame_ms: float = 5.0,
        probes: ArrayLike | None = None,
        initial_state: ArrayLike | None = None,
        on_frame: Callable[[int, np.ndarray], object] | None = None,
        on_progress: Callable[[float], object] | None = None,
    ) -> Solution:
        """Runs independent beats, each a sequence of stimuli.

        duration_ms: without it a beat runs until it has recovered, or with `lat_only` until activation has ended.
        probes: the nodes whose potentials are kept; by default all.
        initial_state: (2, nodes), the model's u and v; by default rest.
        on_frame: is given (beat, potential_mv) for each of a beat's frames in turn, which are then not kept.
        on_progress: is given the ms simulated since its last call, summed over beats.
        """
        if not len(beats) or not all(0 < ms < np.inf for ms in (frame_ms, 1 if duration_ms is None else duration_ms)):
            raise ValueError("Give at least one beat, and a positive duration_ms and frame_ms.")
        initial = None if initial_state is None else np.asarray(initial_state, dtype=float)
        if initial is not None and initial.shape != (2, len(self._scheme.row_of_node)):
            raise ValueError(
                f"initial_state has shape {initial.shape}. Give (2, nodes), on a mesh without refinements."
            )
        probe_rows = self._rows if probes is None else self._rows[np.asarray(probes, dtype=int).reshape(-1)]

        lat_ms, repolarization_ms = (np.empty((len(beats), len(self._rows)), np.float32) for _ in range(2))
        movies: list[list[np.ndarray]] = [[] for _ in beats]
        failed, reentrant, frame_count, seconds = [], np.zeros(len(beats), bool), 0, 0.0
        for group in self._groups(len(beats)):
            batch = Batch(self._scheme, [beats[beat] for beat in group], duration_ms, lat_only, initial)
            for index in _frames_due(batch, None if lat_only else frame_ms, duration_ms, on_progress):
                frame_count = max(frame_count, index + 1)
                for beat, frame in zip(group, batch.potential_mv(index * frame_ms, probe_rows), strict=True):
                    on_frame(beat, frame) if on_frame else movies[beat].append(frame)
            lat_ms[group], repolarization_ms[group] = batch.crossings_ms(self._rows)
            reentrant[group] = batch.reentrant
            failed += batch.failed_stimuli()
            seconds += batch.threads.total_seconds
        return Solution(
            lat_ms=lat_ms,
            repolarization_ms=None if lat_only else repolarization_ms,
            potential_mv=None if lat_only or on_frame else _stacked(movies, frame_count, len(probe_rows)),
            time_ms=np.arange(frame_count) * float(frame_ms),
            failed_stimuli=tuple(failed),
            reentrant=reentrant,
            solve_seconds=seconds,
        )

    def _groups(self, beat_count: int) -> Iterator[range]:
        """Batches of 16, and the rest one by one if that is quicker than a batch with empty lanes."""
        fewest_in_batch = 6 if self._scheme.is_lattice else 3
        first = 0
        while first < beat_count:
            size = min(beat_count - first, WIDTH) if beat_count - first >= fewest_in_batch else 1
            yield range(first, first + size)
            first += size


def _frames_due(
    batch: Batch, frame_ms: float | None, duration_ms: float | None, on_progress: Callable[[float], object] | None
) -> Iterator[int]:
    """Runs the batch to its end, and yields the number of each frame as its time is passed."""
    index = 0
    while batch.running:
        before_ms = batch.now_ms
        batch.advance()
        if on_progress:
            on_progress((batch.now_ms - before_ms) * len(batch.end_ms))
        reached_ms = min(batch.now_ms, duration_ms or np.inf) if batch.running else duration_ms or batch.now_ms
        while frame_ms and index * frame_ms <= reached_ms + 1e-9:
            yield index
            index += 1


def _stacked(movies: list[list[np.ndarray]], frame_count: int, probe_count: int) -> np.ndarray:
    """One array for all beats, with those that ended early at rest."""
    potential_mv = np.empty((len(movies), frame_count, probe_count), np.float32)
    for out, movie in zip(potential_mv, movies, strict=True):
        np.stack(movie, out=out[: len(movie)])
        out[len(movie) :] = REST_MV
        movie.clear()
    return potential_mv
