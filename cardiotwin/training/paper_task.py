"""The paper's networks as tasks for the shared trainer."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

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
from cardiotwin.rivals.movies import FIRST_FRAMES, FRAME_MS, FRAMES
from cardiotwin.rivals.paper_network import build_network

QUERIES, MAX_SUPPORTS = 3, 5
DECODED_FRAMES = 8  # a sample of the frames estimates the likelihood of all
# Against the squared error summed over nodes and frames, for the mean divergence of a coarse node. With the paper's
# 0.1 on the context, the posterior learns to carry the query itself, and forecasts from the prior get worse with time.
KL_WEIGHTS = KlWeights(initial=1.0, context=10.0 * NODE_COUNTS[-1], bound=1e-4)
DENSE = Protocol(MAX_SUPPORTS, 3000, VOLUME, noise_ms=0, recovery=True)


def paper_recipe(steps: int, seed: int) -> Recipe:
    return Recipe(steps, seed, episodes_per_step=2, learning_rate=3e-3)


class Episode(NamedTuple):
    levels: Levels
    supports: Tensor
    queries: Tensor  # recorded as the supports are
    first_frames: Tensor
    truth: Tensor  # (query, node, frame)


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
        levels, supports, queries, first_frames, truth = self._episode(rng, path, model.conditioning != "none")
        # Most of what differs between beats happens while the wave spreads, so those frames are drawn more often.
        chance = np.where(np.arange(FRAMES) * FRAME_MS < 220, 2.0, 1.0)
        chance /= chance.sum()
        frames = np.searchsorted(chance.cumsum(), (np.arange(DECODED_FRAMES) + rng.random()) / DECODED_FRAMES)
        weights = torch.tensor(1 / chance[frames], dtype=torch.float32) / DECODED_FRAMES

        def log_likelihood(states: Tensor) -> Tensor:
            errors = model.decoder(states[frames], levels) - truth[..., frames].movedim(-1, 0)
            return -weights @ errors.square().sum(-1).mean(-1)

        loss = model.loss(supports, queries, first_frames, frames[-1] + 1, log_likelihood, KL_WEIGHTS, levels)
        return 10 * loss / (FRAMES * NODE_COUNTS[0])

    @torch.no_grad()
    def validate(self, model: SeriesModel) -> dict[str, float]:
        errors = []
        for index, path in enumerate(self.validation[:20]):
            levels, supports, _, first_frames, truth = self._episode(np.random.default_rng(index), path, True)
            context = model.context(supports, levels)
            forecast = model.forecast(first_frames, context.mean if context else None, FRAMES, levels)
            errors.append((forecast.movedim(0, -1) - truth).square().mean())
        return {"mse": float(np.mean(errors))}

    def _episode(self, rng: np.random.Generator, path: Path, conditioned: bool) -> Episode:
        patient, levels, nearest = _prepared(path)
        protocol = DENSE if self.published else random_protocol(rng, np.isfinite(patient.duration_ms).any())
        count = min(protocol.beats, int(rng.integers(1, MAX_SUPPORTS + 1)) if self.published else MAX_SUPPORTS)
        supports, queries = split_series(rng, len(patient.lat_ms), count, QUERIES)
        stretch = log_uniform(rng, 0.35, 1.3) if not self.published and rng.random() < 0.25 else 1.0
        beats = np.concatenate([supports, queries])
        lat_ms, duration_ms = stretch * patient.lat_ms[beats], patient.duration_ms[beats]
        whole = movies.movie_of(lat_ms[:, nearest], duration_ms[:, nearest])
        truth = whole[len(supports) :]
        first_frames = truth[..., :FIRST_FRAMES]
        if not self.published and rng.random() < 0.7:
            first_frames = movies.assumed_opening(levels.points_mm, patient.sites_mm[queries])
        seen = movies.with_nearness(whole, torch.ones(()))
        if conditioned and not self.published:
            paced = replace(patient, sites_mm=patient.sites_mm[beats], lat_ms=lat_ms, duration_ms=duration_ms)
            recordings = record(rng, paced, replace(protocol, beats=len(beats)))
            if all(np.isfinite(recording.lat_ms).any() for recording in recordings):  # not every electrode on scar
                seen = torch.stack([movies.support_movie(levels.points_mm, recording) for recording in recordings])
        return Episode(levels, seen[: len(supports)], seen[len(supports) :], first_frames, truth)


@lru_cache(1000)
def _prepared(path: Path) -> tuple[VirtualPatient, Levels, np.ndarray]:
    """With the point that stands for each node of the finest level."""
    patient = load_patient(path)
    levels = Levels(patient.graph)
    return patient, levels, KDTree(patient.points_mm).query(levels.points_mm)[1]
