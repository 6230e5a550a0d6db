import json
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest

import cardiotwin
from cardiotwin.methods.bayesian_search import Journal, minimise
from cardiotwin.methods.registry import Options, prepare_method
from cardiotwin.preparation import heart_of


@pytest.fixture(scope="module")
def patient(example):
    return cardiotwin.read_patient(example / "patient")


@pytest.fixture(scope="module")
def search(patient):
    return prepare_method("pvh", heart_of(patient), Options(evaluations=1))


def test_the_search_finds_a_minimum_and_an_interrupted_one_ends_the_same(tmp_path):
    calls = []

    def loss(point):
        calls.append(point)
        return float(np.sum((point - [0.6, -0.5]) ** 2))

    def interrupt():
        if len(calls) == 9:
            raise KeyboardInterrupt

    whole = minimise(loss, 2, 14, Journal(None), "bowl", None)
    assert np.linalg.norm(whole - [0.6, -0.5]) < 0.1 < min(np.linalg.norm(p - [0.6, -0.5]) for p in calls[:6])
    calls.clear()
    with pytest.raises(KeyboardInterrupt):
        minimise(loss, 2, 14, Journal(tmp_path / "journal"), "bowl", interrupt)
    np.testing.assert_allclose(minimise(loss, 2, 14, Journal(tmp_path / "journal"), "bowl", None), whole, atol=1e-6)
    assert len(calls) == 14
    minimise(loss, 2, 2, Journal(tmp_path / "journal"), "another problem", None)
    assert len(calls) == 16


def test_a_file_that_is_no_journal_is_kept(tmp_path):
    (tmp_path / "notes.json").write_text('{"mine": 1}')
    with pytest.raises(cardiotwin.InputError, match="not the journal"):
        Journal(tmp_path / "notes.json")


def test_the_scar_prior_places_the_tagged_scar(search, patient):
    recording = patient.recordings[0]
    found = search.fit([recording]).probe(recording.points_mm).silent
    tagged = recording.silent == 1
    assert 2 * np.sum(found & tagged) / (found.sum() + tagged.sum()) > 0.7


def test_speed_and_time_zero_are_recovered_from_the_solvers_own_beats(search, patient):
    recording = patient.recordings[0]
    truth = replace(search.fit([recording]), stretch=0.7, latency_ms=9.0)
    probe = truth.probe(recording.points_mm)
    lat_ms = np.where(np.isfinite(recording.lat_ms), probe.pace(recording.site_mm[None]).lat_ms[:, 0], np.nan)
    timed = search.fit([replace(recording, lat_ms=lat_ms)])
    assert (timed.stretch, timed.latency_ms) == pytest.approx((0.7, 9.0), rel=0.01)
    untimed = search.fit([replace(recording, lat_ms=lat_ms - 500, timed_from_stimulus=False)])
    assert (untimed.stretch, untimed.latency_ms) == pytest.approx((0.7, 0), abs=0.01)


def test_the_command_resumes_after_a_kill_and_its_twin_forecasts_with_the_solver(run_command, patient, tmp_path):
    cardiotwin.files.write_patient(tmp_path / "patient", patient.mesh, patient.recordings[:2])
    arguments = ["personalize", "--patient", tmp_path / "patient", "--out", tmp_path / "twin"]
    arguments += ["--method", "pvh", "--evaluations", "7"]
    journal = tmp_path / ".twin.pvh.json"
    code = "import sys, cardiotwin.cli; sys.exit(cardiotwin.cli.main())"
    with subprocess.Popen([sys.executable, "-c", code, *arguments]) as first:
        while not journal.exists() and first.poll() is None:
            time.sleep(0.02)
        first.send_signal(signal.SIGKILL)
    kept = sum(map(len, json.loads(journal.read_text())["evaluations"].values()))
    assert kept and not (tmp_path / "twin").exists()
    run_command(*arguments)
    assert not journal.exists()

    twin = cardiotwin.load_twin(tmp_path / "twin")
    assert 0 < twin.summary.solver_calls <= 2 * (7 + 1) and twin.summary.held_out_lat_mae_ms < 30
    beat = twin.forecast(patient.recordings[3].site_mm[None], frame_ms=2)
    assert beat.lat_low_ms is None and (beat.potential_mv[0, -1] < -75).all()
    crossing_ms = beat.time_ms[(beat.potential_mv[0] > -30).argmax(axis=0)]
    assert np.nanmedian(abs(crossing_ms - 1 - beat.lat_ms[0])) < 2
