"""Direct solves with a symmetric positive definite matrix whose blocks lie on three diagonals."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class BandLayout:
    """Where the entries of a layered graph's matrix go: per layer, its rows over the previous layer and its own."""

    sizes: list[int]
    widths: list[int]
    diagonal_slots: Tensor
    edge_slots: Tensor

    @classmethod
    def of(cls, layer_sizes: Tensor, edges: Tensor) -> "BandLayout":
        previous = torch.cat([layer_sizes.new_zeros(1), layer_sizes[:-1]])
        widths = previous + layer_sizes
        first_node = layer_sizes.cumsum(0) - layer_sizes
        first_slot = (layer_sizes * widths).cumsum(0) - layer_sizes * widths
        layer = torch.repeat_interleave(layer_sizes)
        nodes = torch.arange(len(layer), device=layer.device)
        row_start = first_slot[layer] + (nodes - first_node[layer]) * widths[layer] - (first_node - previous)[layer]
        return cls(layer_sizes.tolist(), widths.tolist(), row_start + nodes, row_start[edges[1]] + edges[0])


class BandSolver:
    """Block elimination with explicit inverses, so that a solve is a few matrix products.

    With no positive entry off the diagonal, every term of a solve has one sign. Solutions thus keep their relative
    accuracy in single precision, however many orders of magnitude they span.
    """

    @torch.no_grad()
    def __init__(self, layout: BandLayout, diagonal: Tensor, off_diagonal: Tensor) -> None:
        self.sizes = layout.sizes
        counts = [size * width for size, width in zip(layout.sizes, layout.widths, strict=True)]
        entries = diagonal.new_zeros(sum(counts))
        entries[layout.diagonal_slots] = diagonal
        entries[layout.edge_slots] = off_diagonal
        self.inverses: list[Tensor] = []
        self.multipliers: list[Tensor] = []
        inverse = diagonal.new_zeros(0, 0)
        for block, size in zip(entries.split(counts), layout.sizes, strict=True):
            coupling, own = block.view(size, -1).split([len(inverse), size], dim=1)
            multiplier = coupling @ inverse
            factor = torch.linalg.cholesky(torch.addmm(own, multiplier, coupling.T, alpha=-1))  # reads the lower half
            inverse = torch.cholesky_inverse(factor)
            self.inverses.append(inverse)
            self.multipliers.append(multiplier)

    @torch.no_grad()
    def solve(self, right_sides: Tensor) -> Tensor:
        """(node, column) to (node, column)."""
        # Right sides as rows: with only a few, the products are several times quicker that way round.
        parts = [part.T.clone(memory_format=torch.contiguous_format) for part in right_sides.split(self.sizes)]
        for layer in range(1, len(parts)):
            parts[layer].addmm_(parts[layer - 1], self.multipliers[layer].T, alpha=-1)
        for layer in reversed(range(len(parts))):
            parts[layer] = parts[layer] @ self.inverses[layer]
            if layer + 1 < len(parts):
                parts[layer].addmm_(parts[layer + 1], self.multipliers[layer + 1], alpha=-1)
        return torch.cat([part.T for part in parts])
