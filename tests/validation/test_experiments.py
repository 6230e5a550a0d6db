"""Real training, the shipped weights, and the command."""

import json
import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file

from cardiotwin.cli import main
from cardiotwin.errors import InputError
from cardiotwin.meta.trainer import train
from cardiotwin.validation.catalogue import GRAVITY_MODELS
from cardiotwin.validation.episodic import EpisodicJob, score
from cardiotwin.validation.gravity import BY_SIZE, Gravity
from cardiotwin.validation.run import EXPERIMENTS, STORED
from cardiotwin.validation.weights import SHIPPED, load_model, recipe, train_model


def validate(folder, *arguments):
    assert main(["validate", *map(str, arguments), "--out", str(folder / "out"), "--json", str(folder / "r.json")]) == 0
    results = json.loads((folder / "r.json").read_text())
    values = [value for split in ("seen", "unseen") for model in results[split].values() for value in model.values()]
    assert values and all(map(math.isfinite, values))
    assert "data:image/png;base64" in (folder / "out" / "report.html").read_text("utf-8")
    return results


def test_after_a_short_training_the_right_supports_beat_the_wrong_ones(tmp_path):
    experiment = Gravity()
    experiment.tasks, experiment.support_sets = (Gravity.tasks[0], Gravity.tasks[8]), 10  # opposite gravities
    job = replace(experiment.jobs("meta-gru-res")["meta-gru-res"], batch=48)
    torch.manual_seed(0)
    model = job.build_model()
    train(job, model, recipe(500, 1e-2), tmp_path, workers=1)
    right, wrong = (score(model.eval(), experiment.episodes(1, wrong=w), job.scorer) for w in (False, True))
    assert right["mse"].mean() < 0.9 * wrong["mse"].mean()
    assert right["dist"].mean() < 0.9 * wrong["dist"].mean()


@pytest.mark.parametrize("experiment", EXPERIMENTS.values(), ids=EXPERIMENTS)
def test_every_model_ships_with_the_weights_of_its_recipe(experiment):
    jobs = {name: job for model in experiment.models for name, job in experiment.jobs(model).items()}
    assert {path.stem for path in (SHIPPED / experiment.name).glob("*.safetensors")} == set(jobs)
    for name, job in jobs.items():
        path = SHIPPED / experiment.name / f"{name}.safetensors"
        assert all(weight.isfinite().all() for weight in load_model(job, path).parameters())
        with safe_open(path, "pt") as file:
            assert json.loads(file.metadata()["recipe"]) == vars(job.recipe)
    assert sum(path.stat().st_size for path in SHIPPED.parent.rglob("*.safetensors")) < 25e6


def test_gravity_16_by_the_installed_command(run_command, tmp_path):
    models = ["ours", *BY_SIZE.values(), "gru-res"]
    done = run_command("validate", "gravity-16", "--seed", 5, "--json", "r.json", "--models", *models, cwd=tmp_path)
    results = json.loads((tmp_path / "r.json").read_text())
    seen, unseen = ({model: results[split][model]["dist"] for model in models} for split in ("seen", "unseen"))
    assert unseen["ours"] < unseen["meta-gru-res"] < 2.96 < unseen["gru-res"]
    assert unseen["meta-gru-res"] == pytest.approx(seen["meta-gru-res"], rel=0.15)
    assert unseen["meta-gru-res-k1"] > unseen["meta-gru-res-k5"] > unseen["meta-gru-res"]
    assert results["unseen_wrong_supports"]["meta-gru-res"]["dist"] > 2.5 * unseen["meta-gru-res"]
    assert f"{unseen['meta-gru-res']:.2f} [2.96]" in done.stdout
    assert "[2.96]" in (tmp_path / "cardiotwin-validation/gravity-16/report.html").read_text("utf-8")


def test_mixed_physics(tmp_path):
    results = validate(tmp_path, "mixed-physics", "--seed", 5, "--models", "meta-gru-res")
    dists = [family["unseen"]["meta-gru-res"]["dist"] for family in results["by_family"].values()]
    assert len(dists) == 3 and results["unseen"]["meta-gru-res"]["dist"] == pytest.approx(np.mean(dists))
    assert results["unseen"]["meta-gru-res"]["dist"] < 2.10
    assert results["clusters"]["meta-gru-res"]["neighbour_accuracy"] > 0.95
    assert results["generation"]["meta-gru-res"]["same_supports_px"] > 0


