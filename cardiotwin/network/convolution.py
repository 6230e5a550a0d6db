"""Graph convolutions in the anatomical frame, and a coarse level that carries information far.

They are plain sparse products. Importing torch-geometric for them would take longer than all of a twin's fits.
"""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from cardiotwin.anatomy import Graph
from cardiotwin.anatomy.graph import REGION_COUNT
from cardiotwin.network.basis import region_bumps
from cardiotwin.network.sparse import SparseMap

KERNELS = 4  # a mean, and a slope around, along and across the wall
NEAR = 1.9  # longest edge that a convolution uses, in node spacings
REGION_REACHES = (3.0, 6.0)  # in node spacings


class Stencils:
    """A graph's fixed kernels. They depend on steps in each node's own frame, never on coordinates."""

    def __init__(self, graph: Graph, device: torch.device | str = "cpu") -> None:
        count = len(graph.volume)
        steps = graph.edge_steps.reshape(-1, 3).astype(np.float32)
        squared = np.einsum("ex,ex->e", steps, steps)
        near = squared < NEAR**2
        target, source, steps = graph.edges.ravel()[near], graph.edges[::-1].ravel()[near], steps[near]
        weight = np.exp(-squared[near] / 2)
        weight /= np.bincount(target, weight, count)[target]
        self.smooth = SparseMap(sparse.coo_array((weight, (target, source)), shape=(count, count)), device)
        values = weight[:, None] * np.column_stack([np.ones(len(steps)), 2 * steps])
        rows = (target[:, None] * KERNELS + np.arange(KERNELS)).ravel()
        matrix = sparse.coo_array((values.ravel(), (rows, source.repeat(KERNELS))), shape=(count * KERNELS, count))
        slopes = matrix.sum(axis=1) * (np.arange(count * KERNELS) % KERNELS > 0)
        own = sparse.coo_array((slopes, (np.arange(count * KERNELS), np.arange(count).repeat(KERNELS))))
        self.kernels = SparseMap(matrix - own, device)  # a constant has no slope

        distance = torch.tensor(graph.region_distance, device=device).float()
        bumps = region_bumps(distance, REGION_COUNT)
        self.pool, self.unpool = (bumps / bumps.sum(0)).T, bumps / bumps.sum(1, keepdim=True)
        between = distance[distance.argmin(0)]
        self.region_kernels = torch.stack(
            [(-(between / reach).square().clamp(max=30)).softmax(1) for reach in REGION_REACHES]
        )


class GraphConvolution(nn.Module):
    """A residual block: fixed kernels gather the neighbours, and two learned layers mix the result."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.narrow = nn.Linear(width, width // 2, bias=False)
        self.mix = perceptron(width + KERNELS * (width // 2), width, width)

    def forward(self, features: Tensor, stencils: Stencils) -> Tensor:
        own = self.norm(features)
        gathered = stencils.kernels(self.narrow(own))
        return features + self.mix(torch.cat([own, gathered.view(len(own), -1)], dim=1))


class RegionConvolution(nn.Module):
    """Pools nodes into regions, mixes each with its surroundings and the whole heart, and spreads the result."""

    def __init__(self, width: int, depth: int = 2) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(depth))
        self.mixes = nn.ModuleList(
            perceptron((len(REGION_REACHES) + 2) * width, 2 * width, width) for _ in range(depth)
        )

    def forward(self, features: Tensor, stencils: Stencils) -> Tensor:
        regions = pooled = stencils.pool @ features
        for norm, mix in zip(self.norms, self.mixes, strict=True):
            own = norm(regions)
            regions = regions + mix(torch.cat([own, *(stencils.region_kernels @ own), own.mean(0).expand_as(own)], 1))
        return features + stencils.unpool @ (regions - pooled)


class GraphCnn(nn.Module):
    """A linear layer, then one block per letter of `layout`: "n" on the nodes, "r" on the regions."""

    def __init__(self, inputs: int, width: int, layout: str) -> None:
        super().__init__()
        self.embed = nn.Linear(inputs, width)
        self.blocks = nn.ModuleList({"n": GraphConvolution, "r": RegionConvolution}[kind](width) for kind in layout)
        self.norm = nn.LayerNorm(width)

    def forward(self, features: Tensor, stencils: Stencils) -> Tensor:
        features = self.embed(features)
        for block in self.blocks:
            features = block(features, stencils)
        return self.norm(features)


def perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))
