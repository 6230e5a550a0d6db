"""Encodes a support set, whatever its order and size."""

from typing import Any

from torch import Tensor, nn


class SetEncoder(nn.Module):
    def __init__(self, member_encoder: nn.Module) -> None:
        super().__init__()
        self.member_encoder = member_encoder

    def forward(self, members: Tensor, *structure: Any) -> Tensor:
        """The mean embedding over the first axis."""
        return self.member_encoder(members, *structure).mean(0)

    def extended(self, embedding: Tensor, size: int, member: Tensor, *structure: Any) -> Tensor:
        """The embedding of a set of `size` members after one more has joined."""
        return (size * embedding + self.member_encoder(member, *structure)) / (size + 1)
