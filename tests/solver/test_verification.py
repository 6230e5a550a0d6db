"""Against known answers. `pytest -rP` prints the figures of the table in docs/solver.md."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.io import loadmat
from scipy.spatial.transform import Rotation

from pde_sim import Solver, Stimulus, Tissue, duration_scale_for, refinements_needed, slab

TURN = Rotation.from_rotvec([0.4, -0.9, 0.7])
ALONG, ACROSS = [1, 0, 0], [0, 0.8, 0.6]
# The speed expected in x, the speeds along and across fibres, and the fibre
WAVES = [
    *((speed, speed, speed, ALONG) for speed in (0.3, 0.6, 1.0)),
    *((along, along, 0.3, ALONG) for along in (0.6, 1.0)),
    *((across, along, across, ACROSS) for along, across in [(0.6, 0.3), (1.0, 0.5), (1.0, 0.3)]),
]


@pytest.mark.parametrize("kind", ["regular", "unstructured"])
@pytest.mark.parametrize(("spacing_mm", "tolerance"), [(2.0, 0.03), (0.5, 0.01)])
def test_planar_speed_is_the_one_asked_for(kind, spacing_mm, tolerance, irregular_slab, planar_speed):
    """With the refinement that `simulate` chooses, which only the strongest anisotropy on the coarse mesh needs."""
    turn = Rotation.identity() if kind == "regular" else TURN
    errors = []
    for expected, along, across, fibre in WAVES:
        size_mm = [160 * expected, 4 * spacing_mm, 4 * spacing_mm]
        points_mm, tets = (slab if kind == "regular" else irregular_slab)(size_mm, spacing_mm)
        mesh = turn.apply(points_mm), tets, Tissue(along, across, turn.apply(fibre))
        refinements = refinements_needed(*mesh)
        assert refinements == (kind == "unstructured" and spacing_mm == 2 and along / across > 3)
        errors.append(planar_speed(*mesh, turn.apply(ALONG), refinements=refinements) / expected - 1)
    print("speed errors, %:", np.round(100 * np.array(errors), 2))
    assert np.abs(errors).max() < tolerance


def smooth_start_mv(spacing_mm, step_ms):
    """The potential every 2 mm along a bar, 24 ms after a smooth start."""
    points_mm, tets = slab([48, spacing_mm, spacing_mm], spacing_mm)
    x_mm = points_mm[:, 0]
    probes = np.flatnonzero((x_mm % 2 == 0) & ~points_mm[:, 1:].any(axis=1))
    initial_state = [np.exp(-((x_mm / 12) ** 2)), 0 * x_mm]
    solver = Solver(points_mm, tets, Tissue(0.4, 0.4), step_ms=step_ms)
    return solver.run([[]], 24, frame_ms=24, probes=probes, initial_state=initial_state).potential_mv[0, -1]


@pytest.mark.parametrize(
    "levels",
    [[(2, 0.25), (1, 0.25), (0.5, 0.25), (0.25, 0.25)], [(1, 2), (1, 1), (1, 0.5), (1, 0.25)]],
    ids=["space", "time"],
)
def test_convergence_is_second_order(levels):
    changes_mv = np.linalg.norm(np.diff([smooth_start_mv(*level) for level in levels], axis=0), axis=1)
    order = -np.polyfit(range(len(changes_mv)), np.log2(changes_mv), 1)[0]
    print(f"order {order:.2f}")
    assert order == pytest.approx(2, abs=0.2)


def exact_cell(state, duration_ms):
    """One cell by a tight solve of the published equations: the times at which it repolarises, and its last state."""

    def slope(_, state):
        u, v = state
        recovery = (0.002 + 0.2 * v / (u + 0.3)) * (-v - 8 * u * (u - 0.15 - 1))
        return np.array([8 * u * (u - 0.15) * (1 - u) - u * v, recovery]) / 12.9

    def repolarizes(_, state):
        return state[0] - 0.1

    repolarizes.direction = -1
    solved = solve_ivp(slope, (0, duration_ms), state, "DOP853", rtol=1e-10, atol=1e-12, events=repolarizes)
    return solved.t_events[0], solved.y[:, -1]


def test_duration_and_restitution_match_a_tight_solve():
    """A uniform cube is one cell. Each S2 comes after a first beat that the solver ran itself."""
    points_mm, tets = slab([2, 2, 2], 2)
    solver, pulse_ms = Solver(points_mm, tets, Tissue(0.6, 0.6)), 2.0

    def exact_beat(v, interval_ms):
        def held(_, v):
            return (0.002 + 0.2 * v / 1.3) * (1.2 - v) / 12.9

        v = solve_ivp(held, (0, pulse_ms), [v], rtol=1e-10).y[0, -1]
        crossings_ms, state = exact_cell([1, v], interval_ms - pulse_ms)
        return crossings_ms[0] + pulse_ms, state[1]

    durations_ms, errors_ms = [], []
    for coupling_ms in (380, 420, 500, 700, 1000):
        first_ms, v = exact_beat(0, coupling_ms)
        beat = [Stimulus([0, 0, 0], start_ms, 10, pulse_ms) for start_ms in (0, coupling_ms)]
        solution = solver.run([beat], frame_ms=0.5, probes=[0])
        potential_mv = solution.potential_mv[0, :, 0]
        last = np.flatnonzero(potential_mv > -70)[-1]
        end_ms = np.interp(70, -potential_mv[last : last + 2], solution.time_ms[last : last + 2])
        durations_ms.append(end_ms - coupling_ms)
        errors_ms += [solution.repolarization_ms[0, 0] - first_ms, durations_ms[-1] - exact_beat(v, 600)[0]]
    print(f"first {first_ms:.1f} ms, then {np.round(durations_ms)}; worst error {np.abs(errors_ms).max():.2f} ms")
    assert np.abs(errors_ms).max() < 0.5
    assert (np.diff(durations_ms) > 5).all()


@pytest.mark.parametrize("duration_ms", [150, 250, 450])
def test_duration_scale_gives_the_duration_asked_for(duration_ms):
    points_mm, tets = slab([120, 2, 2], 2)
    tissue = Tissue(0.5, 0.5, duration_scale=duration_scale_for(duration_ms))
    solution = Solver(points_mm, tets, tissue).run([[Stimulus([0, 0, 0])]], probes=[])
    measured_ms = (solution.repolarization_ms - solution.lat_ms)[0, points_mm[:, 0] == 60]
    assert measured_ms == pytest.approx(duration_ms, rel=0.01)


def test_published_cable(shared):
    """The cable of EP-PINNs, from its fifth frame on. Its D is 0.1 mm^2 per time unit, a is 0.01 and b is 0.15."""
    cable = loadmat(shared / "data/ep-pinns/data_1d_left.mat")
    u, v = cable["Vsav"][4:], cable["Wsav"][4:]
    points_mm, tets = slab([19.9, 0.1, 0.1], 0.1)
    place = np.rint(points_mm[:, 0] / 0.1).astype(int)
    speed_m_s = np.sqrt(2 * 8 * 0.1) * 0.35 / 12.9
    tissue = Tissue(speed_m_s, speed_m_s, threshold=0.01, recovery_threshold=0.15)
    solver = Solver(points_mm, tets, tissue, step_ms=0.25, calibrated=False)
    solution = solver.run([[]], 12.9 * (len(u) - 1), frame_ms=12.9, initial_state=[u[0, place], v[0, place]])
    rms = np.sqrt(np.mean(((solution.potential_mv[0] + 80) / 100 - u[:, place]) ** 2))
    print(f"RMS {rms:.4f}")
    assert rms < 0.01


def test_cross_field_s2_starts_a_spiral_only_in_the_wake_of_s1():
    points_mm, tets = slab([120, 120, 1.5], 1.5)
    s1 = Stimulus([-1e4, 60, 0], radius_mm=1e4 + 4)
    beats = [[s1, Stimulus([0, 0, 0], start_ms, radius_mm=70, duration_ms=4)] for start_ms in (520, 1200)]
    solution = Solver(points_mm, tets, Tissue(0.2, 0.2)).run(beats, 2500, frame_ms=100)
    assert solution.potential_mv[1, -1].max() < -79
    assert solution.reentrant.tolist() == [True, False]

    # Once around the sheet's edge, the phase in the plane of two delayed potentials turns once: there is one core.
    now, earlier = (solution.potential_mv[0, frame].reshape(81, 81, 2)[..., 0] for frame in (-1, -2))
    phase = np.angle(now + 50 + 1j * (earlier + 50))
    edge = np.r_[phase[0], phase[:, -1], phase[-1, ::-1], phase[::-1, 0]]
    assert abs(np.unwrap(edge)[-1] - edge[0]) == pytest.approx(2 * np.pi, rel=1e-3)
