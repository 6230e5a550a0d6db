"""Turbulent flow: smoke under 25 buoyancies (Jiang et al. 2023), from our own solver."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from cardiotwin.meta.trainer import Recipe
from cardiotwin.validation import flow_data, plots, published
from cardiotwin.validation.episodic import EpisodicJob, Scores, forecast, score, summary
from cardiotwin.validation.experiment import (
    Experiment,
    Load,
    Page,
    Results,
    Scorecard,
    Table,
    at_most,
    cell,
    seed_table,
)
from cardiotwin.validation.flow_data import OBSERVED, Windows, all_runs
from cardiotwin.validation.flow_models import LastFrame, PaperFlow
from cardiotwin.validation.flow_variations import VariedWindows
from cardiotwin.validation.forecaster import Forecaster
from cardiotwin.validation.frames import Episode
from cardiotwin.validation.oscillators import Oscillators
from cardiotwin.validation.weights import DEVICE, Job, recipe

SUPPORTS, BATCH = 5, 60
TESTED_STARTS = 25  # of each run's 50
REPEAT = "last-frame"
MODELS: dict[str, tuple[Callable[[], Forecaster], Recipe]] = {
    "ours": (Oscillators, recipe(600, 1e-2)),
    "ours-global": (partial(Oscillators, adapts=False), recipe(600, 1e-2)),
    "meta-gru-res": (partial(PaperFlow, adapts=True), recipe(6000, 3e-3)),
    "gru-res": (partial(PaperFlow, adapts=False), recipe(6000, 3e-3)),
}
DENSE = ("meta-gru-res", "gru-res")
SPLITS = {"seen": (flow_data.SEEN, flow_data.SEEN_STARTS), "unseen": (flow_data.UNSEEN, flow_data.UNSEEN_STARTS)}


def flow_scores(forecasts: Tensor, truth: Tensor) -> Scores:
    return {"rmse": (forecasts[OBSERVED:] - truth[OBSERVED:]).square_().mean((0, -3, -2, -1)).sqrt()}


@cache
def _seen_runs(starts: Sequence[int]) -> Windows:
    return all_runs().select(flow_data.SEEN, starts).to(DEVICE)


def _varied_runs(starts: Sequence[int]) -> Windows:
    return VariedWindows(**vars(_seen_runs(starts)))


def _episodes(split: str, seed: int) -> Iterator[Episode]:
    """The runs are fixed. The seed draws the windows and their supports."""
    (buoyancies, starts), rng = SPLITS[split], np.random.default_rng(seed)
    for pair in np.reshape(starts, (TESTED_STARTS, -1)):
        yield all_runs().select(buoyancies, pair.tolist()).episode(rng, SUPPORTS, 1)


class Flow(Experiment):
    name = "turbulent-flow"
    description = (
        "Velocities of smoke in a closed box, 64 by 64 cells, under 25 buoyancies of which five are unseen. From 5 "
        "supports and 5 frames, a model forecasts the next 20. Seen runs are tested late, when they are calm, and "
        "unseen runs early, when they are not. The runs are ours, so the published RMSE is on other data and in "
        "another unit: compare with repeating the last frame."
    )
    models, repeated = (*MODELS, REPEAT), ("ours",)

    def jobs(self, model: str) -> dict[str, Job]:
        if model == REPEAT:
            return {}
        runs = _varied_runs if model in DENSE else _seen_runs
        data = partial(runs, flow_data.TRAINING_STARTS), partial(_seen_runs, flow_data.VALIDATION_STARTS)
        return {model: EpisodicJob(*MODELS[model], (SUPPORTS,), BATCH, *data, flow_scores, validation_queries=1)}

    def score(self, model: str, load: Load, seed: int) -> Scorecard:
        network = LastFrame() if model == REPEAT else load(model)
        scores = {split: score(network, _episodes(split, seed), flow_scores) for split in SPLITS}
        return Scorecard({split: summary(scores[split], list(range(len(SPLITS[split][0])))) for split in SPLITS})

    def present(self, results: Results, load: Load, seed: int) -> Page:
        page, rows = Page(), []
        rmse = {split: {model: metrics["rmse"] for model, metrics in results[split].items()} for split in SPLITS}
        for model in results["seen"]:
            theirs = zip(SPLITS, published.FLOW_RMSE.get(model, (None, None)), strict=True)
            rows.append([model, *(cell(rmse[split][model], other, 4) for split, other in theirs)])
        page.tables.append(Table("RMSE", ["Model", "Seen", "Unseen"], rows, "Published, on other data, in brackets."))
        page.tables += seed_table(results, "rmse", 4)
        for model, plain in (("meta-gru-res", "gru-res"), ("ours", "ours-global")):
            for split, errors in rmse.items():
                if {model, plain} <= set(errors):
                    page.claims.append(at_most(f"{model} beats {plain}: {split} runs", errors[model], errors[plain]))
                if {model, REPEAT} <= set(errors):
                    statement = f"{model} halves the error of the last frame: {split} runs"
                    page.claims.append(at_most(statement, errors[model], errors[REPEAT] / 2))
        episode, lines = next(_episodes("unseen", seed)), {}
        forecasts = {name: forecast(LastFrame() if name == REPEAT else load(name), episode) for name in results["seen"]}
        for model, (frames, truth) in forecasts.items():
            lines[model] = dict(enumerate((frames - truth)[OBSERVED:].square().mean((3, 4, 5)).sqrt().mean((1, 2)), 1))
        movies = {"truth": truth} | {model: frames for model, (frames, _) in forecasts.items()}
        for task in (1, 4):
            limit = torch.quantile(truth[:, 0, task, 0].abs(), 0.99).item()
            strips = {name: plots.signed(movie[OBSERVED - 1 :: 2, 0, task, 0], limit) for name, movie in movies.items()}
            title = f"Upward velocity under the unseen buoyancy {flow_data.UNSEEN[task]}, by frames ahead"
            page.pictures.append(plots.strips(title, strips, range(0, flow_data.AHEAD + 1, 2)))
        page.pictures.append(plots.curves("The first window of the unseen runs", lines, "Frames ahead", "RMSE"))
        return page
