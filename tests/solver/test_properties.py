"""What must not change the answer."""

import platform

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from pde_sim import Solver, Stimulus, Tissue, batch, kernels, slab
from pde_sim.assembly import assemble
from pde_sim.chebyshev import fastest_decay_per_ms, stable_stages
from pde_sim.frontier import AWAKE
from pde_sim.lanes import aligned
from pde_sim.resolution import refined
from pde_sim.threads import ThreadChoice
from pde_sim.tissue import Medium

seeds = st.integers(0, 2**31)


@pytest.fixture(scope="module")
def random_problem(irregular_slab):
    def make(seed, regular):
        rng = np.random.default_rng(seed)
        size_mm = [60, rng.integers(6, 16), 4]
        points_mm, tets = slab(size_mm, 2) if regular else irregular_slab(size_mm, 2, seed)
        if not regular:  # a shuffled mesh takes the path with scattered loads
            order = rng.permutation(len(points_mm))
            points_mm, tets = points_mm[order], np.argsort(order)[tets]
        count = len(points_mm)
        tissue = Tissue(
            along_m_s=rng.uniform(0.4, 0.7, count),
            across_m_s=rng.uniform(0.2, 0.4),
            fibres=rng.normal(size=(count, 3)),
            threshold=rng.uniform(0.13, 0.18, count),
            duration_scale=rng.uniform(0.4, 0.6, count),
            scar=rng.random(count) < 0.03,
        )
        beats = [
            [Stimulus(rng.choice(points_mm), rng.uniform(0, 30), 6) for _ in range(rng.integers(1, 3))]
            for _ in range(17)
        ]
        return points_mm, tets, tissue, beats

    return make


def assert_same_beat(together, beat, alone):
    assert np.isfinite(alone.lat_ms).mean() > 0.5
    assert_array_equal(together.lat_ms[beat], alone.lat_ms[0])
    assert together.failed_stimuli[beat] == alone.failed_stimuli[0]
    if alone.potential_mv is not None:
        assert_array_equal(together.repolarization_ms[beat], alone.repolarization_ms[0])
        assert_array_equal(together.potential_mv[beat, : len(alone.time_ms)], alone.potential_mv[0])
        assert (together.potential_mv[beat, len(alone.time_ms) :] == -80).all()


@settings(max_examples=12)
@given(seed=seeds, regular=st.booleans(), lat_only=st.booleans(), beat=st.integers(0, 16))
def test_a_batched_beat_equals_the_beat_alone(random_problem, seed, regular, lat_only, beat):
    *problem, beats = random_problem(seed, regular)
    solver = Solver(*problem)
    assert_same_beat(solver.run(beats, lat_only=lat_only), beat, solver.run([beats[beat]], lat_only=lat_only))


@pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="needs two threads")
@pytest.mark.parametrize("regular", [True, False])
def test_threads_do_not_matter(random_problem, regular, monkeypatch):
    *problem, beats = random_problem(1, regular)
    solver, runs = Solver(*problem), []
    for threads in 1, 2:
        monkeypatch.setattr(ThreadChoice, "_next_count", lambda _, threads=threads: threads)
        runs.append((solver.run(beats[:16], 90), solver.run(beats[:1], 90)))
    assert_array_equal(runs[0][0].potential_mv, runs[1][0].potential_mv)
    assert_same_beat(runs[0][0], 0, runs[1][1])


@pytest.mark.parametrize("regular", [True, False])
def test_skipping_tissue_at_rest_changes_nothing(random_problem, regular, monkeypatch):
    *problem, beats = random_problem(2, regular)
    skipping = Solver(*problem).run(beats)
    monkeypatch.setattr(batch, "ASLEEP", AWAKE)
    assert_array_equal(skipping.potential_mv, Solver(*problem).run(beats).potential_mv)


@settings(max_examples=10)
@given(seed=seeds, regular=st.booleans())
def test_pose_numbering_and_fibre_signs_do_not_matter(random_problem, seed, regular):
    points_mm, tets, tissue, _ = random_problem(seed, regular)
    rng = np.random.default_rng(seed)
    order, turn = rng.permutation(len(points_mm)), Rotation.from_rotvec(rng.normal(size=3))
    moved_mm = turn.apply(points_mm) + 100
    fields = {name: value[order] if np.ndim(value) else value for name, value in vars(tissue).items()}
    fields["fibres"] = turn.apply(fields["fibres"]) * rng.choice([-2, 3], (len(order), 1))
    moved = Solver(moved_mm[order], np.argsort(order)[tets][:, [1, 0, 2, 3]], Tissue(**fields))
    expected_ms = Solver(points_mm, tets, tissue).run([[Stimulus(points_mm[0], radius_mm=6.5)]]).lat_ms[0]
    lat_ms = moved.run([[Stimulus(moved_mm[0], radius_mm=6.5)]], lat_only=True).lat_ms[0]
    assert_allclose(lat_ms, expected_ms[order], atol=0.3)  # the estimate of stiffness may add a stage


@given(step_ms=st.floats(0.05, 2), decay_per_ms=st.floats(0.01, 5000))
def test_stages_are_stable_and_second_order(step_ms, decay_per_ms):
    stages, share = stable_stages(step_ms, decay_per_ms)
    rates = -np.r_[0.02 / step_ms, np.linspace(0, decay_per_ms, 2000)]
    y = older = np.ones_like(rates)
    for gain, momentum in stages:
        y, older = y + gain * rates * y + momentum * (y - older), y
    growth = 1 + share * (y - 1)
    assert abs(growth).max() <= 1
    assert growth[0] == pytest.approx(np.exp(-0.02), abs=2e-6)  # first order would be off by 1e-4


@settings(max_examples=6)
@given(seed=seeds, regular=st.booleans())
def test_diffusion_never_amplifies_and_its_stiffness_is_not_underestimated(random_problem, seed, regular):
    graph, volume_mm3 = assemble(Medium.of(*random_problem(seed, regular)[:3]))
    laplacian = (np.diag(graph.sum(axis=1)) - graph.toarray()) / np.sqrt(np.outer(volume_mm3, volume_mm3))
    rates = np.linalg.eigvalsh(laplacian)
    assert rates[0] > -1e-6
    assert rates[-1] <= fastest_decay_per_ms(graph, volume_mm3) < 1.05 * rates[-1]


def test_refinement_fills_the_same_space_with_matching_faces(irregular_slab):
    fine = refined(Medium.of(*irregular_slab([8, 6, 4], 2), Tissue(0.5, 0.5)))
    corners_mm = fine.points_mm[fine.tets]
    assert abs(np.linalg.det(corners_mm[:, 1:] - corners_mm[:, :1])).sum() / 6 == pytest.approx(8 * 6 * 4)
    faces = np.sort(fine.tets[:, [[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]]].reshape(-1, 3))
    faces, counts = np.unique(faces, axis=0, return_counts=True)
    outer_mm = fine.points_mm[faces[counts == 1]]
    assert counts.max() == 2
    assert ((outer_mm == 0).all(axis=1) | (outer_mm == [8, 6, 4]).all(axis=1)).any(axis=1).all()


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="reads x86 assembly")
def test_the_batch_kernel_is_vectorised():
    kernel = numba.njit(kernels._diffuse_batch.py_func)  # cached code cannot be inspected
    none, y = np.zeros(0, np.int64), aligned(0)
    kernel(none, none, none.astype(np.uint32), y, y, y, np.float32(1), np.float32(1), y)
    assembly = kernel.inspect_asm(kernel.signatures[0])
    assert "subps" in assembly
    assert "subss" not in assembly
