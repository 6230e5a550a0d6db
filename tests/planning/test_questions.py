"""The next recording and the origin of a beat."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from cardiotwin import InputError
from cardiotwin.methods.personalize import refit
from cardiotwin.planning import locate_origin, suggest_recording
from cardiotwin.planning import origin as origin_module


@pytest.fixture(scope="module")
def unseen(twin):
    """A twin, and 15 points of a solver's beat that it was not given."""
    *given, beat = twin.recordings
    timed = np.flatnonzero(np.isfinite(beat.lat_ms))
    return refit(twin, given), beat.at(np.random.default_rng(0).choice(timed, 15, replace=False))


def test_a_site_already_recorded_is_worth_least(twin, sites_mm):
    suggestion = suggest_recording(twin, candidates_mm=[twin.study.sites_mm[0], *sites_mm[:5]])
    assert suggestion.candidate[-1] == 0 and suggestion.score[-1] < 0.3
    assert suggestion.score[0] == 1 and np.all(np.diff(suggestion.score) <= 0)


def test_after_beats_from_one_side_it_suggests_the_other(line_twin):
    points_mm = line_twin.mesh.points_mm
    across = (points_mm - points_mm.mean(axis=0)) @ line_twin.study.view_axes[0]
    for sign in (1, -1):
        study = replace(line_twin.study, sites_mm=points_mm[np.argsort(sign * across)[[0, 500, 1500]]], recordings=())
        suggestion = suggest_recording(replace(line_twin, study=study), count=40)
        assert sign * across[suggestion.places.node[0]] > 5 and "no intervals" in suggestion.notes[0]
        assert np.nanargmax(suggestion.map()) == suggestion.places.node[0]


def test_an_origin_is_found_on_any_clock_despite_gross_errors(unseen):
    twin, beat = unseen
    lat_ms = beat.lat_ms - 300
    lat_ms[[2, 9]] += 90, -120
    lat_ms[5] = np.nan
    origin = locate_origin(twin, beat.points_mm, lat_ms)
    assert np.linalg.norm(origin.point_mm - beat.site_mm) < 8 and origin.radius_mm < 15
    assert np.flatnonzero(origin.outlier).tolist() == [2, 9] and np.isnan(origin.residual_ms[5])
    assert origin.onset_ms == pytest.approx(-300, abs=15) and not origin.notes
    inside = cdist([origin.point_mm], origin.places.points_mm)[0] <= origin.radius_mm + 1e-6
    assert origin.probability.sum() == pytest.approx(1) and 0.9 <= origin.probability[inside].sum() < 0.97
    assert np.linalg.norm(twin.mesh.points_mm[np.nanargmax(origin.map())] - origin.point_mm) < 8


def test_the_search_finds_what_trying_every_place_does(line_twin, unseen, monkeypatch):
    beat = unseen[1]
    searched = locate_origin(line_twin, beat.points_mm, beat.lat_ms)
    monkeypatch.setattr(origin_module, "TRIED_PER_ROUND", (origin_module.PLACE_COUNT,))
    complete = locate_origin(line_twin, beat.points_mm, beat.lat_ms)
    assert np.linalg.norm(searched.point_mm - complete.point_mm) < 3
    assert searched.radius_mm == pytest.approx(complete.radius_mm, rel=0.15)


def test_a_slower_beat_keeps_its_origin(line_twin, unseen, sites_mm):
    points_mm = unseen[1].points_mm
    lat_ms = 1.2 * line_twin.forecaster.slowness_ms_mm * cdist(sites_mm[:1], points_mm)[0]
    origin = locate_origin(line_twin, points_mm, lat_ms)
    assert np.linalg.norm(origin.point_mm - sites_mm[0]) < 4 and np.median(abs(origin.residual_ms)) < 2.5


def test_times_of_no_focus_are_called_so(line_twin, twin):
    beat = twin.recordings[0]
    origin = locate_origin(line_twin, beat.points_mm[:30], np.random.default_rng(0).permutation(beat.lat_ms)[:30])
    assert "No single focus" in origin.notes[0]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (lambda ms: ms[:-1], "one for each"),
        (lambda ms: np.r_[ms[:4], [np.nan] * 11], "at least 5"),
        (lambda ms: ms / 1000, "in ms"),
        (lambda ms: ms * 1000, "in ms"),
    ],
)
def test_unusable_times_are_refused(line_twin, unseen, times, message):
    with pytest.raises(InputError, match=message):
        locate_origin(line_twin, unseen[1].points_mm, times(unseen[1].lat_ms))
