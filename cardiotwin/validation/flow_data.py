"""Windows of the 25 smoke runs, split as by Wang et al. (2021)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import torch
from torch import Tensor

from cardiotwin.validation import smoke
from cardiotwin.validation.datasets import Dataset
from cardiotwin.validation.frames import Frames

BUOYANCIES = range(1, 26)
UNSEEN = (3, 8, 13, 18, 23)
SEEN = tuple(buoyancy for buoyancy in BUOYANCIES if buoyancy not in UNSEEN)
OBSERVED, AHEAD = 5, 20
FORECAST_START = 30  # frames into a window
TRAINING_STARTS, VALIDATION_STARTS, SEEN_STARTS, UNSEEN_STARTS = range(350), range(350, 400), range(400, 450), range(50)
MODES = 32


@dataclass(frozen=True)
class FlowFrames(Frames):
    """The spectrum is that of the stream function: orthonormal eddies without divergence, 1 to `modes` per axis."""

    @cached_property
    def _eddies(self) -> tuple[Tensor, Tensor, Tensor]:
        """Sines and cosines (mode, cell), and each eddy's share (component, mode, mode) of the two velocities."""
        side = self.pixels.shape[-1]
        waves = torch.pi * torch.arange(1, self.modes + 1, device=self.pixels.device)[:, None] / side
        phases = waves * (torch.arange(side, device=waves.device) + 0.5)
        up = (waves / 2).cos() * (waves.T / 2).sin()  # differenced along x, averaged along y
        shares = torch.stack([up, -up.T])
        return phases.sin() * (2 / side) ** 0.5, phases.cos() * (2 / side) ** 0.5, shares / shares.norm(dim=0)

    @cached_property
    def spectrum(self) -> Tensor:
        sines, cosines, shares = self._eddies
        up, right = self.pixels.unbind(1)
        return (shares[0] * (sines @ (up @ cosines.T)) + shares[1] * (cosines @ (right @ sines.T))).flatten(1)

    def synthesise(self, spectrum: Tensor) -> Tensor:
        """(..., coefficient) to (..., pixel)."""
        sines, cosines, shares = self._eddies
        square = spectrum.unflatten(-1, (self.modes, self.modes))
        up, right = sines.T @ (shares[0] * square) @ cosines, cosines.T @ (shares[1] * square) @ sines
        return torch.stack([up, right], dim=-3).flatten(-3)


def starts_apart(starts: Sequence[int], taken: np.ndarray, span: int) -> np.ndarray:
    """Those whose windows of `span` frames share none with the windows at `taken`."""
    return np.array(starts)[(np.abs(np.subtract.outer(starts, taken)) >= span).all(1)]


@dataclass(frozen=True)
class Windows(Dataset):
    """A series' index is its window's start. Supports are training windows that share no frame with any query."""

    query_starts: Sequence[int] = TRAINING_STARTS

    def split(self, rng: np.random.Generator, supports: int, queries: int) -> tuple[np.ndarray, np.ndarray]:
        chosen = rng.choice(self.query_starts, queries, replace=False)
        return rng.choice(starts_apart(TRAINING_STARTS, chosen, OBSERVED + AHEAD), supports, replace=False), chosen

    def select(self, buoyancies: Sequence[int], query_starts: Sequence[int]) -> "Windows":
        """From the set of all runs."""
        tasks = [BUOYANCIES.index(buoyancy) for buoyancy in buoyancies]
        return replace(self, series=self.series[:, tasks], parameters=self.parameters[tasks], query_starts=query_starts)


@cache
def all_runs() -> Windows:
    """Velocities are in standard deviations of the speed. A closed box has no mean flow to remove."""
    velocities = torch.empty(len(BUOYANCIES), smoke.STEPS, 2, smoke.SIDE, smoke.SIDE)
    for run, buoyancy in zip(velocities, BUOYANCIES, strict=True):
        run[:] = torch.from_numpy(smoke.simulate(buoyancy))
    velocities /= torch.hypot(*velocities.unbind(2)).std()
    numbers = torch.arange(len(BUOYANCIES) * smoke.STEPS).view(len(BUOYANCIES), -1)
    series = numbers[:, FORECAST_START - OBSERVED :].unfold(1, OBSERVED + AHEAD, 1).transpose(0, 1)
    return Windows(FlowFrames(velocities.flatten(0, 1), MODES), series, torch.tensor(BUOYANCIES)[:, None].float())
