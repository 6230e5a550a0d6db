"""The sequential latent variable model of Jiang et al. (2023), Eq. 5 to 7, and its ablations.

An initial state comes from a series' first frames and a context from a support set; the rest is rolled out blind.
The parts decide what a frame is. `structure`, such as a heart's graph, is handed on to the encoders and the decoder.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

from cardiotwin.meta.elbo import Gaussian, negative_elbo
from cardiotwin.meta.set_encoder import SetEncoder

# Where the context comes from: a distribution given the set, the set's mean alone, one series, or nowhere.
Conditioning = Literal["set", "deterministic", "instance", "none"]


@dataclass(frozen=True)
class KlWeights:
    initial: float
    context: float
    bound: float


class SeriesModel(nn.Module):
    """Series lie along the first axis of `supports`, `queries` and `first_frames`; further axes may hold tasks."""

    def __init__(
        self,
        initial_encoder: nn.Module,  # first frames to a Gaussian
        transition: nn.Module,  # state and context (or None) to the next state
        decoder: nn.Module,  # states to frames
        conditioning: Conditioning = "none",
        series_encoder: nn.Module | None = None,  # whole series to embeddings
        context_head: nn.Module | None = None,  # an embedding to a Gaussian
    ) -> None:
        super().__init__()
        self.initial_encoder, self.transition, self.decoder = initial_encoder, transition, decoder
        self.conditioning = conditioning
        if series_encoder is not None and context_head is not None:
            self.set_encoder, self.context_head = SetEncoder(series_encoder), context_head

    def context(self, supports: Tensor, *structure: Any) -> Gaussian | None:
        """p(c | S)."""
        if self.conditioning == "none":
            return None
        members = supports[:1] if self.conditioning == "instance" else supports
        return self.context_head(self.set_encoder(members, *structure))

    def roll_out(self, state: Tensor, context: Tensor | None, frames: int) -> Tensor:
        """(frame, ...) states, the first of which is `state`."""
        states = [state]
        context = None if context is None else context.expand(*state.shape[:-1], -1)
        for _ in range(frames - 1):
            states.append(self.transition(states[-1], context))
        return torch.stack(states)

    def forecast(self, first_frames: Tensor, context: Tensor | None, frames: int, *structure: Any) -> Tensor:
        """(frame, series, ...), from the mean initial state."""
        state = self.initial_encoder(first_frames, *structure).mean
        return self.decoder(self.roll_out(state, context, frames), *structure)

    def loss(
        self,
        supports: Tensor,
        queries: Tensor,
        first_frames: Tensor,
        frames: int,
        log_likelihood: Callable[[Tensor], Tensor],
        weights: KlWeights,
        *structure: Any,
        supervision: Callable[[Gaussian], Tensor] | None = None,
    ) -> Tensor:
        """The negative ELBO. `log_likelihood` scores the queries' states (frame, series, ...).

        `supervision` adds a loss on p(c | S), such as its distance from a simulation's true parameters.
        """
        initial = self.initial_encoder(first_frames, *structure)
        initial_term = weights.initial * initial.divergence(initial.standard()).mean()

        def likelihood(context: Tensor | None) -> Tensor:
            return log_likelihood(self.roll_out(initial.sample(), context, frames))

        if self.conditioning == "instance":
            return initial_term - likelihood(
                self.context_head(self.set_encoder.member_encoder(queries, *structure)).mean
            )
        if self.conditioning != "set":
            context = self.context(supports, *structure)
            return initial_term - likelihood(None if context is None else context.mean)
        embedding = self.set_encoder(supports, *structure)
        prior = self.context_head(embedding)
        posterior = self.context_head(self.set_encoder.extended(embedding, len(supports), queries, *structure))
        if supervision is not None:
            initial_term = initial_term + supervision(prior)
        return initial_term + negative_elbo(
            likelihood(posterior.sample()), posterior, prior, weights.context, weights.bound
        )
