"""The heart as a task for the shared trainer."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from cardiotwin.cohort.recordings import STANDARD_PROTOCOLS, Protocol, random_protocol
from cardiotwin.cohort.store import Cohort, load_patient
from cardiotwin.network.model import MetaModel
from cardiotwin.training.episodes import Episode, make_episode
from cardiotwin.training.objective import Objective


@dataclass(frozen=True)
class HeartTask:
    cohort: Cohort
    validation_patients: int = 30

    def build_model(self) -> MetaModel:
        return MetaModel()

    def loss(self, model: MetaModel, rng: np.random.Generator) -> Tensor:
        patient = load_patient(self.cohort.training[rng.integers(len(self.cohort.training))])
        protocol = random_protocol(rng, recovery_simulated=patient.potential_mv.size > 0)
        return Objective(model, make_episode(rng, patient, protocol, augment=True)).loss(rng)

    def validate(self, model: MetaModel) -> dict[str, float]:
        patients = self.cohort.validation[: self.validation_patients]
        return {
            f"{name}_{score}": value
            for name, protocol in STANDARD_PROTOCOLS.items()
            for score, value in score_protocol(model, patients, protocol).items()
        }


def score_protocol(model: MetaModel, patients: list[Path], protocol: Protocol) -> dict[str, float]:
    episodes = (
        make_episode(np.random.default_rng(i), load_patient(p), protocol, False) for i, p in enumerate(patients)
    )
    return score_episodes(model, episodes)


@torch.no_grad()
def score_episodes(model: MetaModel, episodes: Iterable[Episode]) -> dict[str, float]:
    """Mean activation error, coverage of the interval, and scar Dice pooled over the patients."""
    rows = []
    for episode in episodes:
        objective = Objective(model, episode)
        error_ms, half_width_ms, _ = objective.errors(objective.adapted)
        found = objective.scar_logits(objective.adapted.tissues[-1]) > 0
        overlap, size = 2 * (found * objective.scar).sum(), found.sum() + objective.scar.sum()
        rows.append(
            torch.stack([error_ms.abs().mean(), (error_ms.abs() < half_width_ms).float().mean(), overlap, size])
        )
    error, coverage, shared, total = torch.stack(rows).mean(0).tolist()
    return {"lat_mae_ms": error, "coverage": coverage, "scar_dice": shared / max(total, 1e-9)}
