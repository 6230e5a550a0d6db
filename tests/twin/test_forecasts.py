from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import cardiotwin
from cardiotwin import Mesh, Patient, Recording, Sites
from cardiotwin.methods.meta import support_of


def lat_ms(twin, sites):
    return twin.forecast(sites, lat_only=True).lat_ms


def with_recordings(patient, change):
    return replace(patient, recordings=tuple(map(change, patient.recordings)))


def test_the_movie_agrees_with_the_map_and_ends_at_rest(twin, sites_mm):
    beat = twin.forecast(sites_mm[0], frame_ms=2)
    lat, potential = beat.lat_ms[0], beat.potential_mv[0]
    active = np.isfinite(lat)
    assert 0.7 < active.mean() < 1
    assert np.all((beat.lat_low_ms[0] <= lat)[active] & (lat < beat.lat_high_ms[0])[active])
    crossing_ms = beat.time_ms[(potential > -30).argmax(axis=0)]
    assert np.all(abs(crossing_ms - lat - 1)[active] < 1.1)
    assert np.median(potential.max(axis=0)[active]) == pytest.approx(20, abs=4)
    np.testing.assert_allclose(potential[-1], -80, atol=0.1)
    np.testing.assert_allclose(potential[:, ~active], -80)


def test_with_two_sites_each_node_fires_with_the_first_front(twin, sites_mm):
    first, second = lat_ms(twin, sites_mm[:2])
    both = Sites.from_coordinates(sites_mm[:2], twin.mesh, beat=["a", "a"], delay_ms=[0, 20])
    np.testing.assert_allclose(lat_ms(twin, both)[0], np.minimum(first, second + 20), atol=0.01)


def test_adapting_beats_the_baselines_on_held_out_sites(twin, patient):
    for method in ("population", "distance"):
        assert (
            twin.summary.held_out_lat_mae_ms
            < 0.55 * cardiotwin.personalize(patient, method).summary.held_out_lat_mae_ms
        )
    assert twin.summary.warnings == []


def test_the_population_ignores_the_recordings(patient, sites_mm):
    slower = with_recordings(patient, lambda recording: replace(recording, lat_ms=2 * recording.lat_ms))
    np.testing.assert_array_equal(
        *(lat_ms(cardiotwin.personalize(p, "population"), sites_mm) for p in (patient, slower))
    )


def test_the_distance_line_recovers_a_line_despite_a_gross_error(patient, sites_mm):
    def on_a_line(recording):
        times = 7 + 1.5 * np.linalg.norm(recording.points_mm - recording.site_mm, axis=1)
        times[0] += 80
        return Recording(recording.name, recording.site_mm, recording.points_mm, times, True)

    beat = cardiotwin.personalize(with_recordings(patient, on_a_line), "distance").forecast(sites_mm[0])
    expected = 7 + 1.5 * np.linalg.norm(patient.mesh.points_mm - sites_mm[0], axis=1)
    np.testing.assert_allclose(beat.lat_ms[0], expected, atol=0.1)
    assert beat.lat_low_ms is None


def test_pose_unit_and_numbering_do_not_change_the_forecast(twin, patient, sites_mm):
    rng = np.random.default_rng(0)
    turn, order = Rotation.random(rng=rng).as_matrix(), rng.permutation(len(patient.mesh.points_mm))

    def move(points_mm):
        return (points_mm @ turn + [120, -40, 900]).astype(np.float32).astype(float)  # rounded, as files are

    mesh = Mesh.from_arrays(
        move(patient.mesh.points_mm)[order], order.argsort()[patient.mesh.triangles], mm_per_unit=10
    )
    moved = with_recordings(patient, lambda r: replace(r, site_mm=move(r.site_mm), points_mm=move(r.points_mm)))
    other = cardiotwin.personalize(Patient(mesh, moved.recordings))
    assert np.nanmean(abs(lat_ms(other, move(sites_mm) / 10) - lat_ms(twin, sites_mm)[:, order])) < 1


