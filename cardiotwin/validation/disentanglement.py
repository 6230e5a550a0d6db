"""Does tying latents to the true parameters help forecasts outside the training range? (Fotiadis et al. 2023)"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial

import numpy as np
import torch
from scipy import stats
from torch import Tensor

from cardiotwin.meta.trainer import Recipe
from cardiotwin.validation import plots
from cardiotwin.validation.episodic import TEST_STREAM, TRAINING_STREAM, VALIDATION_STREAM, stream
from cardiotwin.validation.experiment import (
    Claim,
    Experiment,
    Load,
    Metrics,
    Page,
    Results,
    Scorecard,
    Table,
    mean_of_parts,
)
from cardiotwin.validation.ode_models import AHEAD, SEEN, Autoencoder, Lstm, WindowModel
from cardiotwin.validation.odes import SYSTEMS, System
from cardiotwin.validation.weights import Job, recipe

TRAINING_SERIES, TEST_SERIES, STARTS, BATCH = 8000, 200, 10, 128
HORIZON, NOISE = 200, 0.05
RECIPE = recipe(1000, 3e-3)
SETS = ("in range", "shift 1", "shift 2")
MODELS: dict[str, Callable[[System], WindowModel]] = {
    "mlp": partial(Autoencoder, variational=False, supervision=None),
    "mlp-sd": partial(Autoencoder, variational=False, supervision="plain"),
    "vae": partial(Autoencoder, variational=True, supervision=None),
    "vae-sd": partial(Autoencoder, variational=True, supervision="plain"),
    "vae-ssd": partial(Autoencoder, variational=True, supervision="scaled"),
    "lstm": Lstm,
}
PAIRS = (("vae-sd", "vae"), ("vae-ssd", "vae"), ("mlp-sd", "mlp"))  # supervised, and not


@cache
def _training_series(system: str) -> tuple[np.ndarray, np.ndarray]:
    return SYSTEMS[system].simulate(stream(TRAINING_STREAM), TRAINING_SERIES)


def _windows(rng: np.random.Generator, series: np.ndarray, chosen: np.ndarray, length: int) -> np.ndarray:
    starts = rng.integers(series.shape[1] - length + 1, size=len(chosen))
    return series[chosen[:, None], starts[:, None] + np.arange(length)]


def _noisy(rng: np.random.Generator, windows: np.ndarray) -> Tensor:
    return torch.from_numpy(windows + NOISE * rng.standard_normal(windows.shape, np.float32))


@lru_cache(len(SYSTEMS) * (len(SETS) + 1))
def _test_windows(system: str, shell: str, purpose: int, seed: int) -> tuple[Tensor, Tensor]:
    """Noisy starts, and the clean steps that follow."""
    rng = stream(purpose, seed)
    series, _ = SYSTEMS[system].simulate(rng, TEST_SERIES, shell)
    windows = _windows(rng, series, np.arange(TEST_SERIES).repeat(STARTS), SEEN + HORIZON)
    return _noisy(rng, windows[:, :SEEN]), torch.from_numpy(windows[:, SEEN:])


@torch.no_grad()
def _errors(model: WindowModel, seen: Tensor, truth: Tensor) -> Metrics:
    errors = (model.roll_out(seen.to(model.centre.device), HORIZON).cpu() - truth).abs().mean((0, 2))
    return {"mae": errors[-1].item(), "mean_mae": errors.mean().item()}


@dataclass
class WindowJob:
    system: str
    model: str
    recipe: Recipe = RECIPE
    progress: float = 0.0

    def build_model(self) -> WindowModel:
        return MODELS[self.model](SYSTEMS[self.system])

    def begin(self, step: int, steps: int) -> None:
        self.progress = step / steps

    def loss(self, model: WindowModel, rng: np.random.Generator) -> Tensor:
        series, parameters = _training_series(self.system)
        if not self.progress:
            for buffer, value in zip(
                (model.spread, model.centre), torch.std_mean(torch.from_numpy(series[:200]), (0, 1)), strict=True
            ):
                buffer.copy_(value)
        chosen = rng.integers(len(series), size=BATCH)
        windows = _noisy(rng, _windows(rng, series, chosen, SEEN + AHEAD)).to(model.centre.device)
        truth = torch.from_numpy(parameters[chosen]).to(windows)
        return model.loss(windows[:, :SEEN], windows[:, SEEN:], truth, self.progress)

    def validate(self, model: WindowModel) -> Metrics:
        seen, truth = _test_windows(self.system, "in range", VALIDATION_STREAM, 0)
        return _errors(model, seen[::STARTS], truth[::STARTS])


class Disentanglement(Experiment):
    name = "disentanglement"
    description = (
        f"A model sees {SEEN} steps with noise of sd {NOISE} and slides its window over its own output. The score is "
        f"the mean absolute error at step {HORIZON}, from {STARTS} starts in each of {TEST_SERIES} series per set. "
        "`seen` is the training range of the parameters, and `unseen` the mean of the two shifted sets. "
        "The paper plots its results and gives no numbers."
    )
    models = repeated = tuple(MODELS)
    needs_seeds, parts_key = True, "by_system"

    def jobs(self, model: str) -> dict[str, Job]:
        return {f"{system}-{model}": WindowJob(system, model) for system in SYSTEMS}

    def score(self, model: str, load: Load, seed: int) -> Scorecard:
        parts = {}
        for system in SYSTEMS:
            network = load(f"{system}-{model}")
            own, near, far = (_errors(network, *_test_windows(system, shell, TEST_STREAM, seed)) for shell in SETS)
            unseen = {name: (near[name] + far[name]) / 2 for name in own}
            parts[system] = {"seen": own, "unseen": unseen, "shift_1": near, "shift_2": far}
        return mean_of_parts(parts)

    def present(self, results: Results, load: Load, seed: int) -> Page:
        models, splits = list(results["seen"]), {"seen": SETS[0], "shift_1": SETS[1], "shift_2": SETS[2]}

        def runs(model: str, system: str, split: str) -> np.ndarray:
            """The stored error of each training seed."""
            cards = results["stored"][model]["seeds"].values()
            return np.array([card["parts"][system][split]["mae"] for card in cards])

        page = Page()
        for system, scores in results[self.parts_key].items():
            rows = [
                [model]
                + [f"{scores[split][model]['mae']:.3f}" for split in splits]
                + ["{:.3f} ± {:.3f}".format(*interval(runs(model, system, split))) for split in splits]
                for model in models
            ]
            header = ["Model", *SETS, *(f"{name}, 3 seeds" for name in SETS)]
            page.tables.append(Table(f"{system}: error at step {HORIZON}", header, rows, "Intervals are 95%."))
            seen, truth = (windows[0] for windows in _test_windows(system, "shift 2", TEST_STREAM, seed))
            with torch.no_grad():
                paths = {model: load(f"{system}-{model}").roll_out(seen[None], HORIZON)[0, :, 0] for model in models}
            errors = {model: {label: runs(model, system, split) for split, label in splits.items()} for model in models}
            page.pictures.append(plots.ode_panels(system, seen[:, 0], truth[:, 0], paths, errors))
        results["supervision"] = {}
        for supervised, plain in (pair for pair in PAIRS if set(pair) <= set(models)):
            ratios = {s: np.log(runs(supervised, s, "unseen") / runs(plain, s, "unseen")) for s in SYSTEMS}
            ratios["all systems"] = np.mean(list(ratios.values()), axis=0)
            for system, values in ratios.items():
                mean, margin = interval(values)
                ratio, low, high = np.exp([mean, mean - margin, mean + margin]).tolist()
                results["supervision"].setdefault(supervised, {})[system] = {"ratio": ratio, "low": low, "high": high}
                evidence = f"its error is {ratio:.2f} times as large (95% interval {low:.2f} to {high:.2f})"
                page.claims.append(Claim(f"{supervised} beats {plain} out of range: {system}", high < 1, evidence))
        return page


def interval(values: np.ndarray) -> tuple[float, float]:
    """The mean, and the half-width of Student's 95% interval."""
    return float(values.mean()), float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
