"""Models that see 50 steps of an ODE and give the next 10."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import l1_loss

from cardiotwin.meta.elbo import Gaussian, GaussianHead
from cardiotwin.validation.networks import mlp
from cardiotwin.validation.odes import System

SEEN, AHEAD = 50, 10  # steps
LATENTS, WIDE, NARROW = 16, 200, 100
KL_WEIGHT, SUPERVISION_WEIGHT = 1e-6, 0.1
LSTM_UNITS, STEPS_PER_INPUT = 48, 5


class WindowModel(nn.Module):
    centre: Tensor
    spread: Tensor

    def __init__(self, system: System) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(system.observed))  # set from the training series
        self.register_buffer("spread", torch.ones(system.observed))

    def loss(self, seen: Tensor, ahead: Tensor, parameters: Tensor, progress: float) -> Tensor:
        raise NotImplementedError

    def roll_out(self, seen: Tensor, steps: int) -> Tensor:
        """(series, step, coordinate), by sliding the window over the model's own output."""
        while seen.shape[1] < SEEN + steps:
            seen = torch.cat([seen, self(seen[:, -SEEN:])], dim=1)
        return seen[:, SEEN : SEEN + steps]


class Autoencoder(WindowModel):
    """MLP or VAE. Supervision ties the first latents to the parameters, as they are or scaled to their range."""

    low: Tensor
    width: Tensor

    def __init__(self, system: System, variational: bool, supervision: Literal["plain", "scaled"] | None) -> None:
        super().__init__(system)
        self.variational, self.supervised = variational, supervision is not None
        self.encoder = mlp(SEEN * system.observed, WIDE, NARROW, activation=nn.LeakyReLU)
        self.encoder.extend([nn.LeakyReLU(), GaussianHead(NARROW, LATENTS, (-8.0, 2.0))])
        self.decoder = mlp(LATENTS, NARROW, WIDE, AHEAD * system.observed, activation=nn.LeakyReLU)
        low, high = (torch.tensor(corner).float() for corner in system.ranges["in range"].outer)
        if supervision != "scaled":
            low, high = torch.zeros_like(low), torch.ones_like(low)
        self.register_buffer("low", low, persistent=False)
        self.register_buffer("width", high - low, persistent=False)

    def _decode(self, latents: Tensor) -> Tensor:
        return self.centre + self.spread * self.decoder(latents).unflatten(-1, (AHEAD, -1))

    def latents(self, seen: Tensor) -> Gaussian:
        return self.encoder(((seen - self.centre) / self.spread).flatten(1))

    def forward(self, seen: Tensor) -> Tensor:
        return self._decode(self.latents(seen).mean)

    def loss(self, seen: Tensor, ahead: Tensor, parameters: Tensor, progress: float) -> Tensor:
        latents = self.latents(seen)
        loss = l1_loss(self._decode(latents.sample() if self.variational else latents.mean), ahead)
        if self.variational:
            loss = loss + KL_WEIGHT * latents.divergence(latents.standard()).mean() / ahead[0].numel()
        if self.supervised:
            estimates = self.low + self.width * latents.mean[:, : len(self.low)]
            loss = loss + SUPERVISION_WEIGHT * l1_loss(estimates, parameters)
        return loss


class Lstm(WindowModel):
    """An encoder and a decoder of two layers each. Teacher forcing fades out over the first half of training."""

    def __init__(self, system: System) -> None:
        super().__init__(system)
        inputs = STEPS_PER_INPUT * system.observed
        self.encoder, self.decoder = (nn.LSTM(inputs, LSTM_UNITS, 2, batch_first=True) for _ in range(2))
        self.output = nn.Linear(LSTM_UNITS, inputs)

    def _tokens(self, steps: Tensor) -> Tensor:
        return ((steps - self.centre) / self.spread).unflatten(1, (-1, STEPS_PER_INPUT)).flatten(2)

    def forward(self, seen: Tensor, teacher: Tensor | None = None) -> Tensor:
        tokens = self._tokens(seen)
        token, memory, outputs = tokens[:, -1:], self.encoder(tokens[:, :-1])[1], []
        for index in range(AHEAD // STEPS_PER_INPUT):
            hidden, memory = self.decoder(token, memory)
            outputs.append(self.output(hidden))
            token = outputs[-1] if teacher is None else self._tokens(teacher)[:, index, None]
        return self.centre + self.spread * torch.cat(outputs, dim=1).view(len(seen), AHEAD, -1)

    def loss(self, seen: Tensor, ahead: Tensor, parameters: Tensor, progress: float) -> Tensor:
        return l1_loss(self(seen, ahead if torch.rand(()) > 2 * progress else None), ahead)
