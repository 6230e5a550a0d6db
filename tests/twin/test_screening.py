from dataclasses import replace

import numpy as np
import pytest

import cardiotwin


def wrong_site(recording, patient):
    gap_mm = np.linalg.norm(patient.mesh.points_mm - recording.site_mm, axis=1)
    return replace(recording, site_mm=patient.mesh.points_mm[abs(gap_mm - 40).argmin()])


FAULTS = {
    "seconds": (lambda recording, _: replace(recording, lat_ms=recording.lat_ms / 1000), "in ms"),
    "wrong site": (wrong_site, "pacing site"),
    "wrong stimulus time": (lambda recording, _: replace(recording, lat_ms=recording.lat_ms + 100), "stimulus_ms"),
    "another heart's times": (lambda recording, _: replace(recording, lat_ms=recording.lat_ms * 0.5), "this patient's"),
}


@pytest.fixture(scope="module")
def without_first(patient, sites_mm):
    twin = cardiotwin.personalize(replace(patient, recordings=patient.recordings[1:]))
    return twin.forecast(sites_mm, lat_only=True).lat_ms


@pytest.mark.parametrize("fault", FAULTS)
def test_a_contradicting_recording_is_named_and_left_out(patient, sites_mm, without_first, fault):
    spoil, remedy = FAULTS[fault]
    first, *others = patient.recordings
    twin = cardiotwin.personalize(replace(patient, recordings=(spoil(first, patient), *others)))
    (warning,) = twin.summary.warnings
    assert "'beat1'" in warning and remedy in warning
    assert [entry["used"] for entry in twin.summary.recordings] == [False, True, True, True, True]
    np.testing.assert_array_equal(twin.forecast(sites_mm, lat_only=True).lat_ms, without_first)


def test_two_recordings_that_disagree_are_named(patient):
    first, second = patient.recordings[:2]
    twin = cardiotwin.personalize(replace(patient, recordings=(replace(first, lat_ms=first.lat_ms * 0.5), second)))
    assert "beat1" in twin.summary.warnings[0]
    assert twin.summary.interval_widening > 2


def test_a_study_all_in_seconds_is_refused(patient):
    in_seconds = tuple(replace(recording, lat_ms=recording.lat_ms / 1000) for recording in patient.recordings)
    with pytest.raises(cardiotwin.InputError, match=r"beat1.*Give them in ms"):
        cardiotwin.personalize(replace(patient, recordings=in_seconds))


def test_a_repeated_site_is_held_out_with_its_repeat(twin, patient):
    repeats = tuple(replace(recording, name=f"{recording.name} again") for recording in patient.recordings[:1])
    summary = cardiotwin.personalize(replace(patient, recordings=patient.recordings + repeats)).summary
    first, *_, repeat = (entry["held_out_lat_mae_ms"] for entry in summary.recordings)
    assert first == repeat == twin.summary.recordings[0]["held_out_lat_mae_ms"]
