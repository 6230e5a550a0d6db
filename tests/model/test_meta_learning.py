from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cardiotwin.cohort.recordings import SURFACES, VOLUME, Protocol
from cardiotwin.meta.elbo import Gaussian
from cardiotwin.meta.episodes import split_series
from cardiotwin.meta.set_encoder import SetEncoder
from cardiotwin.network.model import MetaModel
from cardiotwin.network.weights import load_model
from cardiotwin.network.weights import shipped as shipped_file
from cardiotwin.training.episodes import make_episode
from cardiotwin.training.objective import Objective


@pytest.fixture(scope="module")
def shipped():
    return load_model(None, MetaModel(), "meta").network.requires_grad_(False)


def episodes(patients, protocol):
    return [make_episode(np.random.default_rng(n), patient, protocol, False) for n, patient in enumerate(patients)]


def errors(model, episode):
    objective = Objective(model, episode)
    error_ms, half_width_ms, _ = objective.errors(objective.adapted)
    return error_ms.abs(), half_width_ms


def mean_error_ms(model, some_episodes):
    return np.mean([errors(model, episode)[0].mean() for episode in some_episodes])


def test_the_divergence_matches_a_monte_carlo_estimate_in_its_direction():
    torch.manual_seed(0)
    q, p = (Gaussian(torch.randn(3).expand(200_000, 3), torch.full((200_000, 3), scale)) for scale in (-0.7, 0.3))
    draws = q.sample()
    log_q, log_p = (torch.distributions.Normal(g.mean, g.log_scale.exp()).log_prob(draws).sum(1) for g in (q, p))
    assert float(q.divergence(p)[0]) == pytest.approx(float((log_q - log_p).mean()), abs=0.02)
    assert abs(q.divergence(p)[0] - p.divergence(q)[0]) > 0.5


@given(st.integers(1, 10), st.integers(0, 1000))
def test_a_set_has_no_order_and_repeats_change_nothing(size, seed):
    torch.manual_seed(seed)
    encoder, members = SetEncoder(torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh())), torch.randn(size + 1, 3)
    torch.testing.assert_close(encoder(members[torch.randperm(size + 1)].repeat(2, 1)), encoder(members))
    torch.testing.assert_close(encoder.extended(encoder(members[:-1]), size, members[-1]), encoder(members))


@given(st.integers(2, 20), st.integers(1, 25), st.integers(1, 8))
def test_no_series_is_both_support_and_query(count, supports, queries):
    support, query = split_series(np.random.default_rng(count), count, supports, queries)
    assert len(support) and len(query) and not set(support) & set(query)


def test_every_weight_gets_a_gradient(virtual_patients):
    torch.manual_seed(0)
    model = MetaModel()
    for episode in episodes(virtual_patients, Protocol(2, 200, VOLUME, recovery=True)):
        Objective(model, episode).loss(np.random.default_rng(0)).backward()
    idle = {name for name, weight in model.named_parameters() if weight.grad is None or not weight.grad.any()}
    idle = {name for name in idle if not name.startswith("clue_encoder.")}  # it is trained afterwards
    assert idle <= {"closed_form.shell_log_scales"}  # used only where the mesh is a shell


def test_the_shipped_weights_are_small():
    assert shipped_file("meta").stat().st_size < 10e6


def test_the_order_of_the_supports_does_not_matter(shipped, virtual_patients):
    episode = episodes(virtual_patients, Protocol(4, 60, SURFACES, same_points=False, timed_from_stimulus=False))[0]
    backwards = replace(episode, supports=episode.supports[::-1])
    for forward, backward in zip(errors(shipped, episode), errors(shipped, backwards), strict=True):
        assert (forward - backward).abs().mean() < 0.02


def test_error_falls_with_more_recordings_and_more_points(shipped, virtual_patients):
    by_beats = [mean_error_ms(shipped, episodes(virtual_patients, Protocol(n, 60, SURFACES))) for n in (1, 3, 10)]
    by_points = [mean_error_ms(shipped, episodes(virtual_patients, Protocol(3, n, SURFACES))) for n in (20, 1000)]
    assert by_beats[0] > by_beats[1] > by_beats[2]
    assert by_points[0] > by_points[1]


def test_intervals_cover_and_widen_where_nothing_was_measured(shipped, virtual_patients):
    def pooled(protocol):
        return [
            torch.cat(x) for x in zip(*(errors(shipped, e) for e in episodes(virtual_patients, protocol)), strict=True)
        ]

    error_ms, half_width_ms = pooled(Protocol(5, 120, SURFACES))
    assert 0.8 < (error_ms < half_width_ms).float().mean() < 0.98
    assert (error_ms < half_width_ms / 2).float().mean() < 0.8
    assert pooled(Protocol(5, 120, SURFACES, covered_share=0.3))[1].mean() > 1.2 * half_width_ms.mean()
