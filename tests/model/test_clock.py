from dataclasses import replace

import numpy as np
import pytest
import torch

from cardiotwin.cohort.patient import EPICARDIUM
from cardiotwin.cohort.recordings import Protocol
from cardiotwin.network.clock import DRAIN, FIELDS, SPEED, Clock, Lattice, Points, Sources, travel
from cardiotwin.network.closed_form import _jacobian, compare
from cardiotwin.network.evidence import Evidence
from cardiotwin.network.model import Domain, MetaModel
from cardiotwin.training.episodes import make_episode


@pytest.fixture(scope="module")
def patient(virtual_patients):
    return next(patient for patient in virtual_patients if patient.wall.source == "wall")


@pytest.fixture
def tissue(patient):
    torch.manual_seed(0)
    return 0.3 * torch.randn(len(patient.graph.volume), FIELDS)


def times(patient, tissue):
    waves, _ = Clock(Lattice(patient.graph), tissue).waves(Sources.of(patient.sites[:3]).points)
    return travel(Points.of(patient.points).read(waves))


def test_the_banded_solve_is_accurate_over_many_orders_of_magnitude(patient, tissue):
    tissue[:, DRAIN] += 1
    lattice = Lattice(patient.graph)
    clock = Clock(lattice, tissue)
    matrix = torch.zeros(lattice.node_count, lattice.node_count, dtype=torch.double)
    matrix[tuple(lattice.edges)] = -clock.conductance.double()
    matrix = matrix + matrix.T
    matrix += (clock.drain - matrix.sum(1)).diag()
    source = torch.eye(lattice.node_count)[:, :1]
    exact = torch.linalg.solve(matrix, source.double())
    assert exact.max() / exact.min() > 1e8
    torch.testing.assert_close(clock.solver.solve(source).double(), exact, rtol=1e-3, atol=0)


def test_a_wave_takes_as_long_one_way_as_the_other(patient, tissue):
    sites = Sources.of(patient.sites).points
    waves, response = Clock(Lattice(patient.graph), tissue).waves(sites)
    between = travel(sites.read(waves) * response)
    torch.testing.assert_close(between, between.T, rtol=0, atol=1e-3)


def test_speed_follows_the_square_root_of_conductance(patient, tissue):
    slow, fast = torch.zeros_like(tissue), torch.zeros_like(tissue)
    slow[:, SPEED], fast[:, SPEED] = np.log(2), np.log(4)
    slope = np.polyfit(times(patient, fast).ravel(), times(patient, slow).ravel(), 1)[0]
    assert slope == pytest.approx(np.sqrt(2), rel=0.08)


def test_the_adjoint_gradient_matches_finite_differences(patient, tissue):
    direction = torch.rand_like(tissue) * torch.tensor([1, -1, 1, 1, -1])
    (gradient,) = torch.autograd.grad(times(patient, tissue.requires_grad_()).mean(), tissue)
    ahead, behind = (times(patient, tissue.detach() + step * direction).mean() for step in (0.01, -0.01))
    assert float((gradient * direction).sum()) == pytest.approx(float(ahead - behind) / 0.02, rel=0.005)


@torch.no_grad()
def test_the_closed_form_jacobian_matches_finite_differences(patient):
    torch.manual_seed(0)
    model, domain = MetaModel(), Domain(patient.graph)
    episode = make_episode(np.random.default_rng(0), patient, Protocol(2, 40, (EPICARDIUM,)), augment=False)
    evidence, prior = Evidence(patient.graph, episode.supports), model.population(domain)

    def run(coefficients):
        conduction = replace(prior.fit, coefficients=coefficients).apply(domain.basis, prior.tissues[0].conduction)
        seen = compare(conduction.clock(domain.lattice), conduction, evidence, torch.zeros(2))
        return seen, evidence.sum_rows(seen.arrival * conduction.tau_ms) / prior.fit.log_tau.exp()

    jacobian = _jacobian(domain.basis, evidence, run(prior.fit.coefficients)[0], torch.ones(len(evidence.row)))
    for block in torch.eye(len(domain.basis.sizes)):  # each field in turn, then the timing
        step = 0.02 * torch.randn(domain.basis.size) * block.repeat_interleave(torch.tensor(domain.basis.sizes))
        measured = (run(step)[1] - run(-step)[1]) / 2
        assert (jacobian @ step - measured).norm() <= 0.15 * measured.norm() + 1e-6
