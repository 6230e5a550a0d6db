"""Latent dynamics, conditioned on a context."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import elu


class OdeGru(nn.Module):
    """The state flows under a learned vector field between uneven times, and a GRU updates it at each."""

    def __init__(self, context_size: int, state_size: int) -> None:
        super().__init__()
        self.initial = nn.Linear(context_size, state_size)
        self.field = nn.Sequential(nn.Linear(state_size, state_size), nn.Tanh(), nn.Linear(state_size, state_size))
        self.update = nn.GRUCell(context_size + 1, state_size)

    def forward(self, context: Tensor, times: Sequence[float]) -> Tensor:
        """(series, context) to (series, time, state), by one Euler step per interval."""
        states = [self.initial(context).tanh()]
        for before, now in pairwise(times):
            flowed = states[-1] + (now - before) * self.field(states[-1])
            states.append(self.update(nn.functional.pad(context, (0, 1), value=now), flowed))
        return torch.stack(states, dim=1)


class GruRes(nn.Module):
    """The gated residual step of Jiang et al. (2023), Eq. 8. A global model has a `context_size` of 0."""

    def __init__(self, state_size: int, context_size: int, units: int) -> None:
        super().__init__()
        self.sizes = [units, units, state_size]
        self.first = nn.Linear(state_size + context_size, sum(self.sizes))  # A1, A2 and A3 in one product
        self.gate, self.proposal = nn.Linear(units, state_size), nn.Linear(units, state_size)
        self.linear = nn.Linear(state_size, state_size)
        nn.init.eye_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)

    def forward(self, state: Tensor, context: Tensor | None) -> Tensor:
        joined = state if context is None else torch.cat([state, context], dim=-1)
        to_gate, to_proposal, carried = self.first(joined).split(self.sizes, dim=-1)
        gate, proposal = self.gate(elu(to_gate)).sigmoid(), elu(self.proposal(elu(to_proposal)))
        return carried + torch.lerp(self.linear(carried), proposal, gate)
