import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import cardiotwin
from cardiotwin.cli import main
from cardiotwin.comparison.cases import folder_cases
from cardiotwin.comparison.runner import Source, run_comparison
from cardiotwin.comparison.scores import movie_scores, run_case
from cardiotwin.comparison.statistics import difference
from cardiotwin.methods.registry import Options


def test_a_study_with_a_bad_patient_is_compared_and_resumed(run_command, example, tmp_path):
    name = "=1+1 <b>é"
    for patient in (name, "second", "broken"):
        shutil.copytree(example / "patient", tmp_path / "study" / patient)
    (tmp_path / "study/broken/heart.vtu").write_text("")
    (tmp_path / "study/second/recordings/beat5.csv").unlink()
    pacing = tmp_path / "study/second/pacing.csv"
    pacing.write_text("".join(pacing.read_text().splitlines(keepends=True)[:-1]))
    arguments = "compare", tmp_path / "study", "--out", tmp_path / "out", "--supports", "1,3", 9, "--splits", 2

    done = run_command(*arguments, "--methods", "meta,distance", "--workers", 1)
    assert "broken failed" in done.stderr and "heart.vtu" in done.stderr and "not 9" in done.stderr
    table = pd.read_csv(tmp_path / "out/scores.csv")
    scored = table[table["error"].isna()]
    assert len(scored) == 2 * 2 * 2 * 2 and list(table.loc[table["error"].notna(), "patient"]) == ["broken"]
    assert set(scored["patient"]) == {"'" + name, "second"} and set(scored["scored_against"]) == {"held-out"}
    error_ms = scored.groupby(["method", "supports"])["lat_mae_ms"].mean()
    assert error_ms["meta", 3] < min(error_ms["meta", 1], 0.5 * error_ms["distance", 3])
    assert scored.groupby("method")["coverage"].count().to_dict() == {"distance": 0, "meta": 8}
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "&lt;b&gt;é" in page and name not in page and "broken failed" in page and "±" in page
    assert page.count("<img") == 1 + 2 * 3 * 2 and not re.search(r'(src|href)="(?!data:)', page)

    again = run_command(*arguments, "--methods", "meta", "distance", "--workers", 1)
    assert "16 fit(s) came from an earlier run" in again.stdout
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out/scores.csv"), table)


def test_the_batch_script_compares_a_cohort_on_dask(root, small_cohort, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster:
        command = [sys.executable, root / "apps/compare_pvh_meta.py", small_cohort, "--out", tmp_path / "out"]
        command += ["--supports", "2", "--evaluations", "2", "--scheduler", cluster.scheduler_address]
        subprocess.run(command, check=True)
    table = pd.read_csv(tmp_path / "out/scores.csv", index_col="method")
    assert table["solver_calls"].to_dict() == {"meta": 0, "pvh": 2 * (2 + 1)}
    assert set(table["scored_against"]) == {"truth"} and (table["lat_cc"] > 0.8).all()


def test_no_query_shares_its_site_with_a_support(example):
    cases, _ = folder_cases(example / "patient", largest_size=3, splits=3, seed=0)
    assert len({frozenset(query.name for query in case.queries) for case in cases}) == 3
    for case in cases:
        assert len(case.supports) == 3 and len({r.name for r in case.supports + case.queries}) == 5


def test_a_truth_file_is_scored_in_place_of_held_out_recordings(example, tmp_path):
    patient = shutil.copytree(example / "patient", tmp_path / "patient")
    shutil.copy(example / "sites.csv", patient)
    twin = cardiotwin.personalize(patient, "distance")
    beats = twin.forecast(cardiotwin.read_sites(patient / "sites.csv", twin.mesh), frame_ms=20)
    nodes = np.arange(0, len(twin.mesh.points_mm), 20)
    truth = {"nodes": nodes, "scar": twin.tissue["scar_probability"][nodes] > 0.5, "time_ms": beats.time_ms}
    potential_mv = beats.potential_mv[..., nodes] + 10
    np.savez(patient / "truth.npz", lat_ms=beats.lat_ms[:, nodes] + 3, potential_mv=potential_mv, **truth)
    (case,), _ = folder_cases(patient, 5, 3, 0)
    scores = run_case(case, "distance", 5, Options()).scores
    assert (scores.lat_mae_ms, scores.mse, scores.scar_dice) == pytest.approx((3, 0.01, 1), rel=0.01)

    np.savez(patient / "truth.npz", lat_ms=beats.lat_ms[1:, nodes], **truth)
    with pytest.raises(cardiotwin.InputError, match=r"truth\.npz: does not fit"):
        folder_cases(patient, 5, 3, 0)


class Fatal(float):
    """Ends the worker that receives it."""

    def __reduce__(self):
        return os._exit, (1,)


def test_a_worker_that_dies_costs_only_its_fits(example, tmp_path, monkeypatch):
    monkeypatch.setattr("cardiotwin.comparison.runner.BACKLOG", 0)
    cases = folder_cases(example / "patient", 1, 1, 0)
    methods = {"population": Options(evaluations=Fatal(1)), "distance": Options()}
    table = run_comparison([Source("one", lambda: cases)], methods, [1], tmp_path, workers=1).table
    assert table.set_index("method")["error"].isna().to_dict() == {"distance": True, "population": False}


def test_bad_calls_exit_2_and_touch_nothing(example, tmp_path, capsys):
    (tmp_path / "mine.txt").write_text("mine")
    assert main(["compare", str(example / "patient"), "--out", str(tmp_path)]) == 2
    assert main(["compare", str(tmp_path / "absent"), "--out", str(tmp_path / "out")]) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
    assert "not an earlier output" in capsys.readouterr().err


@given(st.integers(0, 2**31), st.integers(2, 12))
def test_paired_intervals_are_students(seed, count):
    values = np.random.default_rng(seed).normal(size=(2, count + 1))
    index = pd.MultiIndex.from_product([["a", "b"], range(count + 1)], names=["method", "patient"])
    scores = pd.DataFrame({"mse": values.ravel()}, index).drop(("a", count))  # one patient failed for one method
    found, (low, high) = difference(scores, "mse", "b", "a"), stats.ttest_rel(*values[::-1, :-1]).confidence_interval()
    assert (found.mean - found.margin, found.mean + found.margin, found.count) == pytest.approx((low, high, count))


def test_spatial_and_temporal_correlation_differ_as_they_should():
    rng = np.random.default_rng(0)
    truth = rng.random((30, 40))
    _, spatial, temporal = movie_scores(truth + rng.normal(size=(30, 1)), truth)  # each frame is shifted as a whole
    assert spatial == pytest.approx(1) and temporal < 0.6
