"""Models of the flow. They work on its spectrum, where the squared error is that of the pixels."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from cardiotwin.meta.elbo import Gaussian, GaussianHead
from cardiotwin.meta.series_model import KlWeights, SeriesModel
from cardiotwin.meta.transitions import GruRes
from cardiotwin.validation.flow_data import MODES, OBSERVED, FlowFrames
from cardiotwin.validation.flow_variations import KEPT_MODES, large_eddies
from cardiotwin.validation.forecaster import Forecaster, PaperModel
from cardiotwin.validation.frames import Episode, Frames
from cardiotwin.validation.networks import UNITS, mlp, motion

LATENTS = 64
TYPICAL_SPEED = 0.1  # the likelihood's scale; the first violent steps, which no window holds, set the data's unit


def _large_eddies(series: Tensor, frames: Frames) -> Tensor:
    return large_eddies(series, frames).flatten(-2)


class InitialFlow(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.frame_encoder = nn.Linear(KEPT_MODES**2, 48, bias=False)
        self.layers = mlp(OBSERVED * 48, 128).append(nn.SiLU())
        self.head = GaussianHead(OBSERVED * 48 + 128, LATENTS, (-7.0, 0.0))

    def forward(self, first_frames: Tensor, frames: Frames) -> Gaussian:
        stacked = motion(self.frame_encoder(_large_eddies(first_frames, frames)))
        return self.head(torch.cat([stacked, self.layers(stacked)], dim=-1))


class FlowEncoder(nn.Module):
    size = 64

    def __init__(self) -> None:
        super().__init__()
        self.frame_encoder = nn.Linear(KEPT_MODES**2, 16, bias=False)
        self.layers = mlp(OBSERVED * 16, self.size, self.size).append(nn.SiLU())

    def forward(self, series: Tensor, frames: Frames) -> Tensor:
        codes = self.frame_encoder(_large_eddies(series[..., OBSERVED:], frames))
        return self.layers(motion(codes.unflatten(-2, (-1, OBSERVED)))).mean(-2)


class FlowDecoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers, self.output = mlp(LATENTS, LATENTS).append(nn.SiLU()), nn.Linear(2 * LATENTS, KEPT_MODES**2)

    def forward(self, states: Tensor, *_: Frames) -> Tensor:
        return self.output(torch.cat([states, self.layers(states)], dim=-1))


class PaperFlow(PaperModel):
    def __init__(self, adapts: bool) -> None:
        transition = GruRes(LATENTS, LATENTS * adapts, UNITS * (1 + adapts)).start_at_rest()
        parts = InitialFlow(), transition, FlowDecoder()
        head = GaussianHead(FlowEncoder.size, LATENTS, (-7.0, 0.0))
        model = SeriesModel(*parts, "set", FlowEncoder(), head) if adapts else SeriesModel(*parts)
        super().__init__(model, KlWeights(0.1, 0.1, 0.1), OBSERVED)

    def log_likelihood(self, states: Tensor, episode: Episode) -> Tensor:
        errors = self.model.decoder(states) - _large_eddies(episode.queries.movedim(-1, 0), episode.frames)
        return -errors.square().sum(-1).mean() / TYPICAL_SPEED**2

    def render(self, first_frames: Tensor, context: Tensor | None, length: int, frames: Frames) -> Tensor:
        assert isinstance(frames, FlowFrames)
        square = self.model.forecast(first_frames, context, length, frames).unflatten(-1, (KEPT_MODES, KEPT_MODES))
        return frames.synthesise(pad(square, (0, MODES - KEPT_MODES) * 2).flatten(-2))


class LastFrame(Forecaster):
    observed = OBSERVED

    def forecast(self, supports: Tensor, first_frames: Tensor, length: int, frames: Frames) -> Tensor:
        return frames[first_frames.movedim(-1, 0)[torch.arange(length).clamp(max=OBSERVED - 1)]]
