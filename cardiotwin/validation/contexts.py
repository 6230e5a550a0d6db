"""What the context has learned: its clusters, and the series that sampling it generates (Figure 3 of the paper)."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.manifold import TSNE
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from torch import Tensor

from cardiotwin.meta.elbo import Gaussian
from cardiotwin.validation import plots
from cardiotwin.validation.catalogue import SUPPORTS
from cardiotwin.validation.datasets import Dataset
from cardiotwin.validation.experiment import Metrics, Page, Table
from cardiotwin.validation.forecaster import PaperModel
from cardiotwin.validation.frames import centroids
from cardiotwin.validation.mechanics import FRAMES, SIDE

SETS, PERPLEXITY = 30, 30  # support sets per task
DRAWS, STARTS = 8, 12


def _context(network: PaperModel, supports: Tensor, data: Dataset) -> Gaussian:
    context = network.model.context(supports, data.frames)
    assert context is not None
    return context


def _draw(network: PaperModel, context: Gaussian) -> Tensor:
    return context.sample() if network.model.conditioning == "set" else context.mean


@torch.no_grad()
def clusters(
    page: Page, networks: Mapping[str, PaperModel], data: Dataset, families: Sequence[str], seed: int
) -> dict[str, Metrics]:
    """Three k-means clusters of the contexts' t-SNE map, scored against the families."""
    torch.manual_seed(seed)
    supports = data.series[: SUPPORTS * SETS].unflatten(0, (SUPPORTS, SETS))
    labels, maps, scores = np.tile(families, SETS), {}, {}
    for name, network in networks.items():
        points = _draw(network, _context(network, supports, data)).flatten(0, 1).numpy()
        maps[name] = TSNE(perplexity=PERPLEXITY, max_iter=500, random_state=0).fit_transform(points)
        found = KMeans(len(set(families)), n_init=10, random_state=0).fit_predict(maps[name])
        scores[name] = {
            "adjusted_rand_index": adjusted_rand_score(labels, found),
            "neighbour_accuracy": float(cross_val_score(KNeighborsClassifier(1), points, labels).mean()),
        }
    rows = [[name, *(f"{value:.2f}" for value in metrics.values())] for name, metrics in scores.items()]
    header = ["Model", "Adjusted Rand index", "Nearest context is of the same family"]
    note = "The index falls when the tasks of one family lie apart, even if no two families touch."
    page.tables.append(Table("Clusters of the context", header, rows, note))
    page.pictures.append(plots.clusters("t-SNE of the contexts of random support sets", maps, labels))
    return scores


@torch.no_grad()
def generation(
    page: Page, networks: Mapping[str, PaperModel], data: Dataset, families: Sequence[str], seed: int
) -> dict[str, Metrics]:
    """How far apart series lie that share their initial state and differ in the context alone."""
    torch.manual_seed(seed)
    first_frames = data.series[-STARTS:, :1, None].expand(-1, DRAWS, len(families), -1)  # balls
    scores = {}
    for name, network in networks.items():
        context = _context(network, data.series[:SUPPORTS], data)
        drawn = torch.stack([_draw(network, context) for _ in range(DRAWS)])
        images = network.render(first_frames[..., : network.observed], drawn, FRAMES, data.frames)
        images = images.unflatten(-1, (SIDE, SIDE))  # (frame, start, draw, task, y, x)
        tracks = centroids((images >= images.amax((-2, -1), keepdim=True) / 2).float())
        kin = torch.from_numpy(np.equal.outer(np.array(families, object), np.array(families, object)))
        between = (tracks[..., None, :] - tracks[..., None, :, :]).norm(dim=-1).mean((0, 1, 2))
        scores[name] = {
            "same_supports_px": (tracks - tracks.roll(1, 2)).norm(dim=-1).mean().item(),
            "same_family_px": between[kin & ~torch.eye(len(kin), dtype=torch.bool)].mean().item(),
            "other_family_px": between[~kin].mean().item(),
        }
        if network.model.conditioning == "set":
            shown = {f"{families[task]} {task % 4 + 1}": images[:, 0, 0, task] for task in (0, 1, 2, 3, 4, 7, 8, 11)}
            strips = {label: plots.overlay(frames, frames) for label, frames in shown.items()}
            page.pictures.append(plots.strips(f"{name}: one initial state, and eight tasks' contexts", strips))
    rows = [[name, *(f"{value:.2f}" for value in metrics.values())] for name, metrics in scores.items()]
    header = ["Model", "Draws from one support set", "Tasks of one family", "Different families"]
    note = "Mean distance in pixels between two series generated from the same initial state of a ball."
    page.tables.append(Table("Generation by sampling the context", header, rows, note))
    return scores
