"""The cardiac networks of Jiang et al. (2023): graph-CNNs around a gated transition that runs on wall-clock time.

The four variants are one `SeriesModel`, and differ in where its context comes from. A movie is (series, node, frame,
channel) on the finest level, and the state and the context are fields on the coarsest.
"""

import warnings
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import elu

from cardiotwin.meta.elbo import Gaussian, GaussianHead
from cardiotwin.meta.series_model import Conditioning, SeriesModel
from cardiotwin.meta.transitions import GruRes
from cardiotwin.network.sparse import SparseMap
from cardiotwin.rivals.levels import KERNELS, Levels
from cardiotwin.rivals.movies import FIRST_FRAMES, FRAMES

with warnings.catch_warnings(action="ignore"):  # it calls parts of torch that newer releases deprecate
    from torch_geometric.nn import MessagePassing

CHANNELS = (8, 16, 32, 64)
# Half the published sizes, which doubles the episodes that a CPU gets through.
TIME_LENGTHS, LATENTS, UNITS = (FRAMES, 10, 5, 3, 1), 32, 64
CONDITIONING: dict[str, Conditioning] = {
    "meta-gru": "set",
    "global-gru": "none",
    "single-gru": "none",  # the same, trained on one patient
    "instance-gru": "instance",
}


class Block(MessagePassing):
    """ELU(ELU(graph convolution) + ELU(linear)), on (node, ..., channel)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.mix, self.skip = nn.Linear(inputs, KERNELS * outputs, bias=False), nn.Linear(inputs, outputs)

    def forward(self, features: Tensor, kernels: SparseMap) -> Tensor:
        skipped = self.skip(features)
        mixed = torch.bmm(
            features.flatten(0, -2).expand(KERNELS, -1, -1), self.mix.weight.view(KERNELS, -1, features.shape[-1]).mT
        )
        gathered = self.propagate(kernels.matrix, messages=mixed.view(KERNELS * len(features), -1), kernels=kernels)
        return elu(elu(gathered.view_as(skipped)) + elu(skipped))

    def propagate(self, *arguments: Any, **keywords: Any) -> Tensor:
        """Without one of its own, a layer has a module generated for it, and left in the temporary folder, each run."""
        return super().propagate(*arguments, **keywords)

    def message_and_aggregate(self, edge_index: Tensor, messages: Tensor, kernels: SparseMap) -> Tensor:
        return kernels(messages)


class Encoder(nn.Module):
    """Movies to (series, coarse node, LATENTS). Without `time_lengths`, the frames are channels."""

    def __init__(self, channels: int, time_lengths: tuple[int, ...] = ()) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(*sizes) for sizes in pairwise((channels, *CHANNELS)))
        self.shorten = nn.ModuleList(nn.Linear(*sizes, bias=False) for sizes in pairwise(time_lengths))
        self.out = nn.Sequential(nn.Linear(CHANNELS[-1], UNITS), nn.ELU(), nn.Linear(UNITS, LATENTS), nn.Tanh())

    def forward(self, movies: Tensor, levels: Levels) -> Tensor:
        features = movies.transpose(0, 1)
        for level, block in enumerate(self.blocks):
            if self.shorten:
                features = self.shorten[level](features.mT).mT.contiguous()
            features = _resampled(block(features, levels.kernels[level]), levels.pools[level])
        return self.out(features.flatten(2)).transpose(0, 1)


class InitialEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.head = Encoder(FIRST_FRAMES), GaussianHead(LATENTS, LATENTS, (-6.0, 0.0))

    def forward(self, first_frames: Tensor, levels: Levels) -> Gaussian:
        """From (series, node, FIRST_FRAMES)."""
        return self.head(self.encoder(4 * first_frames, levels))


class Decoder(nn.Module):
    """States (frame, series, coarse node, LATENTS) to potentials (frame, series, node) on the scale 0 to 1."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Sequential(
            nn.LayerNorm(LATENTS), nn.Linear(LATENTS, UNITS), nn.ELU(), nn.Linear(UNITS, CHANNELS[-1])
        )
        self.blocks = nn.ModuleList(Block(*sizes) for sizes in pairwise((*CHANNELS[::-1], CHANNELS[0])))
        self.out = nn.Linear(CHANNELS[0], 1)

    def forward(self, states: Tensor, levels: Levels) -> Tensor:
        features = self.embed(states.movedim(2, 0))
        for block, kernels, unpool in zip(self.blocks, levels.kernels[::-1], levels.unpools[::-1], strict=True):
            features = block(_resampled(features, unpool), kernels)
        return self.out(features)[..., 0].movedim(0, 2).sigmoid()


def build_network(variant: str) -> SeriesModel:
    conditioning = CONDITIONING[variant]
    if conditioning == "none":
        return SeriesModel(InitialEncoder(), GruRes(LATENTS, 0, UNITS), Decoder())
    context = Encoder(2, TIME_LENGTHS), GaussianHead(LATENTS, LATENTS, (-6.0, 0.0))
    return SeriesModel(InitialEncoder(), GruRes(LATENTS, LATENTS, UNITS), Decoder(), conditioning, *context)


def _resampled(features: Tensor, between: SparseMap) -> Tensor:
    return between(features.flatten(1)).view(-1, *features.shape[1:])
