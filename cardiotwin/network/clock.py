"""The wavefront clock: when each point fires, for a pacing site and a tissue.

A reaction-diffusion front obeys the eikonal-diffusion equation (Keener 1991). Under w = exp(-T / tau) it becomes
linear, (L + M) w = source, with L a graph Laplacian and M a positive diagonal. So -log w is a shortest path that is
soft over all paths, and it slows where the front is curved or meets thicker muscle, as the solver's front does. One
factorisation serves every pacing site, and derivatives are exact.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from cardiotwin.anatomy import Attachment, Graph
from cardiotwin.network.banded import BandLayout, BandSolver
from cardiotwin.network.sensitivity import Links
from cardiotwin.network.sparse import SparseMap

# Tissue is five logarithmic fields per node. The first four act on the edges' conductance, the last on M.
SPEED, FIBRE_COS, FIBRE_SIN, TRANSMURAL, DRAIN = range(5)
EDGE_FIELDS, FIELDS = 4, 5
STEP_WIDTH = 0.85  # of the Gaussian conductance kernel, in node spacings
BASE_DRAIN = 0.55  # (node spacing / decay length) squared
FAINTEST = 1e-28  # keeps the logarithm and its gradient inside single precision


@dataclass(frozen=True)
class Points:
    """An `Attachment` as tensors."""

    nodes: Tensor
    weights: Tensor

    @classmethod
    def of(cls, attachment: Attachment, device: torch.device | str = "cpu") -> "Points":
        return cls(
            torch.tensor(attachment.nodes, device=device).long(), torch.tensor(attachment.weights, device=device)
        )

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, rows: Any) -> "Points":
        return Points(self.nodes[rows], self.weights[rows])

    def read(self, values: Tensor) -> Tensor:
        """(node, channel) to (point, channel)."""
        return torch.nn.functional.embedding_bag(self.nodes, values, per_sample_weights=self.weights, mode="sum")

    def read_own(self, values: Tensor, column: Tensor) -> Tensor:
        """(node, column) to (point,), each point from a column of its own."""
        return (values.take(self.nodes * values.shape[1] + column[:, None]) * self.weights).sum(1)

    def spread(self, amounts: Tensor, column: Tensor, shape: tuple[int, int]) -> Tensor:
        """The transpose of `read_own`: (point, channel) to (node, column, channel)."""
        slots = (self.nodes * shape[1] + column[:, None]).ravel()
        shares = (self.weights[..., None] * amounts[:, None]).flatten(0, 1)
        return amounts.new_zeros(shape[0] * shape[1], amounts.shape[1]).index_add_(0, slots, shares).view(*shape, -1)

    def gather(self, amounts: Tensor, node_count: int) -> Tensor:
        """The transpose of `read`: (point, channel) to (node, channel)."""
        return self.spread(amounts, self.nodes.new_zeros(len(self)), (node_count, 1))[:, 0]

    def columns(self, node_count: int) -> Tensor:
        """(node, point) weights."""
        return self.weights.new_zeros(node_count, len(self)).scatter_add_(0, self.nodes.T, self.weights.T)


@dataclass(frozen=True)
class Sources:
    """Pacing sites."""

    points: Points
    muscle: Tensor  # (site,) how much lies under each stimulus

    @classmethod
    def of(cls, stimuli: Attachment, device: torch.device | str = "cpu") -> "Sources":
        raw = Points.of(stimuli, device)
        muscle = raw.weights.sum(1)
        return cls(Points(raw.nodes, raw.weights / muscle[:, None]), muscle)


class Lattice:
    """The parts of the clock that depend on the graph alone."""

    def __init__(self, graph: Graph, device: torch.device | str = "cpu") -> None:
        self.edges = torch.tensor(graph.edges, device=device).long()
        self.volume = torch.tensor(graph.volume, device=device)
        self.node_count, edge_count = len(self.volume), self.edges.shape[1]
        self.layout = BandLayout.of(torch.tensor(graph.layer_sizes, device=device), self.edges)

        def by_edge(weights: np.ndarray) -> SparseMap:
            """From (node, k) values to edges, given (end, edge, k) weights."""
            k = weights.shape[2]
            columns = (graph.edges.T[..., None] * k + np.arange(k)).ravel()
            rows = weights.transpose(1, 0, 2).ravel(), columns, np.arange(edge_count + 1) * 2 * k
            return SparseMap(sparse.csr_array(rows, shape=(edge_count, self.node_count * k)), device)

        steps = graph.edge_steps.astype(np.float32)
        around, along, across = steps.transpose(2, 0, 1)
        ones, sign = np.ones_like(around), np.array([[[1]], [[-1]]], np.float32)
        quadratic = np.array([around**2 - along**2, 2 * around * along, across**2]) / (4 * STEP_WIDTH**2)
        # (end, edge, field): how far a field at either end moves the edge's log conductance
        terms = np.stack([ones, *quadratic], axis=-1) / 2
        self.tilt, self.ends, self.differences = (
            by_edge(terms),
            by_edge(ones[..., None]),
            by_edge(sign * ones[..., None]),
        )
        self.links = Links.of(graph.edges, terms)
        self.planar_steps = by_edge(sign * steps[..., :2])
        kernel = np.exp(-(around**2 + along**2 + across**2)[0] / (2 * STEP_WIDTH**2)) * graph.volume[graph.edges].prod(
            0
        )
        # Scaled so that diffusivity in the wall's plane is one everywhere, in thin walls as in thick ones.
        moment = np.bincount(graph.edges.ravel(), (kernel * (around**2 + along**2 + 0.01) / 4).ravel()) / graph.volume
        log_conductance = np.log(kernel + 1e-12) - np.log(moment)[graph.edges].mean(0)
        self.log_conductance = torch.tensor(log_conductance, dtype=torch.float32, device=device)

    def conductance_change(self, tissue: Tensor) -> Tensor:
        """(node, field, column) to the change in log conductance (edge, column)."""
        return self.tilt(tissue[:, :EDGE_FIELDS].flatten(0, 1))


class Clock:
    def __init__(self, lattice: Lattice, tissue: Tensor) -> None:
        """`tissue` is (node, FIELDS)."""
        self.lattice = lattice
        change = lattice.conductance_change(tissue[..., None])[:, 0]
        self.conductance = (lattice.log_conductance + change).clamp(-14, 5).exp()
        self.drain = BASE_DRAIN * lattice.volume * tissue[:, DRAIN].clamp(-5, 5).exp()
        with torch.no_grad():
            diagonal = self.drain + lattice.ends.transpose @ self.conductance
            self.solver = BandSolver(lattice.layout, diagonal, -self.conductance)

    def waves(self, sites: Points) -> tuple[Tensor, Tensor]:
        """w as (node, site), scaled to one at its own site; and its value there before scaling."""
        sources = sites.columns(self.lattice.node_count)
        waves = _Solve.apply(self.conductance, self.drain, sources, self)
        response = (waves * sources).sum(0)
        return waves / response, response


def travel(wave_values: Tensor) -> Tensor:
    """Time in units of tau."""
    return -(wave_values + FAINTEST).log()


class _Solve(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, conductance: Tensor, drain: Tensor, sources: Tensor, clock: Clock) -> Tensor:
        waves = clock.solver.solve(sources)
        context.solver, context.lattice = clock.solver, clock.lattice
        context.save_for_backward(waves)
        return waves

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:  # type: ignore[override]
        (waves,) = context.saved_tensors
        adjoint = context.solver.solve(gradient)
        across_edges = (context.lattice.differences(waves) * context.lattice.differences(adjoint)).sum(1)
        return -across_edges, -(waves * adjoint).sum(1), None, None
