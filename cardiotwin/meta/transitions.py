"""Latent dynamics, conditioned on a context."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import elu

State = TypeVar("State", Tensor, np.ndarray)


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
        to_gate, to_proposal, carried = self.first(_join(state, context)).split(self.sizes, dim=-1)
        gate, proposal = self.gate(elu(to_gate)).sigmoid(), elu(self.proposal(elu(to_proposal)))
        return carried + torch.lerp(self.linear(carried), proposal, gate)

    def start_at_rest(self) -> "GruRes":
        """Makes the step nearly the identity, so that gradients reach the first frame from the last."""
        with torch.no_grad():
            carried = self.first.weight[-self.sizes[-1] :]
            nn.init.eye_(carried)
            self.first.bias[-self.sizes[-1] :] = 0
            self.linear.weight.zero_()
            _shrink(self.proposal)
        return self


class RgnRes(nn.Module):
    """A linear map of state and context, plus a network of them."""

    def __init__(self, state_size: int, context_size: int, units: int) -> None:
        super().__init__()
        self.linear = nn.Linear(state_size + context_size, state_size)
        self.network = _normalised_network(state_size + context_size, units, state_size, nn.LeakyReLU)
        nn.init.eye_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)

    def forward(self, state: Tensor, context: Tensor | None) -> Tensor:
        joined = _join(state, context)
        return self.linear(joined) + self.network(joined)


class NeuralOde(nn.Module):
    """Integrates dz/dt = tanh(network(z, c)) over one unit of time by Runge-Kutta steps of order four."""

    def __init__(self, state_size: int, context_size: int, units: int, substeps: int = 4) -> None:
        super().__init__()
        self.network = _normalised_network(state_size + context_size, units, state_size, nn.SiLU)
        self.substeps = substeps

    def forward(self, state: Tensor, context: Tensor | None) -> Tensor:
        return runge_kutta(lambda z: self.network(_join(z, context)).tanh(), state, 1 / self.substeps, self.substeps)


def runge_kutta(rate: Callable[[State], State], state: State, step: float, count: int) -> State:
    for _ in range(count):
        k1 = rate(state)
        k2 = rate(state + step / 2 * k1)
        k3 = rate(state + step / 2 * k2)
        state = state + step / 6 * (k1 + 2 * (k2 + k3) + rate(state + step * k3))
    return state


def _join(state: Tensor, context: Tensor | None) -> Tensor:
    return state if context is None else torch.cat([state, context], dim=-1)


def _normalised_network(inputs: int, units: int, outputs: int, activation: type[nn.Module]) -> nn.Sequential:
    hidden = [part for size in (inputs, units) for part in (nn.Linear(size, units), nn.LayerNorm(units), activation())]
    return nn.Sequential(*hidden, _shrink(nn.Linear(units, outputs)))


def _shrink(layer: nn.Linear) -> nn.Linear:
    with torch.no_grad():
        layer.weight *= 0.1
        layer.bias.zero_()
    return layer
