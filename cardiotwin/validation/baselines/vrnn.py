"""The variational recurrent network of Chung et al. (2015). After the observed frames it is fed its own output."""

import torch
from torch import Tensor, nn

from cardiotwin.meta.elbo import GaussianHead
from cardiotwin.validation.baselines.filtering import LOG_SCALES, Filter
from cardiotwin.validation.frames import Frames
from cardiotwin.validation.networks import CODE, FrameEncoder, ImageDecoder

LATENTS, UNITS = 32, 64


class VariationalRnn(Filter):
    def __init__(self) -> None:
        super().__init__()
        self.frame_encoder, self.decoder = FrameEncoder(), ImageDecoder(LATENTS + UNITS)
        self.prior, self.posterior = (
            nn.Sequential(nn.Linear(inputs, UNITS), nn.SiLU(), GaussianHead(UNITS, LATENTS, LOG_SCALES))
            for inputs in (UNITS, UNITS + CODE)
        )
        self.recurrent = nn.ModuleList([nn.GRUCell(CODE + LATENTS, UNITS), nn.GRUCell(UNITS, UNITS)])

    def states(self, supports: Tensor, first_frames: Tensor, length: int, frames: Frames) -> tuple[Tensor, Tensor]:
        codes = self.frame_encoder(first_frames.flatten(0, 1), frames).unbind(-2)
        lower = upper = codes[0].new_zeros(len(codes[0]), UNITS)
        states, divergences = [], []
        for frame in range(length):
            belief = self.prior(upper)
            if frame < self.observed:
                prior, belief = belief, self.posterior(torch.cat([upper, codes[frame]], dim=-1))
                divergences.append(belief.divergence(prior))
            latent = self.draw(belief)
            states.append(torch.cat([latent, upper], dim=-1))
            code = codes[frame] if frame < self.observed else self._own_output(states[-1], frames)
            lower = self.recurrent[0](torch.cat([code, latent], dim=-1), lower)
            upper = self.recurrent[1](lower, upper)
        return torch.stack(states).unflatten(1, first_frames.shape[:2]), torch.stack(divergences).mean()

    def _own_output(self, state: Tensor, frames: Frames) -> Tensor:
        with torch.no_grad():  # it arrives as a frame would: as data
            drawn = Frames(self.decoder(state).sigmoid().view(-1, *frames.pixels.shape[1:]), frames.modes)
        return self.frame_encoder(torch.arange(len(state), device=state.device), drawn)
