"""Series of images, stored as indices into a table of distinct frames.

A million frames of a ball hold 529 different pictures, so whatever is computed per frame is computed once.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor


def cosine_basis(modes: int, length: int) -> Tensor:
    """(mode, position): the first rows of the orthonormal DCT-II."""
    basis = torch.cos(torch.pi * torch.arange(modes)[:, None] * (torch.arange(length) + 0.5) / length)
    return basis / basis.norm(dim=1, keepdim=True)


@dataclass(frozen=True)
class Frames:
    pixels: Tensor  # (frame, channel, y, x)
    modes: int  # cosines per axis in the spectrum

    def to(self, device: torch.device) -> Self:
        return replace(self, pixels=self.pixels.to(device))

    def __getitem__(self, indices: Tensor) -> Tensor:
        """(..., pixel)."""
        return torch.nn.functional.embedding(indices, self.pixels.flatten(1))

    @cached_property
    def spectrum(self) -> Tensor:
        """(frame, coefficient) of the lowest cosines."""
        basis = cosine_basis(self.modes, self.pixels.shape[-1]).to(self.pixels.device)
        return (basis @ (self.pixels @ basis.T)).flatten(1)

    @cached_property
    def moments(self) -> Tensor:
        """(frame, 3): the centroid's x and y, and the count of lit pixels."""
        images = self.pixels[:, 0]
        return torch.cat([centroids(images), images.sum((-2, -1))[:, None]], dim=-1)


def centroids(masks: Tensor) -> Tensor:
    """(..., y, x) to (..., xy). An empty mask lies at (0, 0)."""
    profiles = torch.stack([masks.sum(-2), masks.sum(-1)], dim=-2)
    return (profiles * torch.arange(masks.shape[-1], device=masks.device)).sum(-1) / profiles.sum(-1).clamp(min=1)


@dataclass(frozen=True)
class Episode:
    """Series are indices into `frames`, shaped (series, task, time)."""

    frames: Frames
    supports: Tensor
    queries: Tensor
    parameters: Tensor  # (task, parameter): the true physics, for supervision in training only
