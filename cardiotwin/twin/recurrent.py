"""The forecaster of the paper's networks: a movie is rolled out, and the maps are read from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor
from torch.nn.utils import vector_to_parameters

from cardiotwin.anatomy import Graph
from cardiotwin.anatomy.wall import Wall
from cardiotwin.files import Recording
from cardiotwin.meta.series_model import SeriesModel
from cardiotwin.network.clock import Points
from cardiotwin.network.physiology import Beats
from cardiotwin.rivals import movies
from cardiotwin.rivals.levels import Levels
from cardiotwin.rivals.movies import FIRST_FRAMES, FRAME_MS, FRAMES
from cardiotwin.rivals.nearest import attach_nearest
from cardiotwin.twin.probe import Movie, Probe
from pde_sim.cell import AMPLITUDE_MV, REST_MV

SURVEY_BEATS, BEATS_PER_BATCH = 6, 8


@dataclass(frozen=True)
class Opening:
    """The true first frames of a beat, which the published protocol shows to the network."""

    site_mm: np.ndarray
    frames: Tensor  # (node, FIRST_FRAMES)


@dataclass(frozen=True)
class RecurrentForecaster:
    wall: Wall
    graph: Graph
    variant: str
    weights: Tensor  # all the network's, in one vector
    context: Tensor | None
    openings: tuple[Opening, ...] = ()

    @cached_property
    def _levels(self) -> Levels:
        return Levels(self.graph)

    @cached_property
    def _network(self) -> SeriesModel:
        from cardiotwin.rivals.paper_network import build_network  # slow to import, and other twins do without

        network = build_network(self.variant)
        vector_to_parameters(self.weights, network.parameters())
        return network

    def shown(self, beats: Sequence[Recording]) -> "RecurrentForecaster":
        """With the first frames of these beats, and nothing later."""
        times = [movies.times_at(self._levels.points_mm, beat)[0] for beat in beats]
        frames = movies.movie_of(np.array(times), movies.TYPICAL_DURATION_MS, FIRST_FRAMES)
        return replace(self, openings=tuple(map(Opening, (beat.site_mm for beat in beats), frames)))

    @torch.no_grad()
    def _movies_mv(self, sites_mm: np.ndarray) -> Tensor:
        """(site, frame, node)."""
        first_frames = movies.assumed_opening(self._levels.points_mm, sites_mm)
        for opening in self.openings:
            first_frames[np.flatnonzero((sites_mm == opening.site_mm).all(axis=1))] = opening.frames
        batches = first_frames.split(BEATS_PER_BATCH)
        scaled = torch.cat([self._network.forecast(batch, self.context, FRAMES, self._levels) for batch in batches], 1)
        return REST_MV + AMPLITUDE_MV * scaled.transpose(0, 1)

    @cached_property
    def _survey(self) -> np.ndarray:
        """(node, 3) scar probability, speed and duration, as beats from all around show them."""
        nodes_mm = self._levels.points_mm
        potential_mv = self._movies_mv(nodes_mm[:SURVEY_BEATS])
        lat_ms, duration_ms = (times.numpy() for times in _times_ms(potential_mv))
        peak = (potential_mv.amax(1).mean(0) - REST_MV) / AMPLITUDE_MV
        distance_mm = cdist(nodes_mm, nodes_mm)
        near = np.argsort(distance_mm, axis=1)[:, 1:9]
        slowness = (abs(lat_ms[:, near] - lat_ms[..., None]) / np.take_along_axis(distance_mm, near, 1)).max(-1).mean(0)
        return np.column_stack([torch.sigmoid(10 * (0.5 - peak)), 1 / slowness.clip(0.2), duration_ms.mean(0)])

    def probe(self, points_mm: np.ndarray) -> Probe:
        attachment = attach_nearest(self._levels.points_mm, points_mm)
        points = Points.of(attachment)

        def pace(sites_mm: np.ndarray) -> Beats:
            lat_ms, duration_ms = (points.read(x.T.contiguous()) for x in _times_ms(self._movies_mv(sites_mm)))
            return Beats(lat_ms, None, duration_ms)

        def movie(sites_mm: np.ndarray, delay_ms: np.ndarray) -> Movie:
            """The networks know beats from one site. Of several, each node shows the one that reaches it first."""
            singles = self._movies_mv(sites_mm)
            first = (_times_ms(singles)[0] + torch.from_numpy(delay_ms)[:, None]).argmin(0)
            time_ms = FRAME_MS * torch.arange(singles.shape[1] + int(np.ceil(delay_ms.max() / FRAME_MS)))
            fused = torch.full((len(time_ms), len(first)), REST_MV)
            for index, (single, delay) in enumerate(zip(singles, delay_ms, strict=True)):
                shifted = Movie(single, FRAME_MS, points).on_nodes_mv(time_ms - float(delay))
                fused = shifted.where((first == index) & (time_ms[:, None] >= delay), fused)
            return Movie(fused, FRAME_MS, points)

        scar, speed_m_s, duration_ms = attachment.interpolate(self._survey).T
        return Probe(pace, scar, scar > 0.5, speed_m_s * (scar <= 0.5), duration_ms, movie=movie)


def _times_ms(potential_mv: Tensor) -> tuple[Tensor, Tensor]:
    """Activation and duration (site, node). An unsure network blurs its peaks, so levels are shares of each peak."""
    rise = potential_mv - REST_MV
    share = rise / rise.amax(1, keepdim=True).clamp(min=1e-3)
    frame = (share >= 0.5).byte().argmax(1, keepdim=True)
    before, after = share.gather(1, (frame - 1).clamp(min=0)), share.gather(1, frame)
    lat_ms = FRAME_MS * (frame - (after - 0.5) / (after - before).clamp(min=1e-3)).clamp(min=0)[:, 0]
    recovered_ms = FRAME_MS * (share.shape[1] - (share.flip(1) > 0.1).byte().argmax(1) - 0.5)
    return lat_ms, (recovered_ms - lat_ms).clamp(min=FRAME_MS)
