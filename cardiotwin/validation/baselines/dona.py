"""The separation of variables of Donà et al. (2020): a static code, and a dynamic code that a residual net advances."""

import torch
from torch import Tensor, nn

from cardiotwin.validation.baselines.filtering import OBSERVED
from cardiotwin.validation.forecaster import Forecaster, cross_entropy, reconstruction
from cardiotwin.validation.frames import Episode, Frames
from cardiotwin.validation.networks import CODE, LATENTS, UNITS, FrameEncoder, ImageDecoder, mlp, motion

AUTOENCODING_WEIGHT, CONSTANCY_WEIGHT, NORM_WEIGHT = 0.2, 1.0, 0.01
STEP = 0.2


class SeparatedVariables(Forecaster):
    observed = OBSERVED

    def __init__(self) -> None:
        super().__init__()
        self.frame_encoder, self.decoder = FrameEncoder(), ImageDecoder(2 * LATENTS)
        self.static, self.dynamic = (mlp(OBSERVED * CODE, UNITS, UNITS, LATENTS) for _ in range(2))
        self.residual = mlp(LATENTS, UNITS, UNITS, LATENTS, activation=nn.ReLU)

    def _codes(self, window: Tensor, frames: Frames) -> tuple[Tensor, Tensor]:
        stacked = motion(self.frame_encoder(window, frames))
        return self.static(stacked), self.dynamic(stacked)

    def _roll_out(self, static: Tensor, dynamic: Tensor, length: int) -> Tensor:
        states = [dynamic]
        while len(states) < length:
            states.append(states[-1] + STEP * self.residual(states[-1]))
        return torch.cat([static.expand(length, *static.shape), torch.stack(states)], dim=-1)

    def loss(self, episode: Episode, step: int, steps: int) -> Tensor:
        queries, frames = episode.queries, episode.frames
        start = int(torch.randint(1, queries.shape[-1] - OBSERVED + 1, ()))
        static, dynamic = self._codes(queries[..., :OBSERVED], frames)
        later_static, later_dynamic = self._codes(queries[..., start : start + OBSERVED], frames)
        later = self.decoder(torch.cat([static, later_dynamic], dim=-1))
        return (
            reconstruction(self.decoder, self._roll_out(static, dynamic, queries.shape[-1]), episode)
            + AUTOENCODING_WEIGHT * cross_entropy(later, frames[queries[..., start]])
            + CONSTANCY_WEIGHT * (static - later_static).square().sum(-1).mean()
            + NORM_WEIGHT * dynamic.square().sum(-1).mean()
        )

    def forecast(self, supports: Tensor, first_frames: Tensor, length: int, frames: Frames) -> Tensor:
        return self.decoder(self._roll_out(*self._codes(first_frames, frames), length)).sigmoid()
