from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from cardiotwin import InputError
from cardiotwin.planning import objectives_of, rank_sites
from cardiotwin.planning.measures import Measures
from cardiotwin.planning.places import living_muscle_mm
from cardiotwin.planning.ranking import MUSCLE_POINTS
from cardiotwin.twin.beat import pace
from cardiotwin.twin.paced import Stimulator


@dataclass(frozen=True)
class BehindProbe:
    """A forecaster known only by its probe, whose beats may be changed."""

    inner: object
    change: object = lambda beats, sites_mm: beats

    @property
    def wall(self):
        return self.inner.wall

    def probe(self, points_mm):
        probe = self.inner.probe(points_mm)
        return replace(probe, pace=lambda sites_mm: self.change(probe.pace(sites_mm), sites_mm))


def by_candidate(ranking, values):
    return values[np.argsort(ranking.candidate)]


@pytest.fixture(scope="module")
def ranking(twin):
    return rank_sites(twin, count=120)


def test_default_sites_are_nodes_outside_scar_best_first(twin, ranking, scar_mm):
    places, total = ranking.places, ranking.figures["total"]
    assert len(set(places.node)) == 120 and places.scar_probability.max() <= 0.2
    np.testing.assert_array_equal(places.points_mm, twin.mesh.points_mm[places.node])
    assert np.all(np.diff(total.value_ms) >= 0) and np.all(total.low_ms < total.value_ms)
    assert ranking.delay_ms is None and not ranking.changes
    drawn = ranking.map()
    np.testing.assert_allclose(drawn[places.node], total.value_ms, rtol=1e-5)
    assert np.isnan(drawn[cdist([scar_mm], twin.mesh.points_mm).argmin()]) and np.isfinite(drawn).mean() > 0.8


def test_figures_match_a_sum_over_every_voxel(line_twin, sites_mm):
    line, coordinates = line_twin.forecaster, line_twin.study.coordinates
    voxels_mm = line.wall.grid.to_mm(line.wall.voxels)
    volume = line.wall.weights * ~line.probe(voxels_mm).silent
    ranking = rank_sites(line_twin, candidates_mm=sites_mm)
    maps_ms = line.latency_ms + line.slowness_ms_mm * cdist(ranking.places.points_mm, voxels_mm)
    for row, lat_ms in enumerate(maps_ms.clip(min=0)):
        total_ms = np.ptp(np.quantile(lat_ms, (0.01, 0.99), weights=volume, method="inverted_cdf"))
        left_ms, right_ms = (
            np.average(lat_ms, weights=volume * side * ~coordinates.septal)
            for side in (~coordinates.right, coordinates.right)
        )
        assert ranking.figures["total"].value_ms[row] == pytest.approx(total_ms, abs=3)
        assert ranking.figures["dyssynchrony"].value_ms[row] == pytest.approx(left_ms - right_ms, abs=1.5)
    assert ranking.figures["total"].low_ms is None and "total_low_ms" not in ranking.columns()


def test_the_quick_maps_are_the_forecasts(twin, sites_mm):
    points_mm = living_muscle_mm(twin, 200)
    expected_ms = twin.forecaster.probe(points_mm).pace(sites_mm).lat_ms.numpy().T
    np.testing.assert_allclose(Stimulator(twin.forecaster, points_mm).lat_ms(sites_mm), expected_ms, atol=1e-3)


def test_one_adjoint_solve_gives_what_a_solve_per_draw_does(twin, sites_mm):
    (maps,) = Stimulator(twin.forecaster, living_muscle_mm(twin, 200)).batches(sites_mm[:4])
    weights = np.random.default_rng(0).normal(0.3, 1, maps.lat_ms.shape)
    expected_ms = np.einsum("sp,spd->sd", weights, maps.posterior.departures_ms())
    np.testing.assert_allclose(maps.contrast_ms(weights), expected_ms, atol=2e-3 * abs(expected_ms).max())


