import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

from cardiotwin.validation import mechanics, smoke
from cardiotwin.validation.datasets import GRAVITY_16, MIXED_PHYSICS, film
from cardiotwin.validation.episodic import TEST_STREAM, TRAINING_STREAM, stream
from cardiotwin.validation.flow_data import FlowFrames
from cardiotwin.validation.odes import SYSTEMS, TIME_STEP


@given(st.floats(8, 24), st.floats(-10, 10), st.floats(-4, 4))
def test_the_ball_follows_a_finely_stepped_simulation(start, velocity, gravity):
    track = mechanics.bounce(np.array([start]), np.array([velocity]), gravity, mechanics.FRAMES)[0]
    (low, high), step, x, v = mechanics.WALLS, mechanics.FRAME_TIME / 400, start, velocity
    for position in track:
        assert position == pytest.approx(x, abs=0.05)
        for _ in range(400):
            x, v = x + step * (v + gravity * step / 2), v + gravity * step
            if not low <= x <= high:
                x, v = 2 * min(max(x, low), high) - x, -v


def test_a_ball_lights_25_pixels_around_its_rounded_centre():
    tracks = mechanics.ball_tracks(np.random.default_rng(0), 200, np.array(GRAVITY_16[0].gravity))
    data = film(GRAVITY_16[:1], 200, np.random.default_rng(0))
    moments = data.frames.moments[data.series[:, 0]]
    assert_allclose(moments[..., :2], tracks.round())
    assert (moments[..., 2] == 25).all()
    assert (tracks.round().min(), tracks.round().max()) == mechanics.WALLS
    assert np.abs(np.diff(tracks[:, :2, 1])).max() == pytest.approx(2, abs=0.05)


def test_the_tasks_are_split_as_specified():
    roles = [task.role for task in GRAVITY_16]
    assert [j for j, role in enumerate(roles) if role == "unseen"] == [4, 9, 10, 12]
    assert roles.count("training") == 10
    assert all(3 <= np.hypot(*task.gravity) <= 4 for task in GRAVITY_16)
    unseen = [(task.family, task.friction) for task in MIXED_PHYSICS if task.role == "unseen"]
    assert unseen == [("ball", 0), ("pendulum", 0.1), ("spring", 0.1)]


def test_test_data_differ_from_training_data_and_between_seeds():
    draws = [stream(TRAINING_STREAM).random()] + [stream(TEST_STREAM, seed).random() for seed in range(5)]
    assert len(set(draws)) == 6


@pytest.mark.parametrize(
    ("states", "potential"),
    [(mechanics.pendulum_states, lambda q: 1.5 * (1 - np.cos(q))), (mechanics.spring_states, lambda q: q**2)],
)
def test_only_friction_takes_energy(states, potential):
    free, damped = (p**2 + potential(q) for q, p in (states(np.random.default_rng(0), 50, f) for f in (0, 0.1)))
    assert_allclose(free / free[:, :1], 1, atol=1e-5)
    assert (np.diff(damped) < 0).all()


def three_body_energy(states, parameters):
    positions, velocities = np.moveaxis(states.reshape(len(states), 2, 3, 2), 1, 0)
    speed_factor, masses = parameters[0], parameters[1:]
    distances = np.linalg.norm(positions - np.roll(positions, 1, 1), axis=-1)
    return speed_factor / 2 * (velocities**2).sum(-1) @ masses - (masses * np.roll(masses, 1) / distances).sum(-1)


INVARIANTS = {
    "pendulum": lambda s, p: s[:, 1] ** 2 / 2 + 9.81 / p[0] * (1 - np.cos(s[:, 0])),
    "lotka-volterra": lambda s, p: p[3] * s[:, 0] - p[2] * np.log(s[:, 0]) + p[1] * s[:, 1] - p[0] * np.log(s[:, 1]),
    "three-bodies": three_body_energy,
}


@pytest.mark.parametrize("name", SYSTEMS)
def test_each_ode_conserves_its_invariant(name):
    system, rng = SYSTEMS[name], np.random.default_rng(0)
    parameters = system.ranges["shift 2"].draw(rng, 5)
    for states, own in zip(system.integrate(system.start(rng, 5), parameters), parameters, strict=True):
        assert np.ptp(states[:, 0]) > 0.3
        assert_allclose(INVARIANTS[name](states, own), INVARIANTS[name](states, own)[0], rtol=1e-4)


def test_the_integrator_agrees_with_scipy():
    ours = SYSTEMS["pendulum"].integrate(np.array([[2.5, 0.0]]), np.array([[1.2]]))[0]
    times = TIME_STEP * np.arange(len(ours))
    path = solve_ivp(
        lambda _, s: [s[1], -9.81 / 1.2 * np.sin(s[0])], (0, 20), ours[0], "DOP853", times, rtol=1e-12, atol=1e-12
    )
    assert_allclose(ours, path.y.T, atol=1e-5)


@pytest.mark.parametrize("name", SYSTEMS)
@pytest.mark.parametrize("shell", ["shift 1", "shift 2"])
def test_shifted_parameters_lie_outside_the_training_range(name, shell):
    low, high = SYSTEMS[name].ranges["in range"].outer
    drawn = SYSTEMS[name].ranges[shell].draw(np.random.default_rng(0), 300)
    assert len(drawn) == 300 and ((drawn < low) | (drawn > high)).any(1).all()


def test_smoke_rises_keeps_its_mass_and_has_no_divergence():
    density, up, right = np.zeros((64, 64)), np.zeros((65, 64)), np.zeros((64, 65))
    density[10:16, 20:27] = 1
    for _ in range(20):
        density, up, right = smoke.advance(density, up, right, 0.1, np.zeros(()))
    assert np.abs(smoke.divergence(up, right)).max() < 1e-12
    assert density.sum() == pytest.approx(42)
    assert density.sum(1) @ np.arange(64) / 42 > 25
    assert not up[[0, -1]].any() and not right[:, [0, -1]].any()


def test_the_eddies_are_an_orthonormal_basis_of_the_flow():
    frames = FlowFrames(torch.from_numpy(smoke.simulate(3, 30)[-2:]), 63)
    assert_allclose(frames.synthesise(frames.spectrum), frames.pixels.flatten(1), atol=1e-4)
    assert_allclose(frames.spectrum.norm(dim=1), frames.pixels.flatten(1).norm(dim=1), rtol=1e-4)
