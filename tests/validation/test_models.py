"""What holds for any weights."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import MultivariateNormal, Normal
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.testing import assert_close

from cardiotwin.meta.elbo import Gaussian
from cardiotwin.meta.transitions import GruRes, NeuralOde, RgnRes
from cardiotwin.validation import disentanglement, flow, smoke
from cardiotwin.validation.baselines import kvae
from cardiotwin.validation.catalogue import GRAVITY_MODELS
from cardiotwin.validation.datasets import MIXED_PHYSICS, Dataset, film
from cardiotwin.validation.episodic import forecast
from cardiotwin.validation.flow_data import MODES, FlowFrames, Windows
from cardiotwin.validation.flow_variations import VariedWindows, large_eddies
from cardiotwin.validation.forecaster import cross_entropy, sample_frames
from cardiotwin.validation.frames import Episode
from cardiotwin.validation.odes import SYSTEMS

BUILDERS = {name: entry.build for name, entry in GRAVITY_MODELS.items() if "res-" not in name and "single" not in name}
BUILDERS |= {f"flow {name}": build for name, (build, _) in flow.MODELS.items()}


@pytest.fixture(scope="module")
def episodes():
    frames = FlowFrames(torch.from_numpy(smoke.simulate(3, 160)) / 5, MODES)
    series = torch.arange(35, 160).view(5, 1, 25)
    rng = np.random.default_rng(0)
    return film(MIXED_PHYSICS[::4], 8, rng).episode(rng, 4, 2), Episode(
        frames, series[2:], series[:2], torch.ones(1, 1)
    )


@pytest.fixture(params=BUILDERS)
def case(request, episodes):
    torch.manual_seed(0)
    return request.param, BUILDERS[request.param](), episodes["flow" in request.param]


def test_a_forecast_depends_on_the_first_frames_and_on_the_supports_as_a_set(case):
    name, model, episode = case

    def changed(**parts):
        return not torch.allclose(forecast(model, replace(episode, **parts))[0], original, rtol=1e-4, atol=1e-5)

    original = forecast(model.eval(), episode)[0]
    first, later = episode.queries.split([model.observed, episode.queries.shape[-1] - model.observed], dim=-1)
    assert original.isfinite().all()
    assert not changed(supports=episode.supports.flip(0))
    assert not changed(supports=episode.supports.repeat_interleave(2, 0))
    assert not changed(queries=torch.cat([first, later.flip(0)], dim=-1))
    assert not changed(parameters=episode.parameters + 1)
    assert changed(queries=torch.cat([first.flip(0), later], dim=-1))
    adapts = "meta" in name or name.endswith("ours")
    assert torch.equal(forecast(model, replace(episode, supports=episode.supports[:1]))[0], original) != adapts


def test_every_weight_receives_a_gradient(case):
    _, model, episode = case
    model.loss(episode, 0, 1).backward()
    assert [name for name, weight in model.named_parameters() if not 0 < weight.grad.abs().sum() < torch.inf] == []


@pytest.mark.parametrize("transition", [GruRes, RgnRes, NeuralOde])
@pytest.mark.parametrize("context_size", [0, 3])
def test_every_single_weight_of_a_transition_receives_a_gradient(transition, context_size):
    torch.manual_seed(0)
    step = transition(4, context_size, 16)
    step(torch.randn(30, 4), torch.randn(30, 3) if context_size else None).square().sum().backward()
    assert all(weight.grad.all() for weight in step.parameters())


def test_the_neural_ode_converges_at_fourth_order():
    torch.manual_seed(0)
    ode, state = NeuralOde(4, 0, 16).double(), torch.randn(50, 4).double()
    ode.network[-1].weight.data *= 5
    ends = []
    for ode.substeps in (4, 8, 64):
        ends.append(ode(state, None).detach())
    assert np.log2(float((ends[0] - ends[2]).norm() / (ends[1] - ends[2]).norm())) == pytest.approx(4, abs=0.5)


def test_the_kl_divergence_matches_monte_carlo_from_posterior_to_prior():
    torch.manual_seed(0)
    q, p = Gaussian(torch.tensor([0.5, -1.0]), torch.tensor([-1.0, 0.2])), Gaussian(torch.zeros(2), torch.ones(2) / 2)
    draws = Gaussian(q.mean.expand(200_000, 2), q.log_scale).sample()
    log_q, log_p = (Normal(law.mean, law.log_scale.exp()).log_prob(draws).sum(-1) for law in (q, p))
    assert q.divergence(p).item() == pytest.approx((log_q - log_p).mean().item(), abs=0.01)
    assert p.divergence(q) > 2 * q.divergence(p)


@given(st.integers(0, 10_000), st.integers(1, 15), st.integers(1, 30))
def test_no_series_is_both_support_and_query(seed, supports, queries):
    episode = Dataset(None, torch.arange(120).view(40, 3, 1), None).episode(
        np.random.default_rng(seed), supports, queries
    )
    assert len(episode.supports) == supports and not torch.isin(episode.queries, episode.supports).any()


@given(st.integers(0, 10_000), st.sampled_from([range(350), range(50), range(400, 450)]))
def test_a_flow_support_shares_no_frame_with_a_query(seed, starts):
    windows = Windows(None, torch.arange(25, 500).unfold(0, 25, 1)[:, None], None, starts)
    episode = windows.episode(np.random.default_rng(seed), 5, 3)
    assert not torch.isin(episode.queries, episode.supports).any()
    assert episode.supports.max() < 400  # the seen runs' test frames are never supports


@given(st.integers(0, 10_000))
def test_varied_flow_windows_keep_one_pace_per_run_and_stay_apart_and_within_the_training_frames(seed):
    clock = torch.ones(500, 16, 16)
    clock[:, 1] = torch.arange(500.0)[:, None]  # the first row of modes shows the factor, the second the time
    frames = SimpleNamespace(spectrum=clock.flatten(1), modes=16)
    windows = VariedWindows(frames, torch.arange(25, 500).unfold(0, 25, 1)[:, None], None)
    episode = windows.episode(np.random.default_rng(seed), 5, 3)
    eddies = large_eddies(torch.cat([episode.supports, episode.queries])[:, 0], episode.frames)
    times = eddies[..., 1, 0] / eddies[..., 0, 0]
    pace = times.diff().mean()
    assert 0.7 < pace < 1.42 and times.max() <= 398
    assert_close(times.diff(), pace.expand(8, 24), atol=1e-3, rtol=0)
    assert (times[:5, None, :, None] - times[5:, None]).abs().min() >= 1


def test_frames_are_sampled_by_their_weight_in_the_loss():
    torch.manual_seed(0)
    queries = torch.arange(20).expand(20_000, 1, 20)
    states, times = sample_frames(queries.movedim(-1, 0)[..., None].float(), queries)
    assert torch.equal(states[..., 0].long(), times)
    assert_close(times.ravel().bincount() / times.numel(), torch.tensor([0.1] + [1 / 19] * 19) / 1.1, atol=3e-3, rtol=0)


def test_the_quick_cross_entropy_has_the_usual_value_and_gradient():
    torch.manual_seed(0)
    logits, pixels = (2 * torch.randn(3, 2, 50)).requires_grad_(), (torch.rand(3, 2, 50) > 0.8).float()
    quick, usual = cross_entropy(logits, pixels), 50 * binary_cross_entropy_with_logits(logits, pixels)
    assert_close(quick, usual, rtol=1e-4, atol=0)
    assert_close(torch.autograd.grad(quick, logits), torch.autograd.grad(usual, logits))


@torch.no_grad()
def test_the_kalman_filter_gives_the_joint_density_of_the_codes():
    torch.manual_seed(0)
    model, codes = kvae.KalmanVae(), torch.randn(2, 1, kvae.CODES)
    model.transitions[:], model.emissions[:] = 0.3 * torch.randn(8, 8), torch.randn(4, 8) / 4
    move, show, first = model.transitions[0], model.emissions[0], kvae.FIRST_VARIANCE * torch.eye(8)
    paths, both = torch.cat([torch.eye(8), move]), torch.block_diag(show, show)
    states = paths @ first @ paths.T + torch.block_diag(torch.zeros(8, 8), model.log_state_noise.exp().diag())
    law = MultivariateNormal(torch.zeros(8), both @ states @ both.T + model.log_code_noise.exp().repeat(2).diag())
    assert_close(2 * model.filter(codes)[1] - 4 * np.log(2 * np.pi), law.log_prob(codes.ravel()), atol=0.01, rtol=0)


def test_the_oscillators_loss_is_their_error_on_the_spectrum(episodes):
    torch.manual_seed(0)
    model, frames = flow.Oscillators(), episodes[1].frames
    smooth = replace(frames, pixels=frames.synthesise(frames.spectrum).view_as(frames.pixels))
    episode = replace(episodes[1], frames=smooth)
    rmse = flow.flow_scores(*forecast(model, episode))["rmse"].mean().item()
    assert model.loss(episode, 0, 1).item() == pytest.approx(rmse * smooth.pixels[0].numel() ** 0.5, rel=0.01)


@pytest.mark.parametrize("name", disentanglement.MODELS)
def test_only_supervised_models_use_the_true_parameters(name):
    model, windows = disentanglement.MODELS[name](SYSTEMS["three-bodies"]), torch.randn(4, 60, 6)
    losses = set()
    for parameters in (1.9, 2.1):
        torch.manual_seed(0)
        losses.add(model.loss(windows[:, :50], windows[:, 50:], torch.full((4, 4), parameters), 0.0).item())
    assert len(losses) == (2 if name.endswith("sd") else 1)
    assert model.roll_out(windows[:, :50], 25).shape == (4, 25, 6)
