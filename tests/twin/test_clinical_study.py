from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import cardiotwin
from cardiotwin.cohort import signs
from cardiotwin.cohort.clinic import Sources, random_clinic
from cardiotwin.cohort.patient import LEFT_ENDOCARDIUM
from cardiotwin.methods.onsets import find_onsets
from cardiotwin.methods.personalize import refit
from cardiotwin.network.clues import voltage_suspicion


@pytest.fixture(scope="module")
def clinic():
    """The first patient with a scar of some size."""
    return next(c for c in (random_clinic(31, index) for index in range(20)) if 0.08 < c.truth.scar.mean() < 0.25)


@pytest.fixture(scope="module")
def mesh(clinic):
    return cardiotwin.Mesh.from_arrays(clinic.heart.shape.wall.points_mm, clinic.heart.shape.wall.triangles)


@pytest.fixture(scope="module")
def beats(clinic):
    sites_mm, onsets = clinic.truth.sites_mm, clinic.onsets
    sources = {
        "sinus": onsets,
        "paced": Sources(sites_mm[:1], np.zeros(1)),
        "both": Sources(sites_mm[1:3], np.array([0, 25.0])),
        "fusion": Sources(np.vstack([sites_mm[3], onsets.sites_mm]), np.append(0, onsets.delay_ms + 20)),
    }
    return dict(zip(sources, zip(sources.values(), clinic.simulate(*sources.values()), strict=True), strict=True))


@pytest.fixture(scope="module")
def maps(clinic, beats):
    rng = np.random.default_rng(0)
    return {
        name: clinic.map(rng, name, lat_ms, 300, None if name == "sinus" else sources)
        for name, (sources, lat_ms) in beats.items()
    }


@pytest.fixture(scope="module")
def study_twin(mesh, maps):
    return cardiotwin.personalize(cardiotwin.Patient(mesh, (maps["sinus"], maps["paced"])))


def error_ms(twin, clinic, true_ms, sites):
    fronts = twin.forecaster.probe(clinic.truth.points_mm).pace(sites.points_mm).lat_ms.numpy()
    errors = (fronts + sites.delay_ms).min(axis=1) - true_ms
    return np.nanmean(abs(errors - np.nanmedian(errors)))


def paced_error_ms(twin, clinic):
    beats = zip(clinic.truth.lat_ms[4:8].astype(float), clinic.truth.sites_mm[4:8], strict=True)
    return np.mean([error_ms(twin, clinic, ms, cardiotwin.Sites.from_coordinates(at, twin.mesh)) for ms, at in beats])


def times_only(recording):
    return replace(recording, bipolar_mv=np.empty(0)).at(np.isfinite(recording.lat_ms))


@given(st.integers(0, 2**31), st.integers(1, 4), st.floats(-500, 500))
def test_onsets_are_found_on_any_clock(seed, count, zero_ms):
    rng = np.random.default_rng(seed)
    candidates = np.argwhere(np.ones((9, 9))) * 12.0
    travel_ms = 2 * cdist(candidates, rng.uniform(0, 96, (250, 2)))
    true = rng.permutation([10, 16, 64, 70])[:count]
    lat_ms = (travel_ms[true] + rng.uniform(0, 20, (count, 1))).min(axis=0) + zero_ms
    found = find_onsets(travel_ms, lat_ms + rng.normal(0, 1, 250) + 60 * (rng.random(250) < 0.02))
    assert np.mean(abs((travel_ms[found.source] + found.delay_ms[:, None]).min(axis=0) - lat_ms)) < 2


