"""The forecaster of a personalised virtual heart: the solver itself, on the wall's voxels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.spatial import KDTree

from cardiotwin.anatomy.wall import Wall
from cardiotwin.network.clock import Points
from cardiotwin.network.physiology import Beats
from cardiotwin.rivals.nearest import attach_nearest
from cardiotwin.twin.probe import Movie, Probe
from pde_sim import Solver, Stimulus, Tissue
from pde_sim.cell import DURATIONS_MS, HEALTHY_THRESHOLD, REST_MV, UNEXCITABLE_THRESHOLD, duration_scale_for

MOVIE_FRAME_MS = 2.5


@dataclass(frozen=True)
class SolverForecaster:
    """The solver runs at a speed that its mesh resolves, and its time is stretched to the patient's."""

    wall: Wall
    points_mm: np.ndarray
    tets: np.ndarray
    fibres: np.ndarray  # (node, 3)
    along_m_s: np.ndarray  # (node,), before the stretch
    anisotropy: float
    scar_probability: np.ndarray  # (node,); unexcitable above one half
    stretch: float = 1.0
    latency_ms: float = 0.0
    duration_ms: float = 290.0

    @cached_property
    def _alive(self) -> np.ndarray:
        return self.scar_probability <= 0.5

    @cached_property
    def _solver(self) -> Solver:
        tissue = Tissue(
            self.along_m_s,
            self.along_m_s / self.anisotropy,
            self.fibres,
            threshold=np.where(self._alive, HEALTHY_THRESHOLD, UNEXCITABLE_THRESHOLD),
            duration_scale=duration_scale_for(np.clip(self.duration_ms / self.stretch, *DURATIONS_MS)),
        )
        return Solver(self.points_mm, self.tets, tissue)

    def simulate_lat_ms(self, sites_mm: np.ndarray) -> np.ndarray:
        """(site, node). A node that never activates takes the time of the nearest that does."""
        beats = [[Stimulus(site_mm)] for site_mm in self._in_muscle(sites_mm)]
        lat_ms = self._solver.run(beats, lat_only=True).lat_ms
        filled = lat_ms[:, self._nearest_alive]
        latest_ms = np.nanmax(lat_ms, axis=1, keepdims=True, initial=0)  # for muscle that scar cuts off
        return self.latency_ms + self.stretch * np.where(np.isnan(filled), latest_ms, filled)

    @cached_property
    def _nearest_alive(self) -> np.ndarray:
        alive, nearest = np.flatnonzero(self._alive), np.arange(len(self._alive))
        tree = KDTree(self.points_mm[alive], balanced_tree=False, compact_nodes=False)
        nearest[~self._alive] = alive[tree.query(self.points_mm[~self._alive])[1]]
        return nearest

    def _in_muscle(self, sites_mm: np.ndarray) -> np.ndarray:
        """A site in scar moves to the nearest muscle, since the beat is taken to be captured."""
        nodes = [np.square(self.points_mm - site_mm).sum(axis=1).argmin() for site_mm in sites_mm]
        return self.points_mm[self._nearest_alive[nodes]]

    def probe(self, points_mm: np.ndarray) -> Probe:
        attachment = attach_nearest(self.points_mm, points_mm)
        points = Points.of(attachment)

        def pace(sites_mm: np.ndarray) -> Beats:
            lat_ms = points.read(torch.tensor(self.simulate_lat_ms(sites_mm).T.copy(), dtype=torch.float32))
            return Beats(lat_ms.clamp(min=0), None, torch.full_like(lat_ms, self.duration_ms))

        def movie(sites_mm: np.ndarray, delay_ms: np.ndarray) -> Movie:
            # A positive latency delays the stimuli, and a negative one drops the first frames.
            start_ms = (delay_ms + max(self.latency_ms, 0)) / self.stretch
            stimuli = [Stimulus(*pair) for pair in zip(self._in_muscle(sites_mm), start_ms, strict=True)]
            potential_mv = self._solver.run([stimuli], frame_ms=MOVIE_FRAME_MS).potential_mv
            assert potential_mv is not None
            frame_ms = MOVIE_FRAME_MS * self.stretch
            frames = torch.from_numpy(potential_mv[0, round(max(-self.latency_ms, 0) / frame_ms) :])
            return Movie(torch.nn.functional.pad(frames, (0, 0, 0, 2), value=REST_MV), frame_ms, points)

        scar = attachment.interpolate(self.scar_probability)
        speed_m_s = attachment.interpolate(self.along_m_s) / np.sqrt(self.anisotropy) / self.stretch
        return Probe(
            pace, scar, scar > 0.5, speed_m_s * (scar <= 0.5), np.full(len(scar), self.duration_ms), movie=movie
        )
