"""A variational autoencoder of scar fields (Dhamala et al. 2018), on anatomical coordinates that every heart has."""

from itertools import product

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from cardiotwin.anatomy import Graph
from cardiotwin.meta.elbo import Gaussian, GaussianHead
from cardiotwin.rivals.frame import upright_mm

# Layers (left endocardium, left epicardium or right septum, right free wall), heights, and angles about the long axis.
GRID = (3, 10, 24)
CELLS = int(np.prod(GRID))
LATENTS, WIDTH = 16, 256
TAG_TRUST = 4.0  # of a tag against the prior; chosen on the validation hearts


def chart(graph: Graph) -> sparse.csr_array:
    """(node, cell) weights that interpolate the grid."""
    free_wall = graph.feature("right") * (1 - graph.feature("septal"))
    layer = (1 - free_wall) * (graph.feature("depth") + 1) / 2 + 2 * free_wall
    x, y, _ = upright_mm(graph).T
    position = np.array(
        [
            layer.clip(0, GRID[0] - 1),
            (graph.feature("height") + 1) / 2 * (GRID[1] - 1),
            (np.arctan2(y, x) / (2 * np.pi) + 0.5) * GRID[2],
        ]
    )
    corners = np.floor(position).astype(int) + np.array([*product((0, 1), repeat=3)])[..., None]
    weights = (1 - abs(position - corners)).prod(axis=1)
    cells = np.ravel_multi_index(tuple(corners.transpose(1, 0, 2)), GRID, mode=("clip", "clip", "wrap"))
    nodes = np.broadcast_to(np.arange(len(layer)), cells.shape)
    return sparse.csr_array((weights.ravel(), (nodes.ravel(), cells.ravel())), (len(layer), CELLS), np.float32)


class ScarPrior(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(*_hidden_layers(CELLS), GaussianHead(WIDTH, LATENTS))
        self.decoder = nn.Sequential(*_hidden_layers(LATENTS), nn.Linear(WIDTH, CELLS))

    def encode(self, scar_share: Tensor) -> Gaussian:
        return self.encoder(scar_share)

    def decode(self, latent: Tensor) -> Tensor:
        """(..., cell) log odds of scar."""
        return 4 * self.decoder(latent) - 3

    @torch.enable_grad()
    def explaining(self, weights: sparse.csr_array, tags: np.ndarray) -> tuple[Tensor, Tensor]:
        """Laplace's approximation to the latent's posterior, given tags at points with these (point, cell) weights.

        Returns its mean and a square root of its covariance.
        """
        # Tags are pooled by their nearest cell, and many in one cell hold little more news than one.
        cell = np.unique(weights.argmax(axis=1), return_inverse=True)[1]
        count = np.bincount(cell)
        mean_of_cell = sparse.csr_array((1 / count[cell], (cell, np.arange(len(cell)))), dtype=np.float32)
        cells, scar = torch.from_numpy((mean_of_cell @ weights).toarray()), torch.from_numpy(mean_of_cell @ tags)
        trust = torch.tensor(TAG_TRUST * np.minimum(count, 3), dtype=torch.float32)
        # The posterior has many modes, so several starts descend together.
        latent = torch.randn(24, LATENTS, generator=torch.Generator().manual_seed(0)).mul(0.7).requires_grad_()
        optimiser = torch.optim.Adam([latent], 0.15, betas=(0.8, 0.9))
        for step in range(120):
            optimiser.param_groups[0]["lr"] = 0.2 * (1 - step / 120)
            logits = self.decode(latent) @ cells.T
            misfit = nn.functional.binary_cross_entropy_with_logits(logits, scar.expand_as(logits), reduction="none")
            losses = misfit @ trust + latent.square().sum(1) / 2
            (latent.grad,) = torch.autograd.grad(losses.sum(), latent)
            optimiser.step()
        mean = latent.detach()[losses.argmin()]
        probability = (cells @ self.decode(mean)).sigmoid()
        slopes = cells @ self.slopes(mean) * (trust * probability * (1 - probability)).sqrt()[:, None]
        return mean, torch.linalg.cholesky(torch.linalg.inv(slopes.T @ slopes + torch.eye(LATENTS)))

    def slopes(self, latent: Tensor, step: float = 0.1) -> Tensor:
        """(cell, latent) of the log odds."""
        steps = step * torch.eye(LATENTS)
        return (self.decode(latent + steps) - self.decode(latent - steps)).T / (2 * step)


def _hidden_layers(inputs: int) -> list[nn.Module]:
    return [nn.Linear(inputs, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU()]