def test_turbulent_flow(tmp_path):
    results = validate(tmp_path, "turbulent-flow", "--seed", 5, "--models", "ours", "ours-global", "last-frame")
    for split in ("seen", "unseen"):
        ours, plain, repeated = (metrics["rmse"] for metrics in results[split].values())
        assert ours < min(plain, repeated / 2)


def test_disentanglement(tmp_path):
    results = validate(tmp_path, "disentanglement", "--models", "vae", "vae-sd")
    stored = results["stored"]["vae"]["seeds"]
    assert len(stored) == 3
    fresh = results["by_system"]["pendulum"]["unseen"]["vae"]["mae"]
    assert fresh == pytest.approx(stored["0"]["parts"]["pendulum"]["unseen"]["mae"], rel=0.01)
    ratio = results["supervision"]["vae-sd"]["all systems"]
    assert ratio["low"] < ratio["ratio"] < ratio["high"]


def test_training_resumes_and_its_weights_can_be_scored_again(tmp_path, monkeypatch):
    monkeypatch.setattr(Gravity, "support_sets", 1)
    monkeypatch.setattr("cardiotwin.validation.images.FINE_TUNING_STEPS", 2)
    name = "gru-res-single"
    brief = replace(GRAVITY_MODELS[name].recipe, checkpoint_every=2)
    monkeypatch.setitem(GRAVITY_MODELS, name, replace(GRAVITY_MODELS[name], recipe=brief))
    training = "gravity-16", "--models", name, "--train", "--steps", 4
    unbroken = validate(tmp_path / "a", *training)

    def interrupt(job, step, steps, begin=EpisodicJob.begin):
        if step == 3:
            raise KeyboardInterrupt
        begin(job, step, steps)

    with monkeypatch.context() as patch:
        patch.setattr(EpisodicJob, "begin", interrupt)
        assert main(["validate", *map(str, training), "--out", str(tmp_path / "b/out")]) == 130
    assert (tmp_path / "b/out/training/seed-0" / name / "checkpoint.safetensors").exists()
    assert not (tmp_path / "b/out/weights").exists()
    validate(tmp_path / "b", *training)
    first, second = (load_file(tmp_path / run / f"out/weights/{name}.safetensors") for run in "ab")
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    assert "--steps 4" in unbroken["stored"][name]["command"]
    assert validate(tmp_path / "c", "gravity-16", "--models", name, "--weights", tmp_path / "a/out/weights") == unbroken


def test_a_write_that_fails_is_reported_and_training_goes_on_afterwards(tmp_path):
    resource = pytest.importorskip("resource")
    limits, job = resource.getrlimit(resource.RLIMIT_FSIZE), Gravity().jobs("gru-res-single")["gru-res-single"]
    training = partial(train_model, job, recipe(1, 1e-3), tmp_path, tmp_path / "weights.safetensors")
    job.training(), job.validate(job.build_model())  # compiling writes files too
    for name in ("checkpoint", "weights"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
        try:
            with pytest.raises(InputError, match=f"{name}.safetensors: cannot be written"):
                training()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        training()
    assert load_model(job, tmp_path / "weights.safetensors")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gravity-16 --models meta-gru", "Choose from ours, meta-gru-res"),
        ("gravity-16 --steps 5", "Add --train"),
        ("gravity-16 --seed 99999999999", "too large"),
        ("gravity-16 --out mine", "not an earlier output"),
        ("gravity-16 --json mine/report.html", "would be replaced"),
        ("gravity-16 --weights mine", "ours.safetensors: is missing"),
        ("gravity-16 --weights broken", f"{STORED}: is damaged"),
        ("disentanglement --weights mine", f"{STORED}: has no figures of mlp's seeds"),
        ("cardiac --models ours", "Leave out --models"),
    ],
)
def test_bad_calls_are_refused_and_change_nothing(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    files = {tmp_path / "mine/report.html": "my own", tmp_path / "broken" / STORED: "{"}
    for path, text in files.items():
        path.parent.mkdir()
        path.write_text(text)
    assert main(["validate", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_text() for path in tmp_path.rglob("*") if path.is_file()} == files
