"""The tasks of gravity-16 and mixed physics, and their series of images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor

from cardiotwin.meta.episodes import split_series
from cardiotwin.validation import mechanics
from cardiotwin.validation.frames import Episode, Frames

Role = Literal["training", "validation", "unseen"]
TASK_SEED = 0  # the gravities' magnitudes belong to the tasks, whatever the seed of the series
IMAGE_MODES = 8
FRICTIONS = (0.0, 0.05, 0.1, 0.15)


@dataclass(frozen=True)
class Dynamics:
    family: Literal["ball", "pendulum", "spring"]
    role: Role
    gravity: tuple[float, float] = (0.0, 0.0)  # on the ball, in pixels
    friction: float = 0.0

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """(series and frame, row) of packed pixels."""
        if self.family == "ball":
            tracks = mechanics.ball_tracks(rng, count, np.array(self.gravity))
            return mechanics.draw_discs(tracks.round().reshape(-1, 2), mechanics.BALL_RADIUS)
        swing = mechanics.pendulum_tracks if self.family == "pendulum" else mechanics.spring_tracks
        return mechanics.draw_discs(swing(rng, count, self.friction).reshape(-1, 2), mechanics.BOB_RADIUS)


def _balls(roles: Sequence[Role]) -> tuple[Dynamics, ...]:
    """Evenly spaced directions."""
    magnitudes = 3 + np.random.default_rng(TASK_SEED).uniform(size=len(roles))
    gravities = magnitudes * np.exp(2j * np.pi * np.arange(len(roles)) / len(roles))
    return tuple(Dynamics("ball", role, (g.real, g.imag)) for role, g in zip(roles, gravities, strict=True))


GRAVITY_16 = _balls(
    ["unseen" if j in (4, 9, 10, 12) else "validation" if j in (1, 6) else "training" for j in range(16)]
)
MIXED_PHYSICS = _balls(["training", "training", "training", "unseen"]) + tuple(
    Dynamics(family, "unseen" if friction == 0.1 else "training", friction=friction)
    for family in ("pendulum", "spring")
    for friction in FRICTIONS
)


@dataclass(frozen=True)
class Dataset:
    frames: Frames
    series: Tensor  # (series, task, time)
    parameters: Tensor  # (task, parameter)

    @property
    def tasks(self) -> int:
        return self.series.shape[1]

    def to(self, device: torch.device) -> Self:
        moved = {name: getattr(self, name).to(device) for name in ("frames", "series", "parameters")}
        return replace(self, **moved)

    def split(self, rng: np.random.Generator, supports: int, queries: int) -> tuple[np.ndarray, np.ndarray]:
        return split_series(rng, len(self.series), supports, queries)

    def episode(self, rng: np.random.Generator, supports: int, queries: int) -> Episode:
        """Every task, with `queries` series that share one support set."""
        chosen = [torch.from_numpy(indices) for indices in self.split(rng, supports, queries)]
        return Episode(self.frames, self.series[chosen[0]], self.series[chosen[1]], self.parameters)


def film(tasks: Sequence[Dynamics], count: int, rng: np.random.Generator) -> Dataset:
    """`count` series of each task."""
    places: dict[bytes, int] = {}
    pictures = (task.draw(rng, count).astype("<u4").view(f"V{4 * mechanics.SIDE}").ravel().tolist() for task in tasks)
    indices = [[places.setdefault(picture, len(places)) for picture in task] for task in pictures]
    pixels = np.unpackbits(np.frombuffer(b"".join(places), np.uint8), bitorder="little")
    return Dataset(
        Frames(torch.from_numpy(pixels).view(-1, 1, mechanics.SIDE, mechanics.SIDE).float(), IMAGE_MODES),
        torch.from_numpy(np.array(indices)).view(len(tasks), count, -1).transpose(0, 1).contiguous(),
        torch.tensor([(*task.gravity, task.friction) for task in tasks], dtype=torch.float32),
    )
