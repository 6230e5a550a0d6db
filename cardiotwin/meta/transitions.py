"""Latent dynamics, conditioned on a context."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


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
