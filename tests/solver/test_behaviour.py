import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pde_sim import Solver, Stimulus, Tissue, slab

POINTS_MM, TETS = slab([80, 8, 4], 2)
X_MM = POINTS_MM[:, 0]
LEFT = Stimulus([0, 4, 2])


def bar(**tissue):
    return Solver(POINTS_MM, TETS, Tissue(**{"along_m_s": 0.5, "across_m_s": 0.5, **tissue}))


@settings(max_examples=12)
@given(
    across=st.floats(0.15, 1),
    ratio=st.floats(1, 3),
    threshold=st.floats(0.1, 0.25),
    fronts_per_element=st.floats(0.6, 2),
)
def test_the_default_stimulus_captures_in_the_bulk(across, ratio, threshold, fronts_per_element):
    """The hardest place, since current drains in every direction."""
    spacing_mm = 4.6 * across * fronts_per_element
    points_mm, tets = slab([spacing_mm * 24] * 3, spacing_mm)
    solver = Solver(points_mm, tets, Tissue(across * ratio, across, [1, 0, 0], threshold))
    solution = solver.run([[Stimulus(points_mm.mean(axis=0) + 0.4 * spacing_mm)]], lat_only=True)
    assert solution.captured[0]
    assert np.isfinite(solution.lat_ms).mean() > 0.99  # on so coarse a mesh, a corner may stay at rest


def test_capture_is_reported_exactly_when_the_wave_spreads():
    points_mm, tets = slab([50, 50, 50], 2)
    beats = [[Stimulus([24, 24, 24], radius_mm=radius_mm)] for radius_mm in np.linspace(1, 6, 16)]
    solution = Solver(points_mm, tets, Tissue(0.6, 0.6)).run(beats, lat_only=True)
    assert 0 < solution.captured.sum() < len(beats)
    assert_array_equal(solution.captured, np.isfinite(solution.lat_ms).all(axis=1))


@pytest.mark.parametrize("lat_only", [False, True])
def test_an_s2_in_refractory_tissue_fails(lat_only):
    beats = [[LEFT, Stimulus(LEFT.point_mm, start_ms)] for start_ms in (150, 600)]
    assert bar().run(beats, lat_only=lat_only).failed_stimuli == ((1,), ())


def test_a_stimulus_deep_in_scar_or_off_the_mesh_fails():
    solution = bar(scar=X_MM < 30).run([[LEFT], [Stimulus([0, 90, 0], radius_mm=5)]])
    assert not solution.captured.any()
    assert np.isnan(solution.lat_ms).all()


def test_a_delay_shifts_the_beat_even_between_steps():
    delays_ms = np.array([0, 0.5, 1, 1.5, 2, 41.3])
    lat_ms = bar().run([[Stimulus(LEFT.point_mm, delay_ms)] for delay_ms in delays_ms], lat_only=True).lat_ms
    assert_allclose(lat_ms.min(axis=1), delays_ms, atol=1e-5)
    assert_allclose(lat_ms[:, -1] - lat_ms[0, -1], delays_ms, atol=0.5)


def test_two_sites_meet_in_the_middle():
    lat_ms = bar().run([[LEFT, Stimulus([80, 4, 2])]], lat_only=True).lat_ms[0]
    assert X_MM[lat_ms.argmax()] == 40


@pytest.mark.parametrize("refinements", [0, 1])
def test_a_sheet_of_scar_blocks_and_a_channel_of_one_node_conducts(refinements):
    sheet, channel = X_MM == 40, (POINTS_MM[:, 1] == 4) & (POINTS_MM[:, 2] == 2)
    for scar, reached in (sheet, X_MM < 40), (sheet & ~channel, ~sheet | channel):
        solver = Solver(POINTS_MM, TETS, Tissue(0.3, 0.3, scar=scar), refinements=refinements)
        solution = solver.run([[LEFT]])
        assert_array_equal(np.isfinite(solution.lat_ms[0]), reached)
        assert (solution.potential_mv[0][:, scar] == -80).all()


def test_a_border_zone_slows_the_wave_and_unexcitable_tissue_stops_it(planar_speed):
    assert planar_speed(POINTS_MM, TETS, Tissue(0.5, 0.5, threshold=0.25)) == pytest.approx(0.5 * 0.25 / 0.35, rel=0.03)
    for blocking in (
        {"threshold": np.where(X_MM > 30, 0.5, 0.15)},
        dict.fromkeys(["along_m_s", "across_m_s"], 0.5 * (X_MM < 30)),
    ):
        lat_ms = bar(**blocking).run([[LEFT]]).lat_ms[0]
        assert np.isfinite(lat_ms[X_MM < 28]).all()
        assert np.isnan(lat_ms[X_MM > 50]).all()


