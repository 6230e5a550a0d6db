"""Times from electrograms, and pacing sites from maps."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from cardiotwin.errors import InputError
from cardiotwin.files import read_patient
from cardiotwin.files.recordings.electrograms import activation_ms, recovery_ms
from cardiotwin.files.recordings.focus import estimate_site

UNMARKED = (np.nan, np.nan)


@pytest.fixture
def lat_ms():
    return np.random.default_rng(0).uniform(90, 170, 100)


@pytest.mark.parametrize("rate_hz", [500, 1000, 4000])
def test_the_first_beat_is_timed_despite_noise_a_stimulus_artefact_and_a_second_beat(writers, lat_ms, rate_hz):
    time_ms = np.arange(0, 1200, 1000 / rate_hz)
    signals = writers.electrograms(time_ms, lat_ms) + 1.2 * writers.electrograms(time_ms, lat_ms + 550)
    signals += np.random.default_rng(1).normal(0, 0.15, signals.shape)
    signals[(time_ms >= 70) & (time_ms < 72)] += 150
    found_ms = activation_ms(time_ms, signals, UNMARKED)
    assert_allclose(found_ms, lat_ms, atol=0.6)
    assert np.median(abs(recovery_ms(time_ms, signals, found_ms) - lat_ms - 230)) < 4


def test_bad_leads_get_no_time(writers, lat_ms):
    time_ms, rng = np.arange(500.0), np.random.default_rng(1)
    signals = writers.electrograms(time_ms, lat_ms) + rng.normal(0, 0.05, (500, 100))
    signals[:, 0] = 0
    signals[:, 1] = rng.normal(0, 10, 500)
    signals[:, 2] += 40 * np.sin(2 * np.pi * 50 * time_ms / 1000)
    signals[:, 3] = (20 * signals[:, 3]).clip(-30, 30)
    signals[200, 4] = np.nan
    signals[:, 5] *= 0.005
    assert_array_equal(np.flatnonzero(np.isnan(activation_ms(time_ms, signals, UNMARKED))), range(6))


@pytest.mark.parametrize("end_ms", [200, 280, 350])
def test_no_recovery_is_taken_from_part_of_a_t_wave(writers, lat_ms, end_ms):
    time_ms = np.arange(float(end_ms))
    assert np.isnan(recovery_ms(time_ms, writers.electrograms(time_ms, lat_ms), lat_ms)).all()


def test_the_kind_of_signal_is_told_from_its_values(copy_of, writers, beat):
    folder, time_ms = copy_of("electrograms-v5"), np.arange(1.0, 501)
    potentials, electrograms = writers.potentials(time_ms, beat.lat_ms), writers.electrograms(time_ms, beat.lat_ms)

    def times_ms(signals):
        savemat(folder / "recordings/map.mat", {"ts": {"potvals": signals.T}})
        return read_patient(folder).recordings[0].lat_ms

    assert_allclose(times_ms(potentials), beat.lat_ms, atol=0.01)
    assert_allclose(times_ms(5 * electrograms), beat.lat_ms, atol=0.3)  # as deep as a resting potential
    for wrong in potentials / 1000, (potentials + 80) / 100:
        with pytest.raises(InputError, match="like action potentials"):
            times_ms(wrong)
    with pytest.raises(InputError, match=r"339 channels.*338 leads"):
        times_ms(electrograms[:, [0, *range(338)]])


def spreading_from(mesh, *nodes):
    return np.min([np.linalg.norm(mesh.points_mm - mesh.points_mm[node], axis=1) for node in nodes], axis=0) / 0.6


@pytest.mark.parametrize("node", [0, 24, 150, 337])
def test_a_site_is_found_between_electrodes_despite_wrong_annotations(mesh, node):
    rng = np.random.default_rng(node)
    lat_ms = spreading_from(mesh, node) + rng.normal(0, 1.5, 338) - 80
    lat_ms[node], lat_ms[lat_ms.argsort()[[150, 250]]] = np.nan, -120
    assert_array_equal(estimate_site(Path("a"), mesh.points_mm, lat_ms, mesh), mesh.points_mm[node])


def test_maps_without_one_focus_are_refused(mesh):
    x, y, _ = (mesh.points_mm - 25).T
    maps = {
        "one focus": spreading_from(mesh, 0, 337),
        "too fast": spreading_from(mesh, 0) / 6,
        "re-entry|do not grow": 40 * np.arctan2(y, x + 0.1),
        "do not grow": np.random.default_rng(0).uniform(0, 100, 338),
        "fewer than 20": np.where(np.arange(338) < 15, spreading_from(mesh, 0), np.nan),
    }
    for cause, lat_ms in maps.items():
        with pytest.raises(InputError, match=rf"({cause}).*pacing\.csv"):
            estimate_site(Path("a"), mesh.points_mm, lat_ms, mesh)


def test_a_site_is_estimated_only_where_there_is_no_pacing_table(copy_of, beat):
    folder = copy_of("csv")
    (folder / "pacing.csv").rename(folder / "pacing (1).csv")
    with pytest.raises(InputError, match="looks like the pacing table"):
        read_patient(folder)
    (folder / "pacing (1).csv").unlink()
    patient = read_patient(folder)
    assert_array_equal(patient.recordings[0].site_mm, beat.site_mm)
    assert "map: estimated its pacing site from its map, at (-5, -5, -5)." in patient.notes
