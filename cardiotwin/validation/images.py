"""Training, scoring and fine-tuning on binary images: what gravity-16 and mixed physics share."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from cardiotwin.validation import plots
from cardiotwin.validation.catalogue import SUPPORTS, Entry
from cardiotwin.validation.datasets import Dataset, Dynamics, film
from cardiotwin.validation.episodic import (
    TEST_STREAM,
    TRAINING_STREAM,
    VALIDATION_STREAM,
    EpisodicJob,
    Scores,
    forecast,
    score,
    stream,
    summary,
)
from cardiotwin.validation.experiment import Experiment, Load, Metrics, Picture, Scorecard, mean_of_parts
from cardiotwin.validation.forecaster import KL_WARM_UP_STEPS, Forecaster
from cardiotwin.validation.frames import Episode
from cardiotwin.validation.scores import image_scores
from cardiotwin.validation.weights import DEVICE, Job

TRAINING_SERIES, TEST_SERIES = 3000, 1000  # per task
BATCH = 126  # queries
QUERIES = 10  # per task and support set, when testing
FINE_TUNING_STEPS, FINE_TUNING_RATES = 100, (1e-4, 1e-3)
PROBED = ("ours", "meta-gru-res")  # also scored with the most supports, and with another task's
ROLES = {"seen": ("training", "validation"), "unseen": ("unseen",), "pooled": ("training", "validation", "unseen")}


@cache
def series_of(tasks: tuple[Dynamics, ...], count: int, purpose: int, seed: int = 0) -> Dataset:
    data = film(tasks, count, stream(purpose, seed))
    return data if purpose == TEST_STREAM else data.to(DEVICE)


def _scorer(forecasts: Tensor, truth: Tensor) -> Scores:
    return image_scores(forecasts.squeeze(-3), truth.squeeze(-3))


class ImageExperiment(Experiment):
    tasks: tuple[Dynamics, ...]
    entries: Mapping[str, Entry]
    support_sets: int  # per task, when testing

    @property
    def models(self) -> Sequence[str]:
        return list(self.entries)

    def places(self, *roles: str, family: str | None = None) -> list[int]:
        return [i for i, task in enumerate(self.tasks) if task.role in roles and family in (None, task.family)]

    def jobs(self, model: str) -> dict[str, Job]:
        entry = self.entries[model]
        training = tuple(self.tasks[i] for i in self.places("training")[: 1 if entry.single else None])
        validation = tuple(self.tasks[i] for i in self.places("validation") if not entry.single) or training
        data = (
            partial(series_of, training, TRAINING_SERIES, TRAINING_STREAM),
            partial(series_of, validation, 200, VALIDATION_STREAM),
        )
        return {model: EpisodicJob(entry.build, entry.recipe, entry.supports, BATCH, *data, _scorer)}

    def test_data(self, seed: int) -> Dataset:
        return series_of(self.tasks, TEST_SERIES, TEST_STREAM, seed)

    def episodes(self, seed: int, sizes: Sequence[int] = (SUPPORTS,), wrong: bool = False) -> Iterator[Episode]:
        """Every model meets the same queries. Each size of support set comes up equally often."""
        rng, data = np.random.default_rng(seed), self.test_data(seed)
        for index in range(self.support_sets):
            episode = data.episode(rng, SUPPORTS, QUERIES)
            supports = episode.supports[: sizes[index % len(sizes)]]
            yield replace(episode, supports=supports[:, self._opposites()] if wrong else supports)

    def _opposites(self) -> list[int]:
        """For each task, the one half way round its family."""
        kin = [self.places(*ROLES["pooled"], family=task.family) for task in self.tasks]
        return [own[(own.index(i) + len(own) // 2) % len(own)] for i, own in enumerate(kin)]

    def score(self, model: str, load: Load, seed: int) -> Scorecard:
        network, entry = load(model), self.entries[model]
        scores = score(network, self.episodes(seed, entry.supports), _scorer)
        splits = {split: (scores, roles) for split, roles in ROLES.items()}
        if model in PROBED:
            wrong = score(network, self.episodes(seed, entry.supports, wrong=True), _scorer)
            splits["unseen_wrong_supports"] = wrong, ROLES["unseen"]
            if len(entry.supports) > 1:
                splits["unseen_15_supports"] = score(network, self.episodes(seed), _scorer), ROLES["unseen"]
        parts: dict[str, dict[str, Metrics]] = {
            family: {split: summary(s, self.places(*roles, family=family)) for split, (s, roles) in splits.items()}
            for family in dict.fromkeys(task.family for task in self.tasks)
        }
        if entry.single:  # it has seen one gravity
            own = self.places("training")[:1]
            parts = {"ball": {"seen": summary(scores, own), "unseen": parts["ball"]["unseen"]}}
        return mean_of_parts(parts) if len(parts) > 1 else Scorecard(parts["ball"])

    def fine_tune(self, model: str, load: Load, seed: int) -> Scorecard | None:
        """A fresh copy per unseen task, at the rate that suits the validation tasks, if there are any."""
        if not self.entries[model].fine_tuned:
            return None
        episode = self.test_data(seed).episode(np.random.default_rng(seed), SUPPORTS, QUERIES * self.support_sets)
        network = load(model)

        def tuned(tasks: list[int], rate: float) -> Metrics:
            own = [_one_task(episode, task) for task in tasks]
            each = [score(_fitted(network, single, rate, seed), [single], _scorer) for single in own]
            scores = {name: torch.cat([part[name] for part in each], dim=1) for name in each[0]}
            return summary(scores, list(range(len(tasks)))) | {"learning_rate": rate}

        validation, rate = self.places("validation"), FINE_TUNING_RATES[0]
        if validation:
            rate = min(FINE_TUNING_RATES, key=lambda rate: tuned(validation, rate)["dist"])
        families = dict.fromkeys(task.family for task in self.tasks)
        return mean_of_parts({str(f): {"unseen": tuned(self.places("unseen", family=f), rate)} for f in families})

    def strips(self, task: int, models: Sequence[str], load: Load, seed: int, title: str) -> Picture:
        """The first test query of a task."""
        episode, rows = _one_task(next(self.episodes(seed)), task), {}
        for model in models:
            supports = episode.supports[: max(self.entries[model].supports)]
            frames, truth = (
                images[:, 0, 0, 0] for images in forecast(load(model), replace(episode, supports=supports))
            )
            rows[model] = plots.overlay(frames, truth)
        rows = {"truth": plots.overlay(0 * truth, truth)} | rows
        return plots.strips(f"{title}. The truth is blue, the forecast orange, and their overlap white", rows)


def _one_task(episode: Episode, task: int) -> Episode:
    own = slice(task, task + 1)
    return Episode(episode.frames, episode.supports[:, own], episode.queries[:, own], episode.parameters[own])


def _fitted(network: Forecaster, episode: Episode, rate: float, seed: int) -> Forecaster:
    torch.manual_seed(seed)
    network, supports = copy.deepcopy(network).train(), replace(episode, queries=episode.supports)
    optimiser = torch.optim.Adam(network.parameters(), rate, fused=True)
    for _ in range(FINE_TUNING_STEPS):
        optimiser.zero_grad()
        network.loss(supports, KL_WARM_UP_STEPS, KL_WARM_UP_STEPS).backward()
        optimiser.step()
    return network.eval()