def test_a_few_slivers_cost_nothing():
    squashed_mm = POINTS_MM.copy()
    inner = np.flatnonzero(np.bincount(TETS.ravel()) == 24)
    squashed_mm[inner[[30, 60]]] += [[2 - 1e-6, 0, 0], [1, -1, 0]]  # onto a neighbour, and onto a face
    clean, squashed = (Solver(points_mm, TETS, Tissue(1, 1)) for points_mm in (POINTS_MM, squashed_mm))
    assert squashed.stage_count <= clean.stage_count + 1
    far_ms = [solver.run([[LEFT]], lat_only=True).lat_ms[0, X_MM > 60] for solver in (clean, squashed)]
    assert_allclose(*far_ms, rtol=0.005)


def test_thin_elements_are_not_taken_for_slivers(planar_speed):
    assert planar_speed(POINTS_MM * [1, 1, 0.05], TETS, Tissue(0.6, 0.6)) == pytest.approx(0.6, rel=0.015)


def test_fibres_per_tetrahedron_and_unused_nodes():
    points_mm = np.r_[POINTS_MM, [[0, 0, 99]]]
    along = np.r_[np.full(len(POINTS_MM), 0.6), np.nan]
    lat_ms = Solver(points_mm, TETS, Tissue(along, 0.3, np.tile([1, 0, 0], (len(TETS), 1)))).run([[LEFT]]).lat_ms[0]
    assert np.isnan(lat_ms[-1])
    assert_allclose(lat_ms[:-1], bar(along_m_s=0.6, across_m_s=0.3, fibres=[1, 0, 0]).run([[LEFT]]).lat_ms[0])


def test_frames_agree_with_the_crossings_and_end_at_rest():
    solution = bar().run([[LEFT]], frame_ms=1, probes=[400, 200])
    for trace_mv, node in zip(solution.potential_mv[0].T, [400, 200], strict=True):
        active_ms = solution.time_ms[trace_mv > -30][0], solution.time_ms[trace_mv > -70][-1] + 1
        assert active_ms == tuple(np.ceil([solution.lat_ms[0, node], solution.repolarization_ms[0, node]]))
        assert trace_mv[[0, -1]] == pytest.approx(-80, abs=0.2)
        assert trace_mv.max() == pytest.approx(20, abs=2)


@pytest.mark.parametrize("duration_ms", [5, 61, 1000])
def test_a_duration_is_kept(duration_ms):
    whole_ms, solution = bar().run([[LEFT]]).lat_ms, bar().run([[LEFT]], duration_ms)
    assert_array_equal(solution.time_ms, np.arange(0, duration_ms + 1, 5))
    assert_array_equal(solution.lat_ms, np.where(whole_ms <= duration_ms, whole_ms, np.nan))
    assert solution.captured[0]


def test_lat_only_stops_early_with_the_same_times():
    steps_ms = []
    early = bar().run([[LEFT]], lat_only=True, on_progress=steps_ms.append)
    assert_array_equal(early.lat_ms, bar().run([[LEFT]]).lat_ms)
    assert sum(steps_ms) < early.lat_ms.max() + 5


def test_streamed_frames_are_the_kept_ones():
    beats, movies = [[LEFT], [Stimulus([40, 0, 0])]], ([], [])
    streamed = bar().run(beats, 100, on_frame=lambda beat, frame: movies[beat].append(frame))
    assert streamed.potential_mv is None
    assert_array_equal(movies, bar().run(beats, 100).potential_mv)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bar(along_m_s=0.7), "Give fibres"),
        (lambda: bar(along_m_s=600, across_m_s=600), "along_m_s is 600 at node 0"),
        (lambda: bar(threshold=np.nan), "threshold is nan"),
        (lambda: bar(duration_scale=[1, 2]), "one for each"),
        (lambda: bar(fibres=np.ones((7, 3))), "fibres have shape"),
        (lambda: bar(scar=True), "Nothing conducts"),
        (lambda: Solver(POINTS_MM, TETS + 1, Tissue(1, 1)), "from 0 to"),
        (lambda: Solver(POINTS_MM, TETS[:, :3], Tissue(1, 1)), "tets"),
        (lambda: Solver(POINTS_MM, TETS, Tissue(1, 1), step_ms=5), "at most 2"),
        (lambda: Stimulus([0, 0]), "three finite"),
        (lambda: Stimulus([0, 0, 0], radius_mm=0), "positive radius"),
        (lambda: bar().run([]), "at least one beat"),
        (lambda: bar().run([[LEFT]], frame_ms=0), "positive"),
        (lambda: bar().run([[]], initial_state=[0, 0]), "initial_state has shape"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()