def test_a_sinus_map_and_a_paced_one_forecast_paced_sinus_and_fused_beats(study_twin, clinic, beats):
    population = refit(study_twin, study_twin.recordings[1:], "population")
    assert paced_error_ms(study_twin, clinic) < 0.6 * paced_error_ms(population, clinic)
    assert error_ms(study_twin, clinic, beats["sinus"][1], study_twin.intrinsic()) < 6
    fused, early = (study_twin.intrinsic(clinic.truth.sites_mm[3], onset_ms) for onset_ms in (20, -60))
    assert error_ms(study_twin, clinic, beats["fusion"][1], fused) < 7
    assert early.delay_ms[0] == 60 and early.delay_ms.min() == 0
    assert study_twin.summary.duration_assumed and not study_twin.summary.warnings


def test_a_sinus_map_alone_does_not_make_the_tissue_fast(study_twin, clinic, maps):
    twin, truth = refit(study_twin, [maps["sinus"]]), clinic.truth
    speed_m_s = twin.forecaster.probe(truth.points_mm[~truth.scar]).speed_m_s
    assert 0.7 < np.median(speed_m_s) / np.median(truth.speed_m_s[~truth.scar]) < 1.4
    assert twin.summary.held_out_lat_mae_ms is None and "No beat is paced" in twin.summary.warnings[0]


def test_a_beat_from_a_purkinje_network_is_neither_fast_tissue_nor_a_narrow_interval(study_twin, clinic, maps):
    rng, heart = np.random.default_rng(2), clinic.heart
    lining_mm = heart.points_mm[(heart.layer >= LEFT_ENDOCARDIUM) & ~heart.tissue.scar]
    (lat_ms,) = clinic.simulate(Sources(rng.choice(lining_mm, 60), rng.uniform(0, 10, 60)))
    sinus, paced = times_only(clinic.map(rng, "sinus", lat_ms, 300, None)), times_only(maps["paced"])
    alone, both, without = (refit(study_twin, given) for given in ([sinus], [sinus, paced], [paced]))
    assert np.nanmedian(alone.tissue["conduction_velocity"]) < 1.4 * np.nanmedian(without.tissue["conduction_velocity"])
    assert paced_error_ms(both, clinic) < 1.2 * paced_error_ms(without, clinic)
    assert alone.summary.interval_widening > 3 and len(both.study.intrinsic[0].sites_mm) > 10


def test_a_patch_that_recovers_early_but_conducts_is_not_scar(study_twin, clinic, maps):
    paced, truth = times_only(maps["paced"]), clinic.truth
    centre_mm = paced.points_mm[cdist(paced.points_mm, truth.points_mm[truth.scar]).min(axis=1).argmax()]
    ischaemic = np.linalg.norm(paced.points_mm - centre_mm, axis=1) < 25
    twin = refit(study_twin, [replace(paced, repolarization_ms=paced.lat_ms + np.where(ischaemic, 110, 260))])
    there = twin.forecaster.probe(paced.points_mm[ischaemic])
    assert there.scar_probability.max() < 0.5 and np.median(there.duration_ms) < 150


def test_a_map_paced_from_two_sites_is_not_taken_for_one(study_twin, clinic, maps):
    both = maps["both"]
    one = replace(both, other_sites_mm=np.empty((0, 3)), other_delays_ms=np.empty(0))
    right, wrong = (refit(study_twin, [maps["paced"], recording]) for recording in (both, one))
    assert paced_error_ms(right, clinic) < 0.9 * paced_error_ms(wrong, clinic)
    assert right.summary.held_out_lat_mae_ms < 0.9 * wrong.summary.held_out_lat_mae_ms


def test_a_reentrant_map_gives_voltage_and_scar_but_no_timing(study_twin, clinic, maps):
    paced, circuit = times_only(maps["paced"].at(np.arange(80))), replace(maps["sinus"], rhythm="reentrant")
    alone, informed, retimed = (
        refit(study_twin, [paced, *more]) for more in ([], [circuit], [replace(circuit, lat_ms=-3 * circuit.lat_ms)])
    )
    np.testing.assert_array_equal(informed.tissue["conduction_velocity"], retimed.tissue["conduction_velocity"])
    misses = [
        np.mean(t.forecaster.probe(clinic.truth.points_mm).silent != clinic.truth.scar) for t in (alone, informed)
    ]
    assert misses[1] < misses[0]
    with pytest.raises(cardiotwin.InputError, match="only re-entrant"):
        refit(study_twin, [circuit])


