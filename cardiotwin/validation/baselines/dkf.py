"""The deep Kalman filter of Krishnan et al. (2017), and its form with supports after Singh et al. (2019)."""

import torch
from torch import Tensor, nn

from cardiotwin.meta.elbo import Gaussian, GaussianHead
from cardiotwin.validation.baselines.filtering import LOG_SCALES, Filter
from cardiotwin.validation.frames import Frames
from cardiotwin.validation.networks import CODE, LATENTS, UNITS, FrameEncoder, ImageDecoder, mlp


class DeepKalmanFilter(Filter):
    def __init__(self, with_supports: bool = False) -> None:
        super().__init__()
        self.frame_encoder, self.decoder = FrameEncoder(), ImageDecoder()
        self.support_encoder = mlp(CODE, UNITS, LATENTS) if with_supports else None
        inputs = LATENTS * (1 + with_supports)
        self.recurrent = nn.GRU(CODE, UNITS)
        self.correction = nn.Sequential(nn.Linear(inputs, UNITS), nn.Tanh())
        self.posterior = GaussianHead(UNITS, LATENTS, LOG_SCALES)
        self.gate, self.proposal = mlp(inputs, UNITS, LATENTS), mlp(inputs, UNITS, LATENTS)
        self.linear, self.scale = nn.Linear(inputs, LATENTS), nn.Linear(LATENTS, LATENTS)
        nn.init.eye_(self.linear.weight)
        nn.init.constant_(self.gate[-1].get_parameter("bias"), -2.0)

    def prior(self, state: Tensor) -> Gaussian:
        proposal = self.proposal(state)
        mean = torch.lerp(self.linear(state), proposal, self.gate(state).sigmoid())
        return Gaussian(mean, LOG_SCALES[0] * self.scale(proposal.relu()).sigmoid())

    def states(self, supports: Tensor, first_frames: Tensor, length: int, frames: Frames) -> tuple[Tensor, Tensor]:
        codes = self.frame_encoder(first_frames, frames).movedim(-2, 0)
        summaries = self.recurrent(codes.flatten(1, 2))[0].unflatten(1, codes.shape[1:3])
        per_frame = codes.new_zeros(length, 1, 1, 0)
        if self.support_encoder is not None:
            per_frame = self.support_encoder(self.frame_encoder(supports, frames)).mean(0, True).movedim(-2, 0)
        state, states, divergences = codes.new_zeros(*codes.shape[1:3], LATENTS), [], []
        for frame in range(length):
            joined = torch.cat([state, per_frame[frame].expand(*state.shape[:2], -1)], dim=-1)
            belief = self.prior(joined)
            if frame < self.observed:
                prior, belief = belief, self.posterior((self.correction(joined) + summaries[frame]) / 2)
                divergences.append(belief.divergence(prior if frame else prior.standard()))
            states.append(state := self.draw(belief))
        return torch.stack(states), torch.stack(divergences).mean()
