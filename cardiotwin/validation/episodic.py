"""Training and scoring a forecaster on episodes, whatever its frames show."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cardiotwin.meta.trainer import Recipe
from cardiotwin.validation.datasets import Dataset
from cardiotwin.validation.forecaster import Forecaster
from cardiotwin.validation.frames import Episode

Scores = dict[str, Tensor]  # per metric: (series, task)
Scorer = Callable[[Tensor, Tensor], Scores]  # forecast and truth, (frame, series, task, channel, y, x)
TRAINING_STREAM, VALIDATION_STREAM, TEST_STREAM = 1, 2, 3


def stream(purpose: int, seed: int = 0) -> np.random.Generator:
    """No test seed leads to the series that a model was trained on."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[purpose]))


@dataclass
class EpisodicJob:
    build: Callable[[], Forecaster]
    recipe: Recipe
    supports: tuple[int, ...]
    batch: int  # queries per step, over all tasks
    training: Callable[[], Dataset]
    validation: Callable[[], Dataset]
    scorer: Scorer
    validation_queries: int = 10
    progress: tuple[int, int] = (0, 1)

    def build_model(self) -> Forecaster:
        return self.build()

    def begin(self, step: int, steps: int) -> None:
        self.progress = step, steps

    def loss(self, model: Forecaster, rng: np.random.Generator) -> Tensor:
        data = self.training()
        return model.loss(data.episode(rng, rng.choice(self.supports), self.batch // data.tasks), *self.progress)

    def validate(self, model: Forecaster) -> dict[str, float]:
        rng, data = stream(VALIDATION_STREAM), self.validation()
        episodes = (data.episode(rng, max(self.supports), self.validation_queries) for _ in range(5))
        scores = score(model.eval(), episodes, self.scorer)
        model.train()
        return {name: values.mean().item() for name, values in scores.items()}


@torch.no_grad()
def forecast(model: Forecaster, episode: Episode) -> tuple[Tensor, Tensor]:
    """The forecast and the truth, as (frame, series, task, channel, y, x)."""
    queries, frames = episode.queries, episode.frames
    pixels = model.forecast(episode.supports, queries[..., : model.observed], queries.shape[-1], frames)
    shape = frames.pixels.shape[1:]
    return pixels.unflatten(-1, shape), frames[queries.movedim(-1, 0)].unflatten(-1, shape)


def score(model: Forecaster, episodes: Iterable[Episode], scorer: Scorer) -> Scores:
    parts = defaultdict(list)
    for episode in episodes:
        for name, values in scorer(*forecast(model, episode)).items():
            parts[name].append(values)
    return {name: torch.cat(values) for name, values in parts.items()}


def summary(scores: Scores, tasks: list[int]) -> dict[str, float]:
    """The mean and the standard deviation over the series of `tasks`."""
    means = {name: values[:, tasks].mean().item() for name, values in scores.items()}
    return means | {f"{name}_sd": values[:, tasks].std().item() for name, values in scores.items()}
