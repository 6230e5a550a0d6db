"""Lean encoders and decoders of images, which every model but `ours` shares."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from cardiotwin.meta.elbo import Gaussian, GaussianHead
from cardiotwin.validation.datasets import IMAGE_MODES
from cardiotwin.validation.frames import Frames, cosine_basis
from cardiotwin.validation.mechanics import SIDE

OBSERVED = 3  # frames
LATENTS, UNITS = 8, 100  # as in the paper
CODE = 16  # numbers per frame
MOTION_GAIN = 4.0  # frames differ little, so their changes are amplified
WINDOW, STRIDE = 5, 3  # frames


def mlp(*sizes: int, activation: type[nn.Module] = nn.SiLU) -> nn.Sequential:
    """The last layer is linear."""
    return nn.Sequential(*[part for pair in pairwise(sizes) for part in (nn.Linear(*pair), activation())][:-1])


class FrameEncoder(nn.Module):
    """A linear code per frame. Its filters are sums of cosines, damped by frequency so that they start smooth."""

    gain: Tensor

    def __init__(self) -> None:
        super().__init__()
        squares = torch.arange(IMAGE_MODES) ** 2
        gains = 8 / (squares[:, None] + squares).clamp(min=1) ** 0.75
        self.register_buffer("gain", gains.flatten(), persistent=False)
        self.linear = nn.Linear(IMAGE_MODES**2, CODE)

    def forward(self, series: Tensor, frames: Frames) -> Tensor:
        if series.numel() < len(frames.pixels):
            return self.linear(embedding(series, frames.spectrum) * self.gain)
        return embedding(series, self.linear(frames.spectrum * self.gain))


def motion(codes: Tensor) -> Tensor:
    """(..., time, code) to (..., time * code): the mean and the amplified changes."""
    length = codes.shape[-2]
    gains = torch.tensor([1.0] + [MOTION_GAIN] * (length - 1))[:, None] / length**0.5
    return (codes.transpose(-1, -2) @ (gains * cosine_basis(length, length)).T.to(codes.device)).flatten(-2)


class InitialEncoder(nn.Module):
    def __init__(self, units: int = 64) -> None:
        super().__init__()
        self.frame_encoder = FrameEncoder()
        inputs = OBSERVED * CODE
        self.layers = mlp(inputs, units, units).append(nn.SiLU())
        self.head = GaussianHead(inputs + units, LATENTS, (-6.0, 0.0))

    def forward(self, first_frames: Tensor, frames: Frames) -> Gaussian:
        stacked = motion(self.frame_encoder(first_frames, frames))
        return self.head(torch.cat([stacked, self.layers(stacked)], dim=-1))


class SeriesEncoder(nn.Module):
    """A strided convolution along time, then the mean: the dynamics are the same at every moment."""

    def __init__(self, size: int = 48) -> None:
        super().__init__()
        self.size = size
        self.frame_encoder = FrameEncoder()
        self.layers = mlp(WINDOW * CODE, size, size).append(nn.SiLU())

    def forward(self, series: Tensor, frames: Frames) -> Tensor:
        windows = self.frame_encoder(series, frames).unfold(-2, WINDOW, STRIDE).transpose(-1, -2)
        return self.layers(motion(windows)).mean(-2)


class ImageDecoder(nn.Module):
    """States to the logits of (..., pixel)."""

    def __init__(self, latents: int = LATENTS, units: int = 96) -> None:
        super().__init__()
        self.layers = mlp(latents, units, units).append(nn.SiLU())
        self.output = nn.Linear(units, SIDE**2)
        nn.init.constant_(self.output.bias, -3.5)  # few pixels are lit

    def forward(self, states: Tensor, *_: Frames) -> Tensor:
        hidden = self.layers(states)
        with torch.autocast("cpu", enabled=self.training and torch.cpu._is_avx512_bf16_supported()):
            return self.output(hidden).float()  # most of a step's arithmetic, and four times quicker in bfloat16
