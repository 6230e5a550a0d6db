"""The episodic evidence lower bound of Jiang et al. (2023), Eq. 7."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Gaussian:
    mean: Tensor
    log_scale: Tensor

    def sample(self) -> Tensor:
        return self.mean + self.log_scale.exp() * torch.randn_like(self.mean)

    def standard(self) -> "Gaussian":
        """N(0, I) of the same shape."""
        return Gaussian(torch.zeros_like(self.mean), torch.zeros_like(self.mean))

    def divergence(self, other: "Gaussian") -> Tensor:
        """KL(self || other), summed over the last axis."""
        spread = ((2 * self.log_scale).exp() + (self.mean - other.mean) ** 2) / (2 * other.log_scale).exp()
        return (other.log_scale - self.log_scale + (spread - 1) / 2).sum(-1)


class GaussianHead(nn.Module):
    def __init__(self, inputs: int, latents: int, log_scale_range: tuple[float, float] = (-4.0, 0.0)) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, 2 * latents)
        self.low, self.high = log_scale_range

    def forward(self, features: Tensor) -> Gaussian:
        mean, scale = self.linear(features).chunk(2, dim=-1)
        return Gaussian(mean, self.low + (self.high - self.low) * scale.sigmoid())


def negative_elbo(
    log_likelihood: Tensor, posterior: Gaussian, prior: Gaussian, context_weight: float, bound_weight: float
) -> Tensor:
    """`prior` is p(c | S); `posterior` is q(c | S and the query), from which the likelihood's context was drawn."""
    divergence = context_weight * posterior.divergence(prior) + bound_weight * prior.divergence(prior.standard())
    return divergence.mean() - log_likelihood
