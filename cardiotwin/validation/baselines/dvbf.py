"""The deep variational Bayes filter of Karl et al. (2017): locally linear steps, driven by inferred noise."""

import torch
from torch import Tensor, nn

from cardiotwin.meta.elbo import Gaussian, GaussianHead
from cardiotwin.validation.baselines.filtering import LOG_SCALES, Filter
from cardiotwin.validation.frames import Frames
from cardiotwin.validation.networks import CODE, LATENTS, UNITS, FrameEncoder, ImageDecoder, mlp

MATRICES, INFERENCE_UNITS, TRANSITION_UNITS = 8, 32, 64
BASIS_SCALE = 0.1  # the matrices are stored as small departures from the identity


class VariationalBayesFilter(Filter):
    def __init__(self) -> None:
        super().__init__()
        self.frame_encoder, self.decoder = FrameEncoder(), ImageDecoder()
        self.recurrent = nn.GRU(CODE, UNITS)
        self.first_noise = GaussianHead(UNITS, LATENTS, LOG_SCALES)
        self.first_state = mlp(LATENTS, TRANSITION_UNITS, LATENTS)
        self.noise = nn.Sequential(
            nn.Linear(LATENTS + CODE, INFERENCE_UNITS), nn.SiLU(), GaussianHead(INFERENCE_UNITS, LATENTS, LOG_SCALES)
        )
        self.mixture = mlp(LATENTS, TRANSITION_UNITS, MATRICES)
        self.bases = nn.Linear(2 * LATENTS, MATRICES * LATENTS, bias=False)  # every A and C

    def states(self, supports: Tensor, first_frames: Tensor, length: int, frames: Frames) -> tuple[Tensor, Tensor]:
        codes = self.frame_encoder(first_frames.flatten(0, 1), frames).movedim(-2, 0)
        noise = self.first_noise(self.recurrent(codes.flip(0))[0][-1])
        prior: Gaussian = noise.standard()
        states, divergences = [self.first_state(self.draw(noise))], [noise.divergence(prior)]
        for frame in range(1, length):
            state, noise = states[-1], prior
            if frame < self.observed:
                noise = self.noise(torch.cat([state, codes[frame]], dim=-1))
                divergences.append(noise.divergence(prior))
            steps = self.bases(torch.cat([state, BASIS_SCALE * self.draw(noise)], dim=-1)).unflatten(-1, (MATRICES, -1))
            states.append(state + BASIS_SCALE * (self.mixture(state).softmax(-1)[..., None] * steps).sum(-2))
        return torch.stack(states).unflatten(1, first_frames.shape[:2]), torch.stack(divergences).mean()
