"""The scar prior of PVH as a task for the shared trainer: fresh random scars on the cohort's hearts."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from cardiotwin.cohort.store import Cohort, load_patient
from cardiotwin.cohort.tissue import distance_outside_scar
from cardiotwin.network.sparse import SparseMap
from cardiotwin.rivals.scar_prior import ScarPrior, chart

FIELDS_PER_EPISODE = 32
NODE_WEIGHT = 0.3  # neighbouring nodes are not independent evidence


@dataclass(frozen=True)
class ScarTask:
    cohort: Cohort

    def build_model(self) -> ScarPrior:
        return ScarPrior()

    def loss(self, model: ScarPrior, rng: np.random.Generator) -> Tensor:
        cells, scar, share = _fields(rng, self.cohort.training[rng.integers(min(len(self.cohort.training), 200))])
        posterior = model.encode(share)
        misfit = binary_cross_entropy_with_logits(cells(model.decode(posterior.sample()).T), scar, reduction="none")
        return (NODE_WEIGHT * misfit.sum(0) + posterior.divergence(posterior.standard())).mean() / 50

    @torch.no_grad()
    def validate(self, model: ScarPrior) -> dict[str, float]:
        overlap = size = 0.0
        for index, path in enumerate(self.cohort.validation[:20]):
            cells, scar, share = _fields(np.random.default_rng(index), path)
            found = cells(model.decode(model.encode(share).mean).T) > 0
            overlap, size = overlap + float(2 * (found * scar).sum()), size + float(found.sum() + scar.sum())
        return {"scar_dice": overlap / size}


def _fields(rng: np.random.Generator, path: Path) -> tuple[SparseMap, Tensor, Tensor]:
    """The heart's chart, scars (node, field), and their share of each cell (field, cell)."""
    cells, points_mm, depth, spacing_mm = _heart(path)
    fields = [distance_outside_scar(rng, spacing_mm, points_mm, depth) < 0 for _ in range(FIELDS_PER_EPISODE)]
    scar = torch.tensor(np.column_stack(fields), dtype=torch.float32)
    return cells, scar, (cells.transpose @ scar / (cells.transpose @ torch.ones(len(scar), 1) + 0.2)).T


@lru_cache(256)
def _heart(path: Path) -> tuple[SparseMap, np.ndarray, np.ndarray, float]:
    patient = load_patient(path)
    graph = patient.graph
    return (
        SparseMap(chart(graph), "cpu"),
        graph.points_mm,
        (graph.feature("depth") + 1) / 2,
        patient.wall.grid.spacing_mm,
    )
