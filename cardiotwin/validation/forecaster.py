"""What every model of images offers, and the paper's model in that form."""

from dataclasses import astuple

import torch
from torch import Tensor, nn

from cardiotwin.meta.elbo import Gaussian
from cardiotwin.meta.series_model import KlWeights, SeriesModel
from cardiotwin.validation.frames import Episode, Frames
from cardiotwin.validation.networks import OBSERVED

FIRST_FRAME_WEIGHT = 0.1  # beside 1 for the mean of the others
SAMPLED_FRAMES = 4
KL_WARM_UP_STEPS = 100


class Forecaster(nn.Module):
    observed: int  # frames of a query that a forecast starts from

    def loss(self, episode: Episode, step: int, steps: int) -> Tensor:
        raise NotImplementedError

    def forecast(self, supports: Tensor, first_frames: Tensor, length: int, frames: Frames) -> Tensor:
        """(frame, series, task, pixel), from the first of `first_frames` on."""
        raise NotImplementedError


def warm_up(step: int) -> float:
    """The factor on the KL terms."""
    return min(1, (step + 1) / KL_WARM_UP_STEPS)


def sample_frames(states: Tensor, queries: Tensor, count: int = SAMPLED_FRAMES) -> tuple[Tensor, Tensor]:
    """`count` evenly spread frames of each series, with their states, each as likely as its weight in the loss."""
    shift = torch.rand(queries.shape[:-1], device=states.device)
    shares = (torch.arange(count, device=states.device)[:, None, None] + shift) / count
    beyond_first = shares * (1 + FIRST_FRAME_WEIGHT) - FIRST_FRAME_WEIGHT
    times = (beyond_first * (len(states) - 1)).ceil().long().clamp(0, len(states) - 1)
    return states.take_along_dim(times[..., None], 0), queries.movedim(-1, 0).gather(0, times)


def cross_entropy(logits: Tensor, pixels: Tensor) -> Tensor:
    """Summed over binary pixels, averaged over frames. Its gradient is the residual, so that is made only once."""
    with torch.no_grad():
        residuals = logits.sigmoid().sub_(pixels).ravel()
        value = -residuals.abs().neg_().add_(1 + 1e-7).log_().sum()
    slope = logits.ravel() @ residuals
    return (value + (slope - slope.detach())) * (pixels.shape[-1] / pixels.numel())


def reconstruction(decoder: nn.Module, states: Tensor, episode: Episode) -> Tensor:
    """An unbiased estimate of the weighted cross-entropy of all frames, from a few."""
    chosen, targets = sample_frames(states, episode.queries)
    return (1 + FIRST_FRAME_WEIGHT) * cross_entropy(decoder(chosen), episode.frames[targets])


class PaperModel(Forecaster):
    """A `SeriesModel` of binary images."""

    def __init__(self, model: SeriesModel, weights: KlWeights, observed: int = OBSERVED) -> None:
        super().__init__()
        self.model, self.observed, self.weights = model, observed, weights

    def log_likelihood(self, states: Tensor, episode: Episode) -> Tensor:
        return -reconstruction(self.model.decoder, states, episode)

    def supervision(self, context: Gaussian, episode: Episode) -> Tensor:
        """The paper has none."""
        return context.mean.new_zeros(())

    def render(self, first_frames: Tensor, context: Tensor | None, length: int, frames: Frames) -> Tensor:
        return self.model.forecast(first_frames, context, length, frames).sigmoid()

    def loss(self, episode: Episode, step: int, steps: int) -> Tensor:
        return self.model.loss(
            episode.supports,
            episode.queries,
            episode.queries[..., : self.observed],
            episode.queries.shape[-1],
            lambda states: self.log_likelihood(states, episode),
            KlWeights(*(warm_up(step) * weight for weight in astuple(self.weights))),
            episode.frames,
            supervision=lambda context: self.supervision(context, episode),
        )

    def forecast(self, supports: Tensor, first_frames: Tensor, length: int, frames: Frames) -> Tensor:
        context = self.model.context(supports, frames)
        return self.render(first_frames, None if context is None else context.mean, length, frames)
