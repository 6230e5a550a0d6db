"""Training windows for dense networks, which would otherwise learn the 20 runs by heart."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil, exp

import numpy as np
import torch
from torch import Tensor

from cardiotwin.validation.flow_data import AHEAD, OBSERVED, TRAINING_STARTS, Windows, starts_apart
from cardiotwin.validation.frames import Episode, Frames

KEPT_MODES = 16
LOG_PACE, LOG_STRENGTH = 0.35, 0.3  # a half-width and a standard deviation
LENGTH = OBSERVED + AHEAD
SPAN = ceil(LENGTH * exp(LOG_PACE))  # the frames that the fastest replay covers


def large_eddies(series: Tensor, frames: Frames) -> Tensor:
    """(..., mode along y, mode along x)."""
    return frames.spectrum.view(-1, frames.modes, frames.modes)[series, :KEPT_MODES, :KEPT_MODES]


@dataclass(frozen=True)
class _Eddies(Frames):
    """Frames whose pixels are already a spectrum."""

    @cached_property
    def spectrum(self) -> Tensor:
        return self.pixels.flatten(1)


@dataclass(frozen=True)
class VariedWindows(Windows):
    """Each run is replayed at another pace, as under another buoyancy. Windows are mirrored, negated and scaled."""

    def split(self, rng: np.random.Generator, supports: int, queries: int) -> tuple[np.ndarray, np.ndarray]:
        """Favours early queries, which hold most of the squared error."""
        starts = TRAINING_STARTS[: LENGTH - SPAN]
        chosen = (len(starts) * rng.random(queries) ** 2).astype(int)
        return rng.choice(starts_apart(starts, chosen, SPAN), supports, replace=False), chosen

    def episode(self, rng: np.random.Generator, supports: int, queries: int) -> Episode:
        plain = super().episode(rng, supports, queries)
        first = torch.cat([plain.supports, plain.queries])[..., :1]
        times = np.exp(rng.uniform(-LOG_PACE, LOG_PACE, (self.tasks, 1))) * np.arange(LENGTH)
        shares, whole = (torch.from_numpy(part).to(first.device) for part in np.modf(times))
        before, after = (large_eddies(first + whole.long() + step, self.frames) for step in (0, 1))
        eddies = before.lerp_(after, shares[..., None, None].float())
        # One sign for the eddies that are symmetric about mid-width, and one for the others.
        signs = np.tile(rng.choice([-1, 1], (*first.shape, 1, 2)), KEPT_MODES // 2)
        eddies *= torch.from_numpy(signs * rng.lognormal(0, LOG_STRENGTH, (*first.shape, 1, 1))).to(eddies)
        series = torch.arange(first.numel() * LENGTH, device=first.device).view(eddies.shape[:3])
        frames = _Eddies(eddies.flatten(0, 2)[:, None], KEPT_MODES)
        return Episode(frames, series[:supports], series[supports:], self.parameters)
