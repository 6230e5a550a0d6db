"""The encoder of voltage and imaging as a task for the shared trainer. The rest of the model stays as it is."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from cardiotwin.cohort import signs
from cardiotwin.cohort.fields import log_uniform
from cardiotwin.cohort.patient import INTERIOR, VirtualPatient
from cardiotwin.cohort.recordings import STANDARD_PROTOCOLS, Protocol, random_protocol
from cardiotwin.cohort.store import Cohort, load_patient
from cardiotwin.files.patients.patient import VOLTAGE_THRESHOLDS_MV
from cardiotwin.network.clues import Clue, ClueEncoder, Clues, voltage_suspicion
from cardiotwin.network.model import MetaModel
from cardiotwin.network.weights import load_model
from cardiotwin.training.episodes import Episode, make_episode
from cardiotwin.training.objective import WEIGHTS, Objective
from cardiotwin.training.task import score_episodes


@dataclass(frozen=True)
class ClueTask:
    cohort: Cohort
    base: Path | None  # None for the shipped model

    def build_model(self) -> ClueEncoder:
        return MetaModel().clue_encoder

    def whole_model(self, encoder: ClueEncoder) -> MetaModel:
        model = _frozen(self.base)
        model.clue_encoder = encoder
        return model

    def loss(self, encoder: ClueEncoder, rng: np.random.Generator) -> Tensor:
        patient = load_patient(self.cohort.training[rng.integers(len(self.cohort.training))])
        protocol = random_protocol(rng, recovery_simulated=False)
        if rng.random() < 0.7:  # as in the clinic: few maps, and no scar tagged
            protocol = replace(protocol, beats=int(rng.integers(1, 4)), scar="omitted")
        objective = Objective(self.whole_model(encoder), _with_clues(rng, patient, protocol, augment=True))
        terms = objective.forecast_terms(objective.adapted) | objective.tissue_terms()
        return torch.stack([WEIGHTS[name] * value for name, value in terms.items()]).sum()

    def validate(self, encoder: ClueEncoder) -> dict[str, float]:
        protocol = replace(STANDARD_PROTOCOLS["catheter"], scar="omitted")
        episodes = (
            _with_clues(np.random.default_rng(index), load_patient(path), protocol, augment=False)
            for index, path in enumerate(self.cohort.validation[:30])
        )
        return score_episodes(self.whole_model(encoder), episodes)


@cache
def _frozen(path: Path | None) -> MetaModel:
    return load_model(path, MetaModel(), "meta").network.requires_grad_(False)


def _with_clues(rng: np.random.Generator, patient: VirtualPatient, protocol: Protocol, augment: bool) -> Episode:
    kinds = rng.choice(["voltage", "imaging", "both"], p=[0.4, 0.4, 0.2])
    surface = rng.permutation(np.flatnonzero(patient.layer != INTERIOR))
    voltage = imaging = None
    if kinds != "imaging":
        mapped = surface[np.isin(patient.layer[surface], protocol.layers)]
        rows = (mapped if len(mapped) > 50 else surface)[: int(log_uniform(rng, 60, 1500))]
        measured_mv = signs.bipolar_mv(rng, patient, patient.points_mm[rows])
        voltage = Clue(patient.points[rows], voltage_suspicion(measured_mv, VOLTAGE_THRESHOLDS_MV))
    if kinds != "voltage":
        rows = surface if rng.random() < 0.5 else np.arange(len(patient.layer))  # a mesh may have no inner nodes
        points_mm = patient.points_mm[rows]
        mask = signs.imaged_scar(rng, patient, points_mm)
        if rng.random() < 0.12:  # the image misses scar, in part or whole
            mask &= points_mm[:, 0] > np.quantile(points_mm[:, 0], min(rng.uniform(0.3, 1.3), 1))
        if rng.random() < 0.4:
            mask |= signs.healthy_patch(rng, patient, points_mm)
        imaging = Clue(patient.points[rows], mask * 1.0)
    return replace(make_episode(rng, patient, protocol, augment), clues=Clues(voltage, imaging))
