"""What earlier releases stored. Every later one must open it and give the same results; never regenerate it."""

from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

import cardiotwin
from cardiotwin.cohort.store import load_patient, open_cohort

FOLDER = Path(__file__).with_name("format-1")


@pytest.mark.parametrize("version", [1, 2])
def test_a_twin_opens_and_forecasts_as_it_did(version):
    folder = FOLDER.with_name(f"format-{version}")
    twin = cardiotwin.load_twin(folder / "twin")
    beats = twin.forecast(cardiotwin.read_sites(folder / "sites.csv", twin.mesh), frame_ms=50)
    with np.load(folder / "beats.npz") as stored:
        for name in ("lat_ms", "lat_low_ms", "lat_high_ms", "potential_mv"):
            np.testing.assert_allclose(getattr(beats, name), stored[name], atol=0.1)


def test_a_twin_of_format_1_keeps_its_held_out_times_when_stored_again(tmp_path):
    cardiotwin.save_twin(cardiotwin.load_twin(FOLDER / "twin"), tmp_path / "twin")
    study = cardiotwin.load_twin(tmp_path / "twin").study
    with np.load(FOLDER / "twin/study.npz") as stored:
        for name in stored:
            np.testing.assert_array_equal(getattr(study, name), stored[name])


def test_a_twin_of_format_2_keeps_its_whole_study_when_stored_again(tmp_path):
    folder = FOLDER.with_name("format-2") / "twin"
    cardiotwin.save_twin(cardiotwin.load_twin(folder), tmp_path / "twin")
    with np.load(folder / "study.npz") as stored, np.load(tmp_path / "twin/study.npz") as again:
        assert {"imaging_scar", "intrinsic.0.sites_mm", "recordings.2.other_sites_mm"} <= {*stored}
        for name in stored:
            np.testing.assert_array_equal(again[name], stored[name])


def test_a_model_of_format_1_personalises_as_it_did(patient):
    twin = cardiotwin.personalize(patient, model=FOLDER / "model.safetensors")
    assert twin.summary.held_out_lat_mae_ms == pytest.approx(3.051, abs=0.02)


def test_a_cohort_of_format_1_opens_whole():
    (path,) = open_cohort(FOLDER / "cohort").validation
    patient = load_patient(path)
    with np.load(path) as stored:
        for name in stored:
            np.testing.assert_array_equal(attrgetter(name)(patient), stored[name])
