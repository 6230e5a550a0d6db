"""What the network is shown of the recordings, as values on the graph's nodes."""

import math

import torch
from torch import Tensor

from cardiotwin.network.basis import Basis
from cardiotwin.network.clock import EDGE_FIELDS, travel
from cardiotwin.network.closed_form import Comparison, Fit
from cardiotwin.network.convolution import Stencils
from cardiotwin.network.evidence import Evidence
from cardiotwin.network.fronts import DELAY, LOG_TAU_MS

SMOOTHING_STEPS = (0, 1, 3, 8)  # each on top of the last
TYPICAL_LOG_DURATION = math.log(290.0)
USUAL_SHORTENING = 0.1  # of the log duration; three quarters of a typical cohort heart lie within it
SUPPORT_FEATURES = 9
SURVEY_FEATURES = 4 * len(SMOOTHING_STEPS) + 5
FIT_FEATURES = EDGE_FIELDS + 7


def mean_log_duration(evidence: Evidence) -> Tensor:
    return evidence.log_duration.nanmedian().nan_to_num(TYPICAL_LOG_DURATION)


def _duration_departures(stencils: Stencils, evidence: Evidence, node_count: int) -> Tensor:
    """In the cohort only the rim of a scar recovers very early. In life, so does ischaemic muscle that is no scar."""
    departure = evidence.log_duration - mean_log_duration(evidence)
    if departure.isnan().all():
        return departure
    unfired = evidence.all_points.gather(1 - evidence.states[:, :1], node_count)
    beside_scar = evidence.points.read(stencils.smooth(unfired))[:, 0] > 1e-3
    return torch.where(beside_scar, departure, departure.clamp(min=-USUAL_SHORTENING))


@torch.no_grad()
def survey_features(stencils: Stencils, evidence: Evidence, node_count: int) -> Tensor:
    """(node, SURVEY_FEATURES): where tissue was found alive or silent and how long it stays excited, at four scales."""
    duration = (8 * _duration_departures(stencils, evidence, node_count)).asinh()
    recovered = duration.isfinite()
    durations = evidence.points.gather(torch.stack([duration.nan_to_num(), recovered.float()], dim=1), node_count)
    sums = torch.cat([evidence.all_points.gather(evidence.states, node_count), durations], dim=1) / evidence.beat_count
    features = []
    for steps in SMOOTHING_STEPS:
        for _ in range(steps):
            sums = stencils.smooth(sums)
        alive, silent, blank, duration_sum, duration_count = sums.T
        looked = alive + silent + blank + 1e-3
        features += [
            3 * silent / looked,
            3 * blank / looked,
            looked.log() / 2 + 1.5,
            duration_sum / (duration_count + 1e-3),
        ]
    overall = [
        evidence.tagged_share,
        math.log(evidence.beat_count) - 1,
        math.log(len(evidence.states) / evidence.beat_count) / 2 - 2.5,
        float(evidence.timed_from_stimulus.float().mean()),
        float(recovered.any()),
    ]
    return torch.cat([torch.stack(features, dim=1), sums.new_tensor(overall).expand(node_count, -1)], dim=1)


@torch.no_grad()
def support_features(evidence: Evidence, seen: Comparison, misfit: Tensor) -> Tensor:
    """(beat, node, SUPPORT_FEATURES): residuals where they were measured, and carried back along the wave's paths."""
    clock, lattice, shape = seen.clock, seen.clock.lattice, (len(seen.waves), evidence.beat_count)
    residual = torch.asinh(seen.residual / (misfit + 0.1))
    amounts = torch.stack([torch.ones_like(residual), residual, residual.abs()], dim=1)
    count, local, local_size = evidence.points.spread(amounts, evidence.beat, shape).unbind(-1)
    # The adjoint of the clock: how much of each electrode's time was spent at each node.
    loads = evidence.points.spread(amounts * seen.travel.exp()[:, None], evidence.beat, shape)
    adjoints = clock.solver.solve(loads.flatten(1)).view_as(loads)
    paths, carried, carried_size = (clock.drain[:, None, None] * seen.waves[..., None] * adjoints).unbind(-1)
    node_travel = travel(seen.waves)
    rise = lattice.differences(node_travel).clamp(-3, 3)
    around, along = (lattice.planar_steps.transpose @ rise).view(len(node_travel), 2, -1).unbind(1)
    flow = around**2 + along**2 + 1e-3
    mean_carried = 2 * carried / (paths + 0.02)
    features = [
        (count + 0.01).log() / 2 + 2,
        local / (count + 0.05),
        local_size / (count + 0.05),
        (paths + 1e-3).log() / 2 + 1,
        mean_carried,
        carried_size / (paths + 0.02),
        mean_carried * (around**2 - along**2) / flow,
        mean_carried * 2 * around * along / flow,
        torch.exp(-node_travel.clamp(min=0) / 2),
    ]
    return torch.stack(features, dim=-1).transpose(0, 1).contiguous()


@torch.no_grad()
def fit_features(basis: Basis, fit: Fit, draws: Tensor) -> Tensor:
    """(node, FIT_FEATURES): what the closed-form step changed, and how sure it is."""
    change, timing = basis.expand(fit.coefficients)
    doubt = basis.by_field[0] @ (fit.root @ draws)[: basis.sizes[0]]
    doubt = (doubt - doubt.mean(0)).square().mean(1, keepdim=True).log() / 2 + 1.5
    overall = torch.cat([fit.roughness, 2 * (fit.log_tau + timing[:1] - LOG_TAU_MS)]).expand(len(change), -1)
    return torch.cat(
        [(3 * change[:, :EDGE_FIELDS]).asinh(), (8 * change[:, DELAY, None]).asinh(), doubt, overall], dim=1
    )
