"""The monodomain solver."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import reverse_cuthill_mckee

from pde_sim import cell, chebyshev, kernels
from pde_sim.assembly import assemble
from pde_sim.inputs import Stimulus, Tissue, per_node
from pde_sim.lanes import WIDTH


@dataclass(frozen=True)
class Solution:
    lat_ms: np.ndarray  # (beats, nodes)
    repolarization_ms: np.ndarray | None  # (beats, nodes)
    potential_mv: np.ndarray | None  # (beats, frames, probes)
    time_ms: np.ndarray  # (frames,)
    captured: np.ndarray  # (beats,)
    solve_seconds: float


def _aligned(size: int, value: float = 0.0) -> np.ndarray:
    buffer = np.full(size + WIDTH, value, np.float32)
    return buffer[-buffer.ctypes.data % 64 // 4 :][:size]


class Solver:
    def __init__(self, points_mm: ArrayLike, tets: ArrayLike, tissue: Tissue, *, step_ms: float = 2.0) -> None:
        points = np.ascontiguousarray(points_mm, dtype=float)
        count = self.node_count = len(points)
        along, across = per_node(tissue.along_m_s, count), per_node(tissue.across_m_s, count)
        fibres = np.zeros((count, 3)) if tissue.fibres is None else np.array(tissue.fibres, dtype=float)
        fibres = np.tile(fibres, (count, 1)) if fibres.ndim == 1 else fibres
        fibres /= np.maximum(np.linalg.norm(fibres, axis=1, keepdims=True), 1e-30)
        scar = per_node(False if tissue.scar is None else tissue.scar, count) > 0
        lag = 1.0028 + 0.0029 * step_ms**2  # recovery and the time step both slow the front a little
        diffusivities = cell.diffusivity_mm2_ms(along * lag), cell.diffusivity_mm2_ms(across * lag)
        graph, volume = assemble(points, np.ascontiguousarray(tets, np.int32), *diffusivities, fibres, scar)
        order = reverse_cuthill_mckee(graph, symmetric_mode=True)
        order = self.order = order[(np.diff(graph.indptr) > 0)[order]]
        graph, volume = graph[order][:, order].sorted_indices(), volume[order]
        self.points_mm, self.along_m_s, self.step_ms = points[order], along[order], step_ms
        self.stages, self.share = chebyshev.stages(step_ms, chebyshev.fastest_decay_per_ms(graph, volume))
        padding = (0, -len(order) % WIDTH)
        self.threshold = np.pad(per_node(tissue.threshold, count)[order], padding, "edge").astype(np.float32)
        self.rate = np.pad(1 / per_node(tissue.duration_scale, count)[order], padding, "edge").astype(np.float32)
        lengths = np.diff(graph.indptr)
        starts = np.r_[0, np.cumsum(np.pad(lengths, padding).reshape(-1, WIDTH).max(axis=1))]
        rows = np.repeat(np.arange(len(order)), lengths)
        at = (starts[rows // WIDTH] + np.arange(graph.nnz) - graph.indptr[rows]) * WIDTH + rows % WIDTH
        columns, weights = np.zeros(starts[-1] * WIDTH, np.int32), np.zeros(starts[-1] * WIDTH, np.float32)
        columns[at], weights[at] = graph.indices, graph.data / volume[rows]
        self.matrix = starts, columns, weights

    def run(
        self,
        beats: Sequence[Sequence[Stimulus]],
        duration_ms: float | None = None,
        *,
        lat_only: bool = False,
        frame_ms: float = 5.0,
        probes: ArrayLike | None = None,
    ) -> Solution:
        started = time.perf_counter()
        position = np.full(self.node_count, -1)
        position[self.order] = np.arange(len(self.order))
        kept = position if probes is None else position[np.asarray(probes, dtype=int)]
        groups = [
            self._run_group(beats[first : first + WIDTH], duration_ms, lat_only, frame_ms, kept)
            for first in range(0, len(beats), WIDTH)
        ]
        lat, repolarization = (np.concatenate([group[k] for group in groups])[:, position] for k in (0, 1))
        for times in lat, repolarization:
            times[np.isinf(times) | (position < 0)] = np.nan
        ends = np.array([min(s.start_ms + s.duration_ms for s in beat) for beat in beats])
        captured = (lat > ends[:, None] + 20).any(axis=1) | (np.isfinite(lat).sum(axis=1) > len(self.order) / 2)
        if lat_only:
            return Solution(lat, None, None, np.empty(0), captured, time.perf_counter() - started)
        frame_count = max(len(group[2]) for group in groups)
        potential = np.full((len(beats), frame_count, len(kept)), cell.REST_MV, np.float32)
        for index, group in enumerate(groups):
            for frame, values in enumerate(group[2]):
                potential[index * WIDTH : (index + 1) * WIDTH, frame] += cell.AMPLITUDE_MV * values * (kept >= 0)
        time_ms = np.arange(frame_count) * frame_ms
        return Solution(lat, repolarization, potential, time_ms, captured, time.perf_counter() - started)

    def _ball(self, stimulus: Stimulus) -> np.ndarray:
        distance = np.linalg.norm(self.points_mm - np.asarray(stimulus.point_mm), axis=1)
        radius = stimulus.radius_mm or 2.2 * cell.UPSTROKE_MS * self.along_m_s[distance <= distance.min() + 6].mean()
        return np.flatnonzero(distance <= radius)

    def _run_group(
        self,
        beats: Sequence[Sequence[Stimulus]],
        duration_ms: float | None,
        lat_only: bool,
        frame_ms: float,
        kept: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        size, step = len(self.threshold) * WIDTH, self.step_ms
        u, new, a, b, v = (_aligned(size) for _ in range(5))
        lat, repolarization = _aligned(size, np.inf), _aligned(size, np.inf)
        stimuli = [(s, self._ball(s) * WIDTH + lane) for lane, beat in enumerate(beats) for s in beat]
        held = np.concatenate([cells for _, cells in stimuli])
        start = np.concatenate([np.full(len(cells), s.start_ms) for s, cells in stimuli])
        end = np.concatenate([np.full(len(cells), s.start_ms + s.duration_ms) for s, cells in stimuli])
        np.minimum.at(lat, held[start < step], start[start < step])
        last = max(s.start_ms + s.duration_ms for s, _ in stimuli)
        frames: list[np.ndarray] = []
        now = 0.0
        while now < (duration_ms or last + 2000):
            coverage = (np.minimum(end, now + step) - np.maximum(start, now)) / step
            on = coverage > 0
            np.minimum.at(lat, held[on], start[on].astype(np.float32))
            state = u, new, a, b, v, lat, repolarization
            scheme = self.matrix, self.threshold, self.rate, self.stages, self.share
            rising, excited = kernels.step(*scheme, *state, held[on], coverage[on], now, step)
            while not lat_only and len(frames) * frame_ms <= min(now + step, duration_ms or np.inf):
                before, after = (x.reshape(-1, WIDTH)[kept, : len(beats)].T for x in (u, new))
                frames.append(before + (len(frames) * frame_ms - now) / step * (after - before))
            u, new, now = new, u, now + step
            if now > last and not (rising if lat_only else excited or duration_ms):
                break
        for times in lat, repolarization:
            times[times > (duration_ms or np.inf)] = np.inf
        return lat.reshape(-1, WIDTH).T[: len(beats)], repolarization.reshape(-1, WIDTH).T[: len(beats)], frames