def test_imaging_is_believed_where_it_is_right_and_overruled_where_the_wave_passes(mesh, clinic, maps):
    rng, truth = np.random.default_rng(1), clinic.truth
    centre_mm = truth.points_mm[cdist(truth.points_mm, truth.points_mm[truth.scar]).min(axis=1).argmax()]
    image = signs.imaged_scar(rng, truth, mesh.points_mm) | (np.linalg.norm(mesh.points_mm - centre_mm, axis=1) < 18)
    twin = cardiotwin.personalize(cardiotwin.Patient(mesh, (times_only(maps["paced"]),), imaging_scar=image * 1.0))
    found = twin.forecaster.probe(truth.points_mm).scar_probability > 0.5
    assert (
        found[truth.scar].mean() > 0.7 and found[np.linalg.norm(truth.points_mm - centre_mm, axis=1) < 18].mean() < 0.1
    )
    assert "does not use voltage, imaging" in refit(twin, twin.recordings, "eikonal").summary.warnings[0]


def test_voltage_is_read_against_the_users_thresholds():
    assert voltage_suspicion(np.array([0.5, 1.5]), (0.5, 1.5)) == pytest.approx([1, 0])
    assert voltage_suspicion(np.array([0.2, 1.0, 0, 99]), (0.2, 1.0)) == pytest.approx([1, 0, 1.5, -0.5])


def test_the_stored_twin_forecasts_its_intrinsic_beat_by_command(run_command, study_twin, twin_folder, tmp_path):
    cardiotwin.save_twin(study_twin, tmp_path / "twin")
    printed = run_command(
        "forecast", tmp_path / "twin", "--intrinsic", "--out", tmp_path / "a.npz", "--lat-only"
    ).stdout
    expected = study_twin.forecast(study_twin.intrinsic(), lat_only=True).lat_ms
    np.testing.assert_allclose(np.load(tmp_path / "a.npz")["lat_ms"], expected, atol=0.02)
    assert "duration of the action potentials is assumed" in printed
    with pytest.raises(cardiotwin.InputError, match="no intrinsic beat"):
        cardiotwin.load_twin(twin_folder).intrinsic()


def test_the_map_of_data_is_the_distance_to_a_timed_point(study_twin):
    timed_mm = np.vstack([r.points_mm[np.isfinite(r.lat_ms)] for r in study_twin.recordings])
    nodes = np.flatnonzero(study_twin.mesh.modelled)[::100]
    expected_mm = cdist(study_twin.mesh.points_mm[nodes], timed_mm).min(axis=1)
    np.testing.assert_allclose(study_twin.tissue["distance_to_data_mm"][nodes], expected_mm, atol=1e-3)


def test_a_real_unpaced_beat_is_fitted_with_several_onsets(shared, tmp_path):
    (tmp_path / "recordings").mkdir()
    for suffix in (".pts", ".fac"):
        (tmp_path / f"sock{suffix}").symlink_to(shared / f"data/map3d/490sock{suffix}")
    (tmp_path / "recordings/sinus.mat").symlink_to(shared / "data/map3d/rsm10jan01-cs-0004.mat")
    (tmp_path / "pacing.csv").write_text("recording,rhythm\nsinus,intrinsic\n")
    twin = cardiotwin.personalize(tmp_path)
    (beat,), lat_ms = twin.study.intrinsic, twin.recordings[0].lat_ms
    assert len(beat.sites_mm) > 5 and beat.misfit_ms < np.nanmean(abs(lat_ms - np.nanmedian(lat_ms)))
    assert np.nanmax(twin.tissue["scar_probability"]) < 0.5
    assert np.nanmedian(twin.tissue["conduction_velocity"]) < 1 and not twin.summary.duration_assumed
