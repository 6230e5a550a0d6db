"""Where to pace the next recording, so that the twin learns most from it.

The twin's errors are alike for beats that cross the heart alike. So beats are treated as a Gaussian process over their
maps, and a site is worth the variance that recording it would remove from all other beats, times the width of its own
interval. The posterior's 24 draws are too few for this: scored by them alone, suggestions gained half as much.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist

from cardiotwin.anatomy.graph import spread_evenly
from cardiotwin.planning.places import Columns, Places, Tabular, checked_points, living_muscle_mm, pacing_sites
from cardiotwin.twin.paced import Stimulator
from cardiotwin.twin.twin import Twin

TARGET_BEATS, MAP_POINTS = 48, 240
SITES_PER_INTERVAL_BATCH = 8  # an interval takes 24 solves a site, which then stay in cache
LIKENESS_LENGTH = 3.0  # between two maps, in standard deviations of a map's times
WIDEST = 1.3  # of the median interval; beyond it the doubt is about the site's own exit from scar, not the heart
RECORDING_NOISE = 0.05  # share of its own beat's variance that a recording leaves


@dataclass(frozen=True, eq=False)
class Suggestion(Tabular):
    """One row per site, best first."""

    places: Places
    candidate: np.ndarray | None  # each site's row among the given candidates, from 0
    score: np.ndarray  # as a share of the highest
    basis: str  # what the score is, in words
    reach_mm: float
    notes: tuple[str, ...]

    def map(self) -> np.ndarray:
        """The score per node of the mesh file. NaN where no site was tried."""
        return self.places.on_mesh(np.where(self.places.in_scar, np.nan, self.score), self.reach_mm)

    def columns(self) -> Columns:
        columns = {"rank": np.arange(len(self.places)) + 1}
        if self.candidate is not None:
            columns["candidate"] = self.candidate + 1
        return columns | self.places.columns() | {"score": self.score.astype(float).round(4)}


def suggest_recording(
    twin: Twin,
    *,
    electrodes_mm: ArrayLike | None = None,
    candidates_mm: ArrayLike | None = None,
    candidate_names: Sequence[str] = (),
    count: int = 150,
    surface: str | None = None,
) -> Suggestion:
    """`electrodes_mm` is where the beat will be recorded; by default, where the others were. See also `rank_sites`."""
    places, reach_mm = pacing_sites(twin, candidates_mm, count, surface, candidate_names)
    targets_mm = pacing_sites(twin, None, TARGET_BEATS, None)[0].points_mm
    stimulator = Stimulator(twin.forecaster, living_muscle_mm(twin, MAP_POINTS))
    score = _variance_removed(*map(stimulator.lat_ms, (twin.study.sites_mm, places.points_mm, targets_mm)))
    half_width_ms = _mean_half_width_ms(twin, places.points_mm, _electrodes_mm(twin, electrodes_mm))
    basis, notes = "how much the beat would tell of all others", []
    if half_width_ms is None:
        notes.append(f"The method '{twin.summary.method}' gives no intervals, so only the beats' shapes count.")
    else:
        score *= np.minimum(half_width_ms, WIDEST * np.median(half_width_ms))
        basis += ", times how unsure the twin is of it"
    order = np.lexsort((-score, places.in_scar))
    return Suggestion(
        places=places[order],
        candidate=None if candidates_mm is None else order,
        score=score[order] / max(score.max(), 1e-12),
        basis=basis,
        reach_mm=reach_mm,
        notes=(*places.scar_notes(), *notes),
    )


def _variance_removed(recorded_ms: np.ndarray, candidates_ms: np.ndarray, targets_ms: np.ndarray) -> np.ndarray:
    """Per candidate, the share of the targets' variance. Each argument is (beat, point)."""
    length_ms = LIKENESS_LENGTH * np.sqrt(targets_ms.var(axis=1).mean() * targets_ms.shape[1])

    def likeness(first_ms: np.ndarray, second_ms: np.ndarray) -> np.ndarray:
        return np.exp(-cdist(*(ms - ms.mean(axis=1, keepdims=True) for ms in (first_ms, second_ms))) / length_ms)

    factor = np.linalg.cholesky(likeness(recorded_ms, recorded_ms) + RECORDING_NOISE * np.eye(len(recorded_ms)))
    own, theirs = (
        solve_triangular(factor, likeness(recorded_ms, ms), lower=True) for ms in (candidates_ms, targets_ms)
    )
    covariance = likeness(candidates_ms, targets_ms) - own.T @ theirs
    removed = np.sum(covariance**2, axis=1) / (1 - np.sum(own**2, axis=0) + RECORDING_NOISE)
    return removed / np.sum(1 - np.sum(theirs**2, axis=0))


def _electrodes_mm(twin: Twin, given_mm: ArrayLike | None) -> np.ndarray:
    if given_mm is not None:
        points_mm = checked_points(twin, "electrodes", given_mm)
    elif twin.recordings:
        points_mm = np.vstack([recording.points_mm[np.isfinite(recording.lat_ms)] for recording in twin.recordings])
    else:  # a twin of format 1 does not keep its recordings
        points_mm = living_muscle_mm(twin, MAP_POINTS)
    return points_mm[spread_evenly(points_mm, MAP_POINTS)]


def _mean_half_width_ms(twin: Twin, sites_mm: np.ndarray, electrodes_mm: np.ndarray) -> np.ndarray | None:
    probe, means_ms = twin.forecaster.probe(electrodes_mm), []
    for start in range(0, len(sites_mm), SITES_PER_INTERVAL_BATCH):
        half_width_ms = probe.pace(sites_mm[start : start + SITES_PER_INTERVAL_BATCH]).half_width_ms
        if half_width_ms is None:
            return None
        means_ms.append(half_width_ms.numpy().mean(axis=0))
    return np.concatenate(means_ms)
