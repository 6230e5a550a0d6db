"""A personalised heart, and the beats that follow from it. A twin stores one and needs no other weights."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad, softplus

from cardiotwin.network.clock import Lattice, Points, Sources, travel
from cardiotwin.network.fronts import DELAY, FRONT_FEATURES, LATENCY, Conduction, Fronts, Head, warp_terms

SPREAD_FEATURES = FRONT_FEATURES + 6


@dataclass(frozen=True)
class Physiology:
    conduction: Conduction
    field_draws: Tensor  # (node, FIELD_COUNT, draw): departures drawn from the closed-form posterior
    timing_draws: Tensor  # (TIMING_COUNT, draw)
    roughness: Tensor  # (4,), see `Fit.roughness`
    time_zero_known: bool  # else the interval leaves out each beat's delay from its stimulus
    log_duration: Tensor  # (node,), of ms
    spread_head: Head  # per node and beat: two terms of the interval, and a change of duration


@dataclass(frozen=True)
class Beats:
    """Each is (point, beat)."""

    lat_ms: Tensor
    half_width_ms: Tensor | None  # of the 90% interval, if the method has one
    duration_ms: Tensor


class Pacer:
    """Forecasts beats from any site, after one factorisation."""

    def __init__(self, lattice: Lattice, physiology: Physiology) -> None:
        self.physiology, self.lattice = physiology, lattice
        self.clock = physiology.conduction.clock(lattice)
        with torch.no_grad():
            self.conductance_draws = self.clock.conductance[:, None] * lattice.conductance_change(
                physiology.field_draws
            )

    def __call__(self, sites: Sources, points: Points) -> Beats:
        heart = self.physiology
        fronts = heart.conduction.fronts(self.clock, sites)
        variance = self._variance(sites, fronts)
        study = pad(heart.roughness, (0, 1), value=float(heart.time_zero_known)).expand(*variance.shape, -1)
        doubt = torch.cat([variance[..., None].log() / 3 + 1, study], dim=-1)
        kept, added, stretch = heart.spread_head(torch.cat([fronts.features, doubt], dim=-1)).unbind(-1)
        log_half_width = ((2 * kept + 1).exp() * variance + (2 * added - 2).exp()).log() / 2
        stacked = torch.cat([fronts.waves, fronts.lag, log_half_width, heart.log_duration[:, None] + 0.05 * stretch], 1)
        wave_values, lag, log_half_width, log_duration = points.read(stacked).chunk(4, dim=1)
        tau_ms = heart.conduction.tau_ms
        return Beats(self.lat_ms(wave_values, lag), tau_ms.detach() * log_half_width.exp(), log_duration.exp())

    def lat_ms(self, wave_values: Tensor, lag: Tensor) -> Tensor:
        """From the fields of `Fronts`, read at some points."""
        conduction = self.physiology.conduction
        return conduction.tau_ms * softplus(conduction.arrival(travel(wave_values), lag), beta=4)

    @torch.no_grad()
    def _variance(self, sites: Sources, fronts: Fronts) -> Tensor:
        """(node, site) variance of the arrival over the posterior's draws."""
        change = self.departures(sites, fronts)
        if not self.physiology.time_zero_known:
            change -= change[::8].median(0).values
        return change.square().mean(-1).clamp(1e-4, 100)

    @torch.no_grad()
    def departures(self, sites: Sources, fronts: Fronts) -> Tensor:
        """(node, site, draw): how far each of the posterior's draws moves the arrival, in tau and to first order."""
        heart, lattice, waves = self.physiology, self.lattice, fronts.waves
        drops = lattice.differences(waves).split(1, dim=1)
        loads = [lattice.differences.transpose @ (self.conductance_draws * drop) for drop in drops]
        # A change dA of the matrix changes w by -A^-1 dA w, and so the travel time by A^-1 dA w / w.
        change = self.clock.solver.solve(torch.cat(loads, dim=1)).view(*waves.shape, -1)
        at_site = (change * sites.points.columns(len(waves))[..., None]).sum(0)
        node_travel = travel(waves)
        change = change * node_travel.exp()[..., None] - at_site
        change += heart.field_draws[:, None, DELAY] + sites.points.read(heart.field_draws[:, LATENCY].contiguous())
        change += _timing_terms(node_travel, fronts) @ heart.timing_draws
        return change

    @torch.no_grad()
    def contrast_departures(self, sites: Sources, fronts: Fronts, weights: Tensor) -> Tensor:
        """(site, draw): `departures` summed with (node, site) weights, by one adjoint solve in place of one a draw."""
        heart, lattice, node_travel = self.physiology, self.lattice, travel(fronts.waves)
        total = weights.sum(0)
        adjoint = self.clock.solver.solve(weights * node_travel.exp() - total * sites.points.columns(len(weights)))
        return (
            (lattice.differences(adjoint) * lattice.differences(fronts.waves)).T @ self.conductance_draws
            + weights.T @ heart.field_draws[:, DELAY]
            + total[:, None] * sites.points.read(heart.field_draws[:, LATENCY].contiguous())
            + (weights[..., None] * _timing_terms(node_travel, fronts)).sum(0) @ heart.timing_draws
        )


def _timing_terms(node_travel: Tensor, fronts: Fronts) -> Tensor:
    return torch.cat([node_travel[..., None], warp_terms(node_travel), fronts.blurs], dim=-1)
