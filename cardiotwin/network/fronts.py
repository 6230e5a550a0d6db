"""Arrival times: the clock's travel time, and learned corrections for what a linear clock cannot show."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import linear, silu

from cardiotwin.network.clock import FIELDS, Clock, Lattice, Sources, travel

# Beside the clock's tissue, two more fields: a delay where the front arrives, and a latency where it starts.
DELAY, LATENCY = FIELDS, FIELDS + 1
FIELD_COUNT = FIELDS + 2
WARP_LENGTHS = (1.5, 4.0, 10.0)  # in tau; they bend time as a function of distance travelled
BLUR_COUNT = 2
TIMING_COUNT = 1 + len(WARP_LENGTHS) + BLUR_COUNT
CODE_SIZE = 8
SITE_FEATURES = CODE_SIZE + FIELD_COUNT + 4
FRONT_FEATURES = CODE_SIZE + SITE_FEATURES + len(WARP_LENGTHS) + 3
LOG_TAU_MS = 2.59  # 13.3 ms: 2 D / speed squared, for the Aliev-Panfilov front


@dataclass(frozen=True)
class Head:
    """Three layers as plain tensors, which a twin can store."""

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
class Fronts:
    waves: Tensor  # (node, site), one at its own site
    lag: Tensor  # (node, site), in tau
    blurs: Tensor  # (node, site, BLUR_COUNT), which `lag` includes as far as the timing asks
    features: Tensor  # (node, site, FRONT_FEATURES)


@dataclass(frozen=True)
class Conduction:
    fields: Tensor  # (node, FIELD_COUNT)
    timing: Tensor  # (TIMING_COUNT,): log of tau in ms, then the warps and blurs
    code: Tensor  # (node, CODE_SIZE)
    site_head: Head  # how soon a stimulus launches a front
    front_head: Head  # per node and beat

    @property
    def tau_ms(self) -> Tensor:
        return self.timing[0].exp()

    def clock(self, lattice: Lattice) -> Clock:
        return Clock(lattice, self.fields[:, :FIELDS])

    def fronts(self, clock: Clock, sites: Sources) -> Fronts:
        waves, response = clock.waves(sites.points)
        at_site = sites.points.read(self.fields)
        # A front starts sooner where the stimulus covers more muscle, and where little of its current drains away.
        launch = torch.stack([response.detach().log() + 2.3, sites.muscle.log() - 0.4], dim=1).clamp(-3, 3)
        overall = (self.timing[:2].detach() - self.timing.new_tensor([LOG_TAU_MS, 0])).expand(len(at_site), -1)
        site = torch.cat([sites.points.read(self.code), at_site.detach(), 3 * launch, overall], dim=1)
        latency = at_site[:, LATENCY] - launch @ launch.new_tensor([0.2, 0.5]) + 0.3 * self.site_head(site)[:, 0]
        codes = self.code[:, None].expand(-1, len(site), -1), site.expand(len(waves), -1, -1)
        features = torch.cat([*codes, _shape(clock, waves)], dim=-1)
        blurs = _blurs(clock, waves)
        correction = 0.3 * self.front_head(features)[..., 0] + blurs @ self.timing[-BLUR_COUNT:]
        return Fronts(waves, self.fields[:, DELAY, None] + latency + correction, blurs, features)

    def arrival(self, travel_tau: Tensor, lag_tau: Tensor) -> Tensor:
        """Time from the stimulus, in tau."""
        return travel_tau + lag_tau + warp_terms(travel_tau) @ self.timing[1:-BLUR_COUNT]


def warp_terms(travel_tau: Tensor) -> Tensor:
    return torch.stack([torch.exp(-travel_tau.clamp(min=0) / length) for length in WARP_LENGTHS], dim=-1)


@torch.no_grad()
def _blurs(clock: Clock, waves: Tensor) -> Tensor:
    """What smoothing a map once, and twice more, changes. Mapping systems and annotation methods do smooth."""
    maps = [travel(waves).clamp(max=40)]
    for _ in range(3):
        maps.append(clock.solver.solve(clock.drain[:, None] * maps[-1]))
    return torch.stack([maps[1] - maps[0], maps[3] - maps[1]], dim=-1).clamp(-4, 4)


@torch.no_grad()
def _shape(clock: Clock, waves: Tensor) -> Tensor:
    """How far a front has come, how steep it is (one when plane, less where fronts collide), and how it bends."""
    lattice, node_travel = clock.lattice, travel(waves)
    rise = lattice.differences(node_travel).clamp(-4, 4)
    flux = clock.conductance[:, None] * rise
    steepness = lattice.ends.transpose @ (flux * rise) / (2 * clock.drain[:, None])
    bend = lattice.differences.transpose @ flux / clock.drain[:, None]
    local = torch.stack([node_travel.clamp(max=30) / 10, (steepness + 0.05).log().clamp(max=3), bend.asinh()], dim=-1)
    return torch.cat([warp_terms(node_travel), local], dim=-1)
