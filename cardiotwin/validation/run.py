"""Runs one experiment: trains it if asked, scores every model, and writes the report."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

from cardiotwin.errors import InputError
from cardiotwin.files import atomic_file, check_output_folder
from cardiotwin.validation.disentanglement import Disentanglement
from cardiotwin.validation.experiment import TRAINING_SEEDS, Experiment, Load, Results, Scorecard
from cardiotwin.validation.flow import Flow
from cardiotwin.validation.gravity import Gravity
from cardiotwin.validation.mixed import MixedPhysics
from cardiotwin.validation.report import REPORT, as_html, as_text
from cardiotwin.validation.weights import SHIPPED, load_model, train_model

EXPERIMENTS = {experiment.name: experiment for experiment in (Gravity(), MixedPhysics(), Flow(), Disentanglement())}
MARKER, STORED = ".cardiotwin-validation", "stored.json"
STORED_TEST_SEED = 0


def validate(
    task: str,
    out: Path,
    seed: int = 0,
    retrain: bool = False,
    steps: int | None = None,
    models: Sequence[str] = (),
    weights: Path | None = None,
) -> Results:
    """Prints the tables, and returns what --json stores. Retraining resumes from the checkpoints under `out`."""
    experiment = EXPERIMENTS[task]
    if unknown := [model for model in models if model not in experiment.models]:
        raise InputError(f"--models: {task} has no {unknown[0]!r}. Choose from {', '.join(experiment.models)}.")
    models = [model for model in experiment.models if model in models or not models]
    check_output_folder(out, MARKER)
    if retrain:
        weights = out / "weights"
        _claim(out)
        for model in models:
            retrain_model(experiment, model, out, steps)
    folder = weights or SHIPPED / task
    load = _loader(experiment, folder)
    stored = {model: figures for model, figures in _read_stored(folder).items() if model in models}
    if experiment.needs_seeds and (lacking := [model for model in models if "seeds" not in stored.get(model, ())]):
        raise InputError(f"{folder / STORED}: has no figures of {lacking[0]}'s seeds. Make them with --train.")
    cards = {model: experiment.score(model, load, seed) for model in models}
    results = {"task": task, "seed": seed, **_by_split(cards, experiment.parts_key), "stored": stored}
    page = experiment.present(results, load, seed)
    results["claims"] = [asdict(claim) for claim in page.claims]
    _claim(out)
    with atomic_file(out / REPORT) as temporary:
        temporary.write_text(as_html(experiment, page, results, shipped=weights is None), "utf-8")
    print(as_text(page), f"\nReport: {out / REPORT}", sep="\n")
    return results


def retrain_model(experiment: Experiment, model: str, out: Path, steps: int | None = None) -> None:
    """Trains it from each of its seeds, and stores the figures that take too long to make on every run."""
    seeds = TRAINING_SEEDS if model in experiment.repeated else TRAINING_SEEDS[:1]
    folders = {seed: out / "training" / f"seed-{seed}" if seed else out / "weights" for seed in seeds}
    for seed, folder in folders.items():
        for name, job in experiment.jobs(model).items():
            recipe = replace(job.recipe, seed=seed, steps=steps or job.recipe.steps)
            train_model(job, recipe, out / "training" / f"seed-{seed}" / name, folder / f"{name}.safetensors")
    figures: dict[str, Any] = {}
    if len(seeds) > 1:
        cards = (experiment.score(model, _loader(experiment, folder), STORED_TEST_SEED) for folder in folders.values())
        figures["seeds"] = {seed: asdict(card) for seed, card in zip(seeds, cards, strict=True)}
    if tuned := experiment.fine_tune(model, _loader(experiment, folders[0]), STORED_TEST_SEED):
        figures["fine_tuned"] = asdict(tuned)
    if figures:
        command = f"cardiotwin validate {experiment.name} --train --models {model}" + f" --steps {steps}" * bool(steps)
        rounded = json.loads(json.dumps(figures), parse_float=lambda text: float(f"{float(text):.4g}"))
        stored = _read_stored(folders[0]) | {model: {"command": command} | rounded}
        lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in stored.items())
        with atomic_file(folders[0] / STORED) as temporary:
            temporary.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def _claim(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    (out / MARKER).touch()


def _loader(experiment: Experiment, folder: Path) -> Load:
    jobs = {name: job for model in experiment.models for name, job in experiment.jobs(model).items()}
    return cache(lambda name: load_model(jobs[name], folder / f"{name}.safetensors"))


def _read_stored(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / STORED).read_text("utf-8")))
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError) as error:
        raise InputError(f"{folder / STORED}: is damaged. Delete it, and make it again with --train.") from error


def _by_split(cards: dict[str, Scorecard], parts_key: str) -> Results:
    """{split: {model: metrics}}, and the same for each part under `parts_key`."""
    results: Results = {}
    for model, card in cards.items():
        for split, metrics in card.splits.items():
            results.setdefault(split, {})[model] = metrics
        for part, splits in card.parts.items():
            for split, metrics in splits.items():
                results.setdefault(parts_key, {}).setdefault(part, {}).setdefault(split, {})[model] = metrics
    return results
