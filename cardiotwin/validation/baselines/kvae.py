"""The Kalman variational autoencoder of Fraccaro et al. (2017).

Given the frames' codes the state's posterior is exact, so the bound needs only the Kalman filter's evidence for them.
"""

import torch
from torch import Tensor, nn

from cardiotwin.meta.elbo import GaussianHead
from cardiotwin.validation.baselines.filtering import LOG_SCALES, OBSERVED
from cardiotwin.validation.forecaster import Forecaster, reconstruction, warm_up
from cardiotwin.validation.frames import Episode, Frames
from cardiotwin.validation.networks import CODE, LATENTS, FrameEncoder, ImageDecoder, mlp

BASES, CODES, UNITS = 3, 4, 50
FIRST_VARIANCE = 20.0
RECONSTRUCTION_WEIGHT = 0.3


class KalmanVae(Forecaster):
    observed = OBSERVED

    def __init__(self) -> None:
        super().__init__()
        self.frame_encoder, self.decoder = FrameEncoder(), ImageDecoder(CODES)
        self.encoder = mlp(CODE, UNITS).extend([nn.SiLU(), GaussianHead(UNITS, CODES, LOG_SCALES)])
        self.recurrent, self.mixture = nn.LSTM(CODES, UNITS, 2), nn.Linear(UNITS, BASES)
        self.transitions = nn.Parameter(torch.eye(LATENTS).repeat(BASES, 1, 1))
        self.emissions = nn.Parameter(0.2 * torch.randn(BASES, CODES, LATENTS))
        self.log_state_noise = nn.Parameter(torch.full((LATENTS,), -2.5))  # variances
        self.log_code_noise = nn.Parameter(torch.full((CODES,), -3.5))

    def _matrices(self, memory: Tensor) -> tuple[Tensor, Tensor]:
        weights = self.mixture(memory).softmax(-1)
        return torch.tensordot(weights, self.transitions, 1), torch.tensordot(weights, self.emissions, 1)

    def filter(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        """(frame, series, code) to the last state's mean and the log evidence per frame, up to a constant."""
        past = torch.cat([torch.zeros_like(codes[:1]), codes[:-1]])
        transitions, emissions = self._matrices(self.recurrent(past)[0])
        mean = codes.new_zeros(codes.shape[1], LATENTS, 1)
        covariance = FIRST_VARIANCE * torch.eye(LATENTS, device=codes.device)
        state_noise, code_noise = self.log_state_noise.exp().diag(), self.log_code_noise.exp().diag()
        surprises: list[Tensor] = []
        roots: list[Tensor] = []
        for code, transition, emission in zip(codes, transitions, emissions, strict=True):
            if roots:
                mean, covariance = transition @ mean, transition @ covariance @ transition.mT + state_noise
            seen = emission @ covariance
            root = torch.linalg.cholesky_ex(seen @ emission.mT + code_noise).L
            both = torch.cat([seen, code[..., None] - emission @ mean], dim=-1)
            gain, surprise = torch.linalg.solve_triangular(root, both, upper=False).split(LATENTS, dim=-1)
            mean, covariance = mean + gain.mT @ surprise, covariance - gain.mT @ gain
            surprises.append(surprise[..., 0])
            roots.append(root.diagonal(0, -2, -1))
        return mean, -(torch.stack(surprises) ** 2 / 2 + torch.stack(roots).log()).sum(-1).mean()

    def loss(self, episode: Episode, step: int, steps: int) -> Tensor:
        posterior = self.encoder(self.frame_encoder(episode.queries.movedim(-1, 0), episode.frames))
        codes = posterior.sample()
        divergence = -posterior.log_scale.sum(-1).mean() - self.filter(codes.flatten(1, 2))[1]
        return RECONSTRUCTION_WEIGHT * reconstruction(self.decoder, codes, episode) + warm_up(step) * divergence

    def forecast(self, supports: Tensor, first_frames: Tensor, length: int, frames: Frames) -> Tensor:
        seen = self.encoder(self.frame_encoder(first_frames.flatten(0, 1).T, frames)).mean
        state, codes = self.filter(seen)[0], list(seen)
        _, memory = self.recurrent(torch.cat([torch.zeros_like(seen[:1]), seen[:-1]]))
        while len(codes) < length:
            output, memory = self.recurrent(codes[-1][None], memory)
            transition, emission = self._matrices(output[0])
            state = transition @ state
            codes.append((emission @ state)[..., 0])
        return self.decoder(torch.stack(codes).unflatten(1, first_frames.shape[:2])).sigmoid()
