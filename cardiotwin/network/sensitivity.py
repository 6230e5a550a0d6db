"""How the time at each electrode depends on the tissue at each node: the inner loop of the closed-form step."""

from dataclasses import dataclass

import numpy as np
import torch
from numba import njit
from torch import Tensor

from pde_sim.caching import CAN_CACHE
from pde_sim.lanes import WIDTH, load, multiply_add, spread, store


@dataclass(frozen=True)
class Links:
    """Every edge in both directions, sorted by the node that it leaves."""

    starts: np.ndarray  # (node + 1,)
    edge: np.ndarray
    neighbour: np.ndarray
    terms: np.ndarray  # (link, 4): how each edge field at the node moves the edge's log conductance

    @classmethod
    def of(cls, edges: np.ndarray, terms: np.ndarray) -> "Links":
        order = np.argsort(edges.ravel().astype(np.int16), kind="stable")
        starts = np.cumsum([0, *np.bincount(edges.ravel())])
        return cls(starts, order % edges.shape[1], edges[::-1].ravel()[order], terms.reshape(len(order), -1)[order])

    def sensitivity(self, conductance: Tensor, wave: Tensor, receivers: Tensor) -> Tensor:
        """(field, node, receiver): d(receiver . A wave) / d(edge field at the node), for the clock's matrix A."""
        count = receivers.shape[1]
        padded = torch.nn.functional.pad(receivers, (0, -count % (2 * WIDTH)))
        edges, values, columns = (x.detach().cpu().contiguous().numpy() for x in (conductance, wave, padded))
        result = torch.empty(4, *padded.shape)
        _accumulate(self.starts, self.edge, self.neighbour, self.terms, edges, values, columns, result.numpy())
        return result[..., :count].to(wave.device)


@njit(cache=CAN_CACHE)
def _accumulate(
    starts: np.ndarray,
    edge: np.ndarray,
    neighbour: np.ndarray,
    terms: np.ndarray,
    conductance: np.ndarray,
    wave: np.ndarray,
    receivers: np.ndarray,
    result: np.ndarray,
) -> None:
    """Two vectors of receivers by four fields at a time, so that all eight sums stay in registers."""
    count, field = receivers.shape[1], receivers.size
    weights = np.empty((np.diff(starts).max(), 4), np.float32)
    for node in range(len(wave)):
        first, degree = starts[node], starts[node + 1] - starts[node]
        for k in range(degree):
            flow = conductance[edge[first + k]] * (wave[node] - wave[neighbour[first + k]])
            for term in range(4):
                weights[k, term] = flow * terms[first + k, term]
        for column in range(0, count, 2 * WIDTH):
            at = node * count + column
            own_a, own_b = load(receivers, at), load(receivers, at + WIDTH)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = spread(0.0)
            for k in range(degree):
                there = neighbour[np.uint64(first + k)] * count + column
                a, b = own_a - load(receivers, there), own_b - load(receivers, there + WIDTH)
                a0, b0 = multiply_add(a, weights[k, 0], a0), multiply_add(b, weights[k, 0], b0)
                a1, b1 = multiply_add(a, weights[k, 1], a1), multiply_add(b, weights[k, 1], b1)
                a2, b2 = multiply_add(a, weights[k, 2], a2), multiply_add(b, weights[k, 2], b2)
                a3, b3 = multiply_add(a, weights[k, 3], a3), multiply_add(b, weights[k, 3], b3)
            for index, (a, b) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
                store(result, index * field + at, a)
                store(result, index * field + at + WIDTH, b)
