"""The paper's networks as tasks for the shared trainer."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from cardiotwin.cohort.fields import log_uniform
from cardiotwin.cohort.patient import VirtualPatient
from cardiotwin.cohort.recordings import VOLUME, Protocol, random_protocol, record
from cardiotwin.cohort.store import load_patient
from cardiotwin.meta.episodes import split_series
from cardiotwin.meta.series_model import KlWeights, SeriesModel
from cardiotwin.meta.trainer import Recipe
from cardiotwin.rivals import movies
from cardiotwin.rivals.levels import NODE_COUNTS, Levels
from cardiotwin.rivals.paper_network import FIRST_FRAMES, FRAME_MS, FRAMES, build_network

QUERIES, MAX_SUPPORTS = 4, 5
DECODED_FRAMES = 8  # a sample of the frames estimates the likelihood of all
# The paper's weights, per coarse node, against its squared error summed over nodes and frames.
KL_WEIGHTS = KlWeights(initial=1.0, context=0.1, bound=1e-4)
DENSE = Protocol(MAX_SUPPORTS, 3000, VOLUME, noise_ms=0, recovery=True)


def paper_recipe(steps: int, seed: int) -> Recipe:
    return Recipe(steps, seed, episodes_per_step=2, learning_rate=3e-3)


@dataclass(frozen=True)
class PaperTask:
    """As `published`, supports are whole movies and a query's first frames are its own.

    Otherwise the network is trained for use: on recordings of every kind, with the first frames mostly assumed.
    """

    variant: str
    training: tuple[Path, ...]
    validation: tuple[Path, ...]
    published: bool = False

    def build_model(self) -> SeriesModel:
        return build_network(self.variant)

    def loss(self, model: SeriesModel, rng: np.random.Generator) -> Tensor:
        path = self.training[rng.integers(len(self.training))]
        levels, supports, truth, first_frames = self._episode(rng, path, model.conditioning != "none")
        # Most of what differs between beats happens while the wave spreads, so those frames are drawn more often.
        chance = np.where(np.arange(FRAMES) * FRAME_MS < 220, 2.0, 1.0)
        chance /= chance.sum()
        frames = np.searchsorted(chance.cumsum(), (np.arange(DECODED_FRAMES) + rng.random()) / DECODED_FRAMES)
        weights = torch.tensor(1 / chance[frames], dtype=torch.float32) / DECODED_FRAMES

        def log_likelihood(states: Tensor) -> Tensor:
            errors = model.decoder(states[frames], levels) - truth[..., frames].movedim(-1, 0)
            return -weights @ errors.square().sum(-1).mean(-1)

        queries = movies.with_nearness(truth, torch.ones(()))
        loss = model.loss(supports, queries, first_frames, frames[-1] + 1, log_likelihood, KL_WEIGHTS, levels)
        return 10 * loss / (FRAMES * NODE_COUNTS[0])

    @torch.no_grad()
    def validate(self, model: SeriesModel) -> dict[str, float]:
        errors = []
        for index, path in enumerate(self.validation[:20]):
            levels, supports, truth, first_frames = self._episode(np.random.default_rng(index), path, True)
            context = model.context(supports, levels)
            forecast = model.forecast(first_frames, context and context.mean, FRAMES, levels)
            errors.append((forecast.movedim(0, -1) - truth).square().mean())
        return {"mse": float(np.mean(errors))}

    def _episode(
        self, rng: np.random.Generator, path: Path, conditioned: bool
    ) -> tuple[Levels, Tensor, Tensor, Tensor]:
        """The levels, the supports' movies, and the queries' whole movies and first frames."""
        patient, levels, nearest = _prepared(path)
        protocol = DENSE if self.published else random_protocol(rng, np.isfinite(patient.duration_ms).any())
        count = min(protocol.beats, rng.integers(1, MAX_SUPPORTS + 1) if self.published else MAX_SUPPORTS)
        supports, queries = split_series(rng, len(patient.lat_ms), count, QUERIES)
        stretch = log_uniform(rng, 0.35, 1.3) if not self.published and rng.random() < 0.25 else 1.0
        truth = movies.movie_of(stretch * patient.lat_ms[queries][:, nearest], patient.duration_ms[queries][:, nearest])
        first_frames = truth[..., :FIRST_FRAMES]
        if not self.published and rng.random() < 0.7:
            first_frames = movies.assumed_opening(levels.points_mm, patient.sites_mm[queries])
        if not conditioned:
            return levels, truth[:0], truth, first_frames
        if self.published:
            seen = movies.movie_of(patient.lat_ms[supports][:, nearest], patient.duration_ms[supports][:, nearest])
            return levels, movies.with_nearness(seen, torch.ones(())), truth, first_frames
        beats = replace(patient, lat_ms=stretch * patient.lat_ms[supports], duration_ms=patient.duration_ms[supports])
        recordings = record(rng, beats, replace(protocol, beats=len(supports)))
        if not all(np.isfinite(recording.lat_ms).any() for recording in recordings):  # every electrode lay on scar
            recordings = record(rng, beats, replace(DENSE, beats=len(supports)))
        return levels, torch.stack([movies.support_movie(levels.points_mm, r) for r in recordings]), truth, first_frames


@lru_cache(1000)
def _prepared(path: Path) -> tuple[VirtualPatient, Levels, np.ndarray]:
    """With the point that stands for each node of the finest level."""
    patient = load_patient(path)
    levels = Levels(patient.graph)
    return patient, levels, KDTree(patient.points_mm).query(levels.points_mm)[1]