@given(st.integers(0, 1000), st.floats(-500, 500), st.floats(0.5, 2))
def test_figures_ignore_time_zero_and_move_as_their_weights_say(seed, zero_ms, stretch):
    rng = np.random.default_rng(seed)
    measures, lat_ms = Measures(rng.integers(-1, 2, 2000)), rng.uniform(0, 200, (3, 2000))
    for name in measures.names:
        value_ms = measures.value_ms(name, lat_ms)
        np.testing.assert_allclose(measures.value_ms(name, stretch * lat_ms + zero_ms), stretch * value_ms, atol=1e-3)
        np.testing.assert_allclose(np.sum(measures.weights(name, lat_ms) * lat_ms, axis=1), value_ms, atol=1.5)


def test_a_second_site_is_scored_as_the_twin_forecasts_the_pair(twin, sites_mm):
    ranking = rank_sites(twin, first_mm=sites_mm[0], candidates_mm=sites_mm[1:], delays_ms=[-25])
    pair_mm = np.array([sites_mm[0], ranking.places.points_mm[0]])
    lat_ms = pace(twin.forecaster.probe(living_muscle_mm(twin, MUSCLE_POINTS)), pair_mm, np.array([25, 0]), 1).lat_ms
    total_ms, change_ms = ranking.figures["total"].value_ms, ranking.changes["total"].value_ms
    assert total_ms[0] == pytest.approx(np.ptp(np.nanquantile(lat_ms, (0.01, 0.99))), abs=1)
    alone = rank_sites(twin, candidates_mm=sites_mm[0]).figures["total"].value_ms[0]
    assert ranking.baseline_ms["total"] == pytest.approx(alone, abs=0.01) and change_ms[0] < -20
    np.testing.assert_allclose(change_ms, total_ms - alone, atol=0.01)


@pytest.mark.parametrize("objective", ["total", "dyssynchrony"])
def test_each_site_gets_its_best_delay(line_twin, sites_mm, objective):
    def sizes_ms(delays_ms):
        ranking = rank_sites(line_twin, objective, first_mm=sites_mm[0], candidates_mm=sites_mm, delays_ms=delays_ms)
        return by_candidate(ranking, abs(ranking.figures[objective].value_ms)), by_candidate(ranking, ranking.delay_ms)

    delays_ms = np.array([0, -30, 30])
    each_ms = np.array([sizes_ms([delay_ms])[0] for delay_ms in delays_ms])
    best_ms, chosen_ms = sizes_ms(delays_ms)
    np.testing.assert_allclose(best_ms, each_ms.min(axis=0), atol=1e-3)
    np.testing.assert_array_equal(chosen_ms[1:], delays_ms[each_ms.argmin(axis=0)][1:])
    assert len(set(chosen_ms)) > 1


def test_any_map_can_be_what_is_already_firing(line_twin, sites_mm):
    def totals_ms(**firing):
        ranking = rank_sites(line_twin, candidates_mm=sites_mm, **firing)
        return by_candidate(ranking, ranking.changes["total"].value_ms)

    def first_ms(points_mm):
        return line_twin.forecaster.probe(points_mm).pace(sites_mm[:1]).lat_ms[:, 0].numpy()

    expected_ms = totals_ms(first_mm=sites_mm[0])
    np.testing.assert_allclose(totals_ms(firing_ms=first_ms), expected_ms, atol=1e-3)
    np.testing.assert_allclose(totals_ms(firing_ms=first_ms(line_twin.mesh.points_mm)), expected_ms, atol=5)
    both_ms = totals_ms(first_mm=sites_mm[:2], baseline_mm=sites_mm[0])
    np.testing.assert_allclose(totals_ms(first_mm=sites_mm[1], firing_ms=first_ms), both_ms, atol=1e-3)


