"""A study's unpaced maps, voltage and imaging."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cardiotwin.anatomy import Heart
from cardiotwin.files import Patient, Recording
from cardiotwin.files.patients.patient import VOLTAGE_THRESHOLDS_MV
from cardiotwin.files.recordings.recording import PACED, REENTRANT
from cardiotwin.network.clues import SUSPICION_RANGE, Clue, Clues, voltage_suspicion

MOST_POINTS = 3000  # of either kind; more say nothing new at the graph's resolution


@dataclass(frozen=True)
class Background:
    """What informs every fit to a patient, besides the paced recordings."""

    unpaced: tuple[Recording, ...] = ()
    imaging: Clue | None = None
    voltage_thresholds_mv: tuple[float, float] = VOLTAGE_THRESHOLDS_MV

    @classmethod
    def of(cls, patient: Patient, heart: Heart, recordings: Sequence[Recording]) -> "Background":
        nodes, imaging = patient.mesh.modelled, None
        if patient.imaging_scar is not None:
            imaging = _clue(heart, patient.mesh.points_mm[nodes], patient.imaging_scar[nodes])
        return cls(tuple(r for r in recordings if r.rhythm != PACED), imaging, patient.voltage_thresholds_mv)

    def clues(self, heart: Heart, paced: Sequence[Recording]) -> Clues:
        recordings = [*paced, *self.unpaced]
        suspicion = np.concatenate([_suspicion(recording, self.voltage_thresholds_mv) for recording in recordings])
        return Clues(_clue(heart, np.vstack([r.points_mm for r in recordings]), suspicion), self.imaging)


def _suspicion(recording: Recording, thresholds_mv: tuple[float, float]) -> np.ndarray:
    """A re-entrant map's tags reach the model only in this way. A point that has a time was excitable."""
    suspicion = voltage_suspicion(recording.bipolar_mv, thresholds_mv)
    if recording.rhythm != REENTRANT:
        return suspicion
    suspicion = np.where(np.isnan(suspicion) & np.isfinite(recording.lat_ms), 0, suspicion)
    return np.where(recording.silent == 1, SUSPICION_RANGE[1], suspicion)


def _clue(heart: Heart, points_mm: np.ndarray, suspicion: np.ndarray) -> Clue | None:
    """Many points are averaged within each voxel, and then thinned."""
    known = np.isfinite(suspicion)
    if not known.any():
        return None
    points_mm, suspicion = points_mm[known], suspicion[known]
    if len(suspicion) > MOST_POINTS:
        wall = heart.wall
        voxels, member = np.unique(wall.nearest_voxel(points_mm), return_inverse=True)
        chosen = np.random.default_rng(0).permutation(len(voxels))[:MOST_POINTS]
        points_mm = wall.grid.to_mm(wall.voxels[voxels[chosen]])
        suspicion = (np.bincount(member, suspicion) / np.bincount(member))[chosen]
    return Clue(heart.attach(points_mm), suspicion)
