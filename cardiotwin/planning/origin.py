"""Where an unpaced beat began, from a few of its times: pace mapping, done in the twin."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from cardiotwin.anatomy.graph import spread_evenly
from cardiotwin.errors import InputError
from cardiotwin.planning.paced import Stimulator
from cardiotwin.planning.places import Columns, Places, Tabular, checked_points
from cardiotwin.twin.twin import Twin

MIN_POINTS, MAX_POINTS = 5, 300
PLACE_COUNT = 4000  # about 3 mm apart in an adult
TRIED_PER_ROUND = (224, 96, 96, 64)
LEVEL = 0.9
GROSS_SHARE, GROSS_MS = 0.06, 45.0  # of the times, and how far those are off
NOISES_MS = np.geomspace(2.0, 24.0, 8)
TYPICAL_NOISE_MS, NOISE_LOG_SPREAD = 5.0, 0.6
INDEPENDENT_POINTS = 25.0  # the twin's errors are smooth, so no map counts for more points than this
SCAR_ODDS = 0.03  # of an origin in what the twin takes for scar


@dataclass(frozen=True, eq=False)
class Origin(Tabular):
    """One row per place in the wall. The first is the estimate, and the rest follow by probability."""

    places: Places
    probability: np.ndarray  # sums to one
    radius_mm: float  # of the ball about the estimate that holds 90% of the probability
    onset_ms: float  # when the beat began, on the clock of the given times
    residual_ms: np.ndarray  # per given point, measured less forecast; NaN where it has no time
    outlier: np.ndarray  # per given point: more likely a gross error than not
    reach_mm: float
    notes: tuple[str, ...]

    @property
    def point_mm(self) -> np.ndarray:
        return self.places.points_mm[0]

    def map(self) -> np.ndarray:
        """Per node of the mesh file, the probability at or beneath it, as a share of the highest."""
        mesh, share = self.places.mesh, self.probability / self.probability.max()
        depth_mm, nearest = KDTree(mesh.points_mm[mesh.modelled]).query(self.places.points_mm)
        drawn = self.places.on_mesh(share, np.inf)
        deep = depth_mm > self.reach_mm
        np.maximum.at(drawn, np.flatnonzero(mesh.modelled)[nearest[deep]], share[deep])
        return drawn

    def columns(self) -> Columns:
        distance_mm = np.linalg.norm(self.places.points_mm - self.point_mm, axis=1)
        return self.places.columns() | {"probability": self.probability.round(6), "distance_mm": distance_mm.round(1)}


def locate_origin(twin: Twin, points_mm: ArrayLike, lat_ms: ArrayLike) -> Origin:
    """`lat_ms` has a time for each of the points, or NaN, on any clock. Some may be grossly wrong."""
    points_mm, lat_ms = checked_points(twin, "mapped points", points_mm), np.asarray(lat_ms, float)
    if lat_ms.shape != (len(points_mm),):
        raise InputError(f"got times of shape {lat_ms.shape} for {len(points_mm)} mapped points. Give one for each.")
    timed = np.flatnonzero(np.isfinite(lat_ms))
    used = timed if len(timed) <= MAX_POINTS else timed[spread_evenly(points_mm[timed], MAX_POINTS)]
    if (count := len(np.unique(points_mm[used], axis=0))) < MIN_POINTS:
        raise InputError(f"{count} point(s) with a time cannot place an origin. Map at least {MIN_POINTS}.")
    wall = twin.forecaster.wall
    voxels_mm = wall.grid.to_mm(wall.voxels)
    places = Places.at(twin, voxels_mm[spread_evenly(voxels_mm, PLACE_COUNT)])
    stimulator = Stimulator(twin.forecaster, points_mm[used])
    log_prior = np.log(1 - (1 - SCAR_ODDS) * places.scar_probability.astype(float))
    probability = _search(stimulator, places.points_mm, log_prior, lat_ms[used] - np.median(lat_ms[used]))

    order = np.argsort(-probability, kind="stable")
    likely = order[:500]
    best = likely[(cdist(places.points_mm[likely], places.points_mm) @ probability).argmin()]
    order = np.r_[best, order[order != best]]
    places, probability = places[order], probability[order]
    distance_mm = np.linalg.norm(places.points_mm - places.points_mm[0], axis=1)
    radius_mm = float(np.quantile(distance_mm, LEVEL, weights=probability, method="inverted_cdf"))
    residual_ms = lat_ms - Stimulator(twin.forecaster, points_mm).lat_ms(places.points_mm[:1])[0]
    onset_ms = float(np.nanmedian(residual_ms))
    residual_ms -= onset_ms
    outlier = abs(residual_ms) > max(15, 4.5 * np.nanmedian(abs(residual_ms)))
    return Origin(places, probability, radius_mm, onset_ms, residual_ms, outlier, wall.grid.spacing_mm, ())


def _search(stimulator: Stimulator, places_mm: np.ndarray, log_prior: np.ndarray, lat_ms: np.ndarray) -> np.ndarray:
    tried, chosen, fit = np.zeros(0, int), np.arange(TRIED_PER_ROUND[0]), np.zeros(0)
    for count in (*TRIED_PER_ROUND[1:], 0):
        tried = np.r_[tried, chosen]
        fit = np.r_[fit, _log_likelihood(lat_ms - stimulator.lat_ms(places_mm[chosen]))]
        gap_mm, nearest = KDTree(places_mm[tried]).query(places_mm)
        log_posterior = fit[nearest] + log_prior
        promise = np.where(gap_mm > 0, log_posterior + gap_mm, -np.inf)
        chosen = np.argsort(-promise)[:count]
    return np.exp(log_posterior - logsumexp(log_posterior))


def _log_likelihood(residual_ms: np.ndarray) -> np.ndarray:
    centred = (residual_ms - np.median(residual_ms, axis=1, keepdims=True))[:, None]
    noise = NOISES_MS[:, None]
    density = (1 - GROSS_SHARE) * np.exp(-((centred / noise) ** 2) / 2) / noise + GROSS_SHARE / GROSS_MS / 2
    weight = 1 / (1 + residual_ms.shape[1] / INDEPENDENT_POINTS)
    prior = -((np.log(NOISES_MS / TYPICAL_NOISE_MS) / NOISE_LOG_SPREAD) ** 2) / 2
    return logsumexp(weight * np.log(density).sum(-1) + prior, axis=1)