def test_doubt_that_two_beats_share_leaves_their_difference(twin, sites_mm):
    physiology = twin.forecaster.physiology
    vague = replace(twin.forecaster, physiology=replace(physiology, field_draws=8 * physiology.field_draws))
    ranking = rank_sites(replace(twin, forecaster=vague), candidates_mm=sites_mm[0], baseline_mm=sites_mm[0])
    total, change = ranking.figures["total"], ranking.changes["total"]
    assert change.value_ms[0] == pytest.approx(0, abs=0.01)
    assert change.high_ms[0] < 0.4 * (total.high_ms - total.value_ms)[0]


def test_a_probe_alone_gives_the_same_figures_and_an_interval(twin, sites_mm):
    options = {"first_mm": sites_mm[0], "candidates_mm": sites_mm[1:5]}
    quick, plain = (rank_sites(t, **options) for t in (twin, replace(twin, forecaster=BehindProbe(twin.forecaster))))
    np.testing.assert_allclose(plain.figures["total"].value_ms, quick.figures["total"].value_ms, atol=0.01)
    plain_ms, quick_ms = (r.figures["total"].high_ms - r.figures["total"].low_ms for r in (plain, quick))
    assert np.all((plain_ms > 0.5 * quick_ms) & (plain_ms < 3 * quick_ms))


def test_a_wave_that_dies_is_not_taken_for_a_quick_one(line_twin, sites_mm):
    def first_dies(beats, _):
        return replace(beats, lat_ms=torch.cat([beats.lat_ms[:, :1].clamp(max=20), beats.lat_ms[:, 1:]], dim=1))

    forecaster = BehindProbe(line_twin.forecaster, first_dies)
    ranking = rank_sites(replace(line_twin, forecaster=forecaster), candidates_mm=sites_mm[1:5])
    assert ranking.candidate[-1] == 0 and ranking.places.in_scar[-1]


def test_candidates_in_scar_are_kept_flagged_and_last(twin, sites_mm, scar_mm):
    ranking = rank_sites(twin, candidates_mm=[scar_mm, *sites_mm[:3]], first_mm=scar_mm)
    assert ranking.candidate[-1] == 0 and ranking.places.in_scar.tolist() == [False] * 3 + [True]
    assert [note[:24] for note in ranking.notes] == ["The first site is in pro", "1 site(s) may not captur"]


def test_the_right_endocardium_leaves_the_left_ventricle_late(line_twin):
    for surface, sign in ("rv-endocardium", 1), ("lv-endocardium", -1):
        ranking = rank_sites(line_twin, "dyssynchrony", surface=surface, count=30)
        lag_ms = ranking.figures["dyssynchrony"].value_ms
        assert set(ranking.places.surface) == {surface} and sign * lag_ms.mean() > 10
        assert np.all(np.diff(abs(lag_ms)) >= 0)


def test_no_left_right_figure_without_a_right_ventricle(left_only):
    ranking = rank_sites(left_only, count=5)
    assert objectives_of(left_only) == ("total",) and not any("dyssynchrony" in name for name in ranking.columns())
    with pytest.raises(InputError, match="no right ventricle"):
        rank_sites(left_only, "dyssynchrony")
    with pytest.raises(InputError, match="shows no rv-endocardium"):
        rank_sites(left_only, surface="rv-endocardium")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"objective": "qrs"}, "no objective 'qrs'"),
        ({"count": 10**6}, "Give 1 to 20,000"),
        ({"first_mm": [500, 0, 0]}, "not at the heart"),
        ({"candidates_mm": [[1, 2]]}, "shape"),
        ({"delays_ms": [np.nan]}, "delays"),
        ({"firing_ms": np.zeros(7)}, "one for each"),
        ({"firing_ms": lambda points_mm: np.full(len(points_mm), np.nan)}, "no time"),
    ],
)
def test_bad_arguments_are_named(line_twin, arguments, message):
    with pytest.raises(InputError, match=message):
        rank_sites(line_twin, **arguments)
