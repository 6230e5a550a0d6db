"""A personalised heart, and the beats that follow from it. A twin stores one and needs no other weights."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import linear, silu, softplus

from cardiotwin.network.clock import FIELDS, Clock, Lattice, Points, travel

# Beside the clock's tissue, two more fields: a delay where the front arrives, and a latency where it starts.
DELAY, LATENCY = FIELDS, FIELDS + 1
FIELD_COUNT = FIELDS + 2
WARP_LENGTHS = (1.5, 4.0)  # in tau; bend the time of the first centimetres
TIMING_COUNT = 1 + len(WARP_LENGTHS)
CODE_SIZE = 8
BEAT_FEATURES = 2 * CODE_SIZE + 8
LOG_TAU_MS = 2.59  # 13.3 ms: 2 D / speed squared, for the Aliev-Panfilov front


@dataclass(frozen=True)
class BeatHead:
    """Weights of the layers that give a node, for one beat, a time correction, a spread and a duration."""

    first: Tensor
    first_bias: Tensor
    second: Tensor
    second_bias: Tensor
    last: Tensor
    last_bias: Tensor

    def __call__(self, features: Tensor) -> Tensor:
        hidden = silu(linear(silu(linear(features, self.first, self.first_bias)), self.second, self.second_bias))
        return linear(hidden, self.last, self.last_bias)


@dataclass(frozen=True)
class Physiology:
    fields: Tensor  # (node, FIELD_COUNT)
    timing: Tensor  # (TIMING_COUNT,): log of tau in ms, then the warps
    field_draws: Tensor  # (node, FIELD_COUNT, draw): departures drawn from the closed-form posterior
    timing_draws: Tensor  # (TIMING_COUNT, draw)
    misfit: Tensor  # (): typical residual of the supports, in tau
    code: Tensor  # (node, CODE_SIZE)
    log_duration: Tensor  # (node,), of ms
    head: BeatHead


@dataclass(frozen=True)
class Beats:
    """Each is (point, beat)."""

    lat_ms: Tensor
    half_width_ms: Tensor | None  # of the 90% interval, if the method has one
    duration_ms: Tensor


def warp_terms(travel_tau: Tensor) -> Tensor:
    return torch.stack([torch.exp(-travel_tau.clamp(min=0) / length) for length in WARP_LENGTHS], dim=-1)


def arrival(travel_tau: Tensor, lag_tau: Tensor, timing: Tensor) -> Tensor:
    """Time from the stimulus in units of tau."""
    return travel_tau + lag_tau + warp_terms(travel_tau) @ timing[1:]


class Pacer:
    """Forecasts beats from any site, after one factorisation."""

    def __init__(self, lattice: Lattice, physiology: Physiology) -> None:
        self.physiology, self.lattice = physiology, lattice
        self.clock = Clock(lattice, physiology.fields[:, :FIELDS])
        with torch.no_grad():
            self.conductance_draws = self.clock.conductance[:, None] * lattice.conductance_change(
                physiology.field_draws
            )

    def __call__(self, sites: Points, points: Points) -> Beats:
        heart = self.physiology
        waves = self.clock.waves(sites)
        with torch.no_grad():
            node_travel = travel(waves)
            variance = self._variance(sites, waves)
            shape = self._front_features(node_travel, variance)
        codes = heart.code[:, None].expand(-1, len(sites), -1), sites.read(heart.code).expand(len(waves), -1, -1)
        correction, kept, added, stretch = heart.head(torch.cat([*codes, shape], dim=-1)).unbind(-1)
        half_width = ((2 * kept + 1).exp() * variance + (2 * added - 2).exp()).sqrt()
        lag = heart.fields[:, DELAY, None] + sites.read(heart.fields)[:, LATENCY] + 0.3 * correction
        stacked = torch.cat([waves, lag, half_width.log(), heart.log_duration[:, None] + 0.05 * stretch], dim=1)
        wave_values, lag, log_half_width, log_duration = points.read(stacked).chunk(4, dim=1)
        tau_ms = heart.timing[0].exp()
        lat_ms = tau_ms * softplus(arrival(travel(wave_values), lag, heart.timing), beta=4)
        return Beats(lat_ms, tau_ms.detach() * log_half_width.exp(), log_duration.exp())

    def _variance(self, sites: Points, waves: Tensor) -> Tensor:
        """(node, site) variance of the arrival over the posterior's draws, to first order."""
        heart, lattice = self.physiology, self.lattice
        drops = lattice.differences(waves).split(1, dim=1)
        loads = [lattice.differences.transpose @ (self.conductance_draws * drop) for drop in drops]
        # A change dA of the matrix changes w by -A^-1 dA w, and so the travel time by A^-1 dA w / w.
        change = self.clock.solver.solve(torch.cat(loads, dim=1)).view(*waves.shape, -1)
        at_site = (change * sites.columns(len(waves))[..., None]).sum(0)
        node_travel = travel(waves)
        change = change * node_travel.exp()[..., None] - at_site
        change += heart.field_draws[:, None, DELAY] + sites.read(heart.field_draws[:, LATENCY].contiguous())
        change += torch.cat([node_travel[..., None], warp_terms(node_travel)], dim=-1) @ heart.timing_draws
        return change.square().mean(-1).clamp(1e-4, 100)

    def _front_features(self, node_travel: Tensor, variance: Tensor) -> Tensor:
        lattice, clock = self.lattice, self.clock
        rise = lattice.differences(node_travel).clamp(-4, 4)
        flux = clock.conductance[:, None] * rise
        # One on a plane front, and less where fronts collide or the wall ends.
        steepness = lattice.ends.transpose @ (flux * rise) / (2 * clock.drain[:, None])
        bend = lattice.differences.transpose @ flux / clock.drain[:, None]
        uniform = torch.ones_like(node_travel)
        return torch.stack(
            [
                *warp_terms(node_travel).unbind(-1),
                node_travel.clamp(max=30) / 10,
                (steepness + 0.05).log().clamp(max=3),
                bend.asinh(),
                variance.log() / 3 + 1,
                uniform * (self.physiology.misfit.log() + 1.5),
                uniform * (self.physiology.timing[0] - LOG_TAU_MS),
            ],
            dim=-1,
        )
