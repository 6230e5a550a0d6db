"""Plans on a twin that has an intrinsic beat."""

from dataclasses import replace

import numpy as np
import pytest

from cardiotwin import InputError, Sites
from cardiotwin.planning import rank_sites, wording
from cardiotwin.planning.places import living_muscle_mm
from cardiotwin.planning.ranking import MUSCLE_POINTS
from cardiotwin.twin.beat import pace
from cardiotwin.twin.study import IntrinsicBeat


def with_onsets(twin, onsets_mm):
    beat = IntrinsicBeat("sinus", onsets_mm, np.array([0, 12.0]), 0.0, 0.0)
    return replace(twin, study=replace(twin.study, intrinsic=(beat,)))


@pytest.fixture(scope="module")
def beating(twin, sites_mm):
    return with_onsets(twin, sites_mm[:2])


def forecast_total_ms(twin, sites):
    probe = twin.forecaster.probe(living_muscle_mm(twin, MUSCLE_POINTS))
    return np.ptp(np.nanquantile(pace(probe, sites.points_mm, sites.delay_ms, 1).lat_ms, (0.01, 0.99)))


@pytest.mark.parametrize("onset_ms", [-30, 0, 45])
def test_a_fused_plan_is_scored_as_forecast_has_that_beat(beating, sites_mm, onset_ms):
    ranking = rank_sites(
        beating, first_mm=sites_mm[2], candidates_mm=sites_mm[3], delays_ms=[20], intrinsic_ms=onset_ms
    )
    leads = Sites(sites_mm[2:4], np.zeros(2, int), np.array([0, 20.0]), ("both",))
    fused_ms, own_ms = (
        forecast_total_ms(beating, s) for s in (beating.intrinsic(leads, onset_ms), beating.intrinsic())
    )
    assert ranking.figures["total"].value_ms[0] == pytest.approx(fused_ms, abs=1)
    assert ranking.changes["total"].value_ms[0] == pytest.approx(fused_ms - own_ms, abs=1.5)
    assert ranking.columns()["intrinsic_ms"].tolist() == [onset_ms]


def test_the_baseline_is_the_intrinsic_beat_unless_one_is_given(beating, twin, sites_mm):
    asked = {"first_mm": sites_mm[2], "candidates_mm": sites_mm[3:5]}
    usual, given = rank_sites(beating, **asked), rank_sites(beating, baseline_mm=sites_mm[2], **asked)
    without = rank_sites(twin, **asked)
    assert usual.baseline_ms["total"] == pytest.approx(forecast_total_ms(beating, beating.intrinsic()), abs=1)
    assert given.baseline_ms == without.baseline_ms != usual.baseline_ms
    np.testing.assert_array_equal(usual.figures["total"].value_ms, without.figures["total"].value_ms)  # not fused
    assert "Baseline (the intrinsic beat)" in wording.of_ranking(usual, 2)


def test_a_site_paced_too_late_changes_nothing_and_an_earlier_delay_is_chosen(beating, sites_mm):
    late = rank_sites(beating, candidates_mm=sites_mm[3], intrinsic_ms=-600)
    assert late.delay_ms is None and late.changes["total"].value_ms[0] == pytest.approx(0, abs=0.01)
    assert "starts 600 ms before the stimulus" in wording.of_ranking(late, 1)
    timed = rank_sites(beating, candidates_mm=sites_mm[2:], intrinsic_ms=0, delays_ms=[600, 0])
    assert timed.delay_ms[0] == 0 and timed.changes["total"].value_ms[0] < -5


def test_one_ventricle_has_a_change_but_no_left_right_figure(left_only, sites_mm):
    ranking = rank_sites(with_onsets(left_only, sites_mm[:2]), candidates_mm=sites_mm, intrinsic_ms=0)
    assert [*ranking.changes] == ["total"] and "dyssynchrony" not in wording.of_ranking(ranking, 3)


@pytest.mark.parametrize("onset_ms", [np.nan, 5000])
def test_an_impossible_onset_is_refused(beating, onset_ms):
    with pytest.raises(InputError, match="cannot start at"):
        rank_sites(beating, count=3, intrinsic_ms=onset_ms)