def test_the_order_of_recordings_and_rows_changes_nothing(twin, patient, sites_mm):
    rng = np.random.default_rng(0)
    shuffled = with_recordings(patient, lambda recording: recording.at(rng.permutation(len(recording.lat_ms))))
    again = cardiotwin.personalize(replace(shuffled, recordings=shuffled.recordings[::-1]))
    np.testing.assert_array_equal(lat_ms(again, sites_mm), lat_ms(twin, sites_mm))


def test_an_unknown_time_zero_is_fitted_and_said(twin, patient, sites_mm):
    offsets_ms = iter([-300, 40, 2000, 0, -15])
    untimed = cardiotwin.personalize(
        with_recordings(patient, lambda r: replace(r, lat_ms=r.lat_ms + next(offsets_ms), timed_from_stimulus=False))
    )
    beat = untimed.forecast(sites_mm, lat_only=True)
    change_ms = beat.lat_ms - lat_ms(twin, sites_mm)
    assert np.nanmean(abs(change_ms - np.nanmedian(change_ms))) < 2.5
    assert "stimulus_ms" in beat.notes[0]


def test_scar_shows_from_timing_alone(twin, patient):
    untagged = with_recordings(patient, lambda r: replace(r, silent=np.empty(0)).at(np.isfinite(r.lat_ms)))
    tissue, scar = cardiotwin.personalize(untagged).tissue, twin.tissue["scar_probability"] > 0.5
    assert tissue["scar_probability"][scar].mean() > 5 * tissue["scar_probability"][~scar].mean()


def test_nodes_outside_the_model_are_nan(patient, sites_mm):
    mesh = Mesh.from_arrays(np.vstack([[0, 0, 0], patient.mesh.points_mm]), patient.mesh.triangles + 1)
    twin = cardiotwin.personalize(Patient(mesh, patient.recordings), "distance")
    beat = twin.forecast(sites_mm[0])
    assert np.isnan(beat.potential_mv[0]).any(axis=0).tolist() == [True] + [False] * len(patient.mesh.points_mm)
    assert np.isnan(twin.tissue["scar_probability"][0])


def test_pacing_in_scar_is_noted(twin):
    deepest_mm = twin.mesh.points_mm[twin.tissue["scar_probability"].argmax()]
    assert "may not capture" in twin.forecast(deepest_mm, lat_only=True).notes[0]


@pytest.mark.parametrize("points", [1, 3, 120])
def test_one_recording_is_enough_however_small(patient, sites_mm, points):
    recording = patient.recordings[0]
    twin = cardiotwin.personalize(
        replace(patient, recordings=(recording.at(np.flatnonzero(recording.lat_ms > 0)[:points]),))
    )
    assert twin.summary.held_out_lat_mae_ms is None
    assert ("blocks" if points == 120 else "unknown") in twin.summary.headline
    assert 60 < np.nanmax(lat_ms(twin, sites_mm)) < 700


def test_a_dense_map_is_thinned_alike_in_any_order(twin, sites_mm):
    nodes_mm, true_ms = twin.mesh.points_mm, lat_ms(twin, sites_mm)
    rng = np.random.default_rng(0)
    dense = Recording("dense", sites_mm[0], nodes_mm, true_ms[0] + rng.normal(0, 1, len(nodes_mm)), True)
    first, second = (
        lat_ms(cardiotwin.refit(twin, [dense.at(rng.permutation(len(nodes_mm)))], "eikonal"), sites_mm[0])
        for _ in range(2)
    )
    np.testing.assert_allclose(first, second, atol=0.05)
    assert np.nanmean(abs(first - true_ms[0])) < 5


def test_thinning_keeps_every_time_of_a_map_that_is_mostly_blank(twin, sites_mm):
    times_ms = np.where(np.arange(len(twin.mesh.points_mm)) < 100, 50.0, np.nan)
    support = support_of(twin.heart, Recording("sparse", sites_mm[0], twin.mesh.points_mm, times_ms))
    assert np.isfinite(support.lat_ms).sum() == 100
