import json
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file

from cardiotwin.cohort.store import make_cohort, open_cohort
from cardiotwin.meta import trainer
from cardiotwin.network.model import MetaModel
from cardiotwin.network.weights import load_model


def assert_same_patients(folder, reference):
    files = sorted(reference.glob("*/*.npz"))
    assert len(files) == len([*folder.glob("*/*.npz")]) == 4
    for path in files:
        with np.load(path) as expected, np.load(folder / path.relative_to(reference)) as found:
            for name in expected:
                np.testing.assert_array_equal(found[name], expected[name], err_msg=name)


def test_each_patient_has_its_own_heart_and_a_wave_that_spreads_from_its_site(small_cohort, virtual_patients):
    cohort = open_cohort(small_cohort)
    assert (len(cohort.training), len(cohort.validation)) == (3, 1)
    assert len({round(patient.wall.volume_ml, 1) for patient in virtual_patients}) == 4
    for patient in virtual_patients:
        assert np.isnan(patient.lat_ms[:, patient.scar]).sum() >= 0.4 * patient.lat_ms[:, patient.scar].size
        earliest_mm = patient.points_mm[np.nanargmin(patient.lat_ms, axis=1)]
        assert np.linalg.norm(earliest_mm - patient.sites_mm, axis=1).max() < 12


def test_a_cohort_resumes_and_is_the_same_again(run_command, small_cohort, tmp_path):
    copy = shutil.copytree(small_cohort, tmp_path / "cohort")
    (copy / "training/patient-00002.npz").unlink()
    untouched = (copy / "training/patient-00000.npz").stat().st_mtime_ns
    run_command("cohort", "--out", copy, "--patients", 4, "--seed", 77, "--workers", 1)
    assert_same_patients(copy, small_cohort)
    assert (copy / "training/patient-00000.npz").stat().st_mtime_ns == untouched
    assert "seed 77" in run_command("cohort", "--out", copy, "--seed", 78, status=2).stderr
    assert "not empty" in run_command("cohort", "--out", tmp_path, status=2).stderr


def test_a_dask_cluster_gives_the_same_cohort_though_a_worker_is_killed(small_cohort, tmp_path):
    distributed = pytest.importorskip("distributed")
    local = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**local) as cluster, ThreadPoolExecutor(1) as background:
        job = background.submit(make_cohort, tmp_path / "cohort", 4, 77, scheduler=cluster.scheduler_address)
        while not (busy := [worker for worker in [*cluster.scheduler.workers.values()] if worker.processing]):
            assert not job.done()
            time.sleep(0.05)
        time.sleep(0.5)
        os.kill(busy[0].pid, signal.SIGKILL)
        assert not job.done()
        job.result(timeout=300)
    assert_same_patients(tmp_path / "cohort", small_cohort)


def test_a_trained_model_records_its_command_and_personalises(run_command, small_cohort, example, tmp_path):
    done = run_command("train", "--cohort", small_cohort, "--out", tmp_path / "run", "--steps", 2, "--seed", 5)
    assert "sock_lat_mae_ms" in done.stdout
    model = tmp_path / "run/model.safetensors"
    with safe_open(model, "pt") as file:
        assert "--steps 2 --seed 5" in file.metadata()["made_by"]
    run_command("personalize", "--patient", example / "patient", "--out", tmp_path / "twin", "--model", model)
    summary = json.loads((tmp_path / "twin/summary.json").read_text())
    assert (
        summary["model_version"]
        == load_model(model, MetaModel(), "meta").version
        != load_model(None, MetaModel(), "meta").version
    )
    assert "cohort.json" in run_command("train", "--cohort", tmp_path, "--out", tmp_path / "x", status=2).stderr


class Regression:
    """A task small enough to train to the end."""

    def __init__(self, episodes_before_failing=None):
        self.left = episodes_before_failing

    def build_model(self):
        torch.manual_seed(0)
        return torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.Linear(16, 1))

    def loss(self, model, rng):
        if self.left is not None:
            self.left -= 1
            if self.left < 0:
                raise KeyboardInterrupt
        inputs = torch.tensor(rng.normal(size=(8, 16))).float()
        return (model(inputs)[:, 0] - inputs[:, 0]).square().mean()

    def validate(self, model):
        return {"loss": Regression().loss(model, np.random.default_rng(0)).item()}


def test_training_learns_and_an_interrupted_run_ends_with_the_same_weights(tmp_path):
    recipe, models = trainer.Recipe(steps=150, learning_rate=0.02), [Regression().build_model() for _ in range(3)]
    for name in ("whole", "broken"):
        (tmp_path / name).mkdir()
    assert trainer.train(Regression(), models[0], recipe, tmp_path / "whole", workers=1)["loss"] < 0.01
    with pytest.raises(KeyboardInterrupt):
        trainer.train(Regression(4 * 70), models[1], recipe, tmp_path / "broken", workers=1)
    trainer.train(Regression(4 * 100), models[2], recipe, tmp_path / "broken", workers=1)
    torch.testing.assert_close(models[2].state_dict(), models[0].state_dict(), rtol=0, atol=0)


def test_training_on_clues_changes_their_encoder_and_nothing_else(run_command, small_cohort, root, tmp_path):
    base = root / "tests/twin/format-1/model.safetensors"
    options = "--clues", "--start-from", base, "--steps", 2, "--workers", 1
    run_command("train", "--cohort", small_cohort, "--out", tmp_path / "run", *options)
    before, after = load_file(base), load_file(tmp_path / "run/model.safetensors")
    assert all(torch.equal(after[name], weights) for name, weights in before.items())
    assert load_model(tmp_path / "run/model.safetensors", MetaModel(), "meta").network.clue_encoder.is_trained
    assert not load_model(base, MetaModel(), "meta").network.clue_encoder.is_trained
