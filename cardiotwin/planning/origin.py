"""Where an unpaced beat began, from a few of its times: pace mapping, done in the twin."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

from cardiotwin.anatomy.graph import spread_evenly
from cardiotwin.errors import InputError
from cardiotwin.planning.places import Columns, Places, Tabular, checked_points
from cardiotwin.twin.paced import Stimulator
from cardiotwin.twin.twin import Twin

MIN_POINTS, MAX_POINTS = 5, 120
SPREAD_RANGE_MS = (1.0, 2000.0)  # of one beat's times
PLACE_COUNT = 4000  # about 3 mm apart in an adult
TRIED_PER_ROUND = (224, 96, 96, 64)
LEVEL = 0.9
SCAR_ODDS = 0.03  # of an origin in what the twin takes for scar
BLUR_VOXELS = 1.2  # the twin cannot tell places closer than this apart
UNEXPLAINED_SHARE = 0.3  # of the times' spread; 15 points of one focus leave less in 97% of beats
VAGUE_RADII = 0.5  # of the heart; a wider ball gets a note

# What is unknown of a beat, and summed over: its pace beside the twin's, its noise, and its time zero (in noises).
PACES, PACE_ODDS = np.array([0.85, 0.92, 1, 1.09, 1.2], np.float32), np.array([0.04, 0.1, 0.72, 0.1, 0.04])
NOISES_MS = np.geomspace(1.5, 20, 7, dtype=np.float32)
TYPICAL_NOISE_MS, NOISE_LOG_SPREAD = 5.0, 0.6
OFFSETS = np.linspace(-0.8, 0.8, 5, dtype=np.float32)
NOISE_GROWTH = 0.3  # share of the noise that is in proportion to the time travelled
GROSS_SHARE, GROSS_MS = 0.06, 45.0  # of the times, and how far those are off
INDEPENDENT_POINTS = 18.0  # the twin's errors are smooth, so no map counts for more points than this


@dataclass(frozen=True, eq=False)
class Origin(Tabular):
    """One row per place in the wall. The first is the estimate, and the rest follow by probability."""

    places: Places
    probability: np.ndarray  # sums to one
    radius_mm: float  # of the ball about the estimate that holds 90% of the probability
    onset_ms: float  # when a stimulus there would have begun, on the clock of the given times
    residual_ms: np.ndarray  # per given point, measured less forecast; NaN where it has no time
    outlier: np.ndarray  # per given point: far enough off to be a gross error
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
    points_mm = checked_points(twin, "mapped points", points_mm)
    lat_ms, used = _checked_times(points_mm, lat_ms)
    wall, times_ms = twin.forecaster.wall, (lat_ms[used] - np.median(lat_ms[used])).astype(np.float32)
    voxels_mm, spacing_mm = wall.grid.to_mm(wall.voxels), wall.grid.spacing_mm
    places = Places.at(twin, voxels_mm[spread_evenly(voxels_mm, PLACE_COUNT)])
    log_prior = np.log(1 - (1 - SCAR_ODDS) * places.scar_probability.astype(float))
    probability = _search(Stimulator(twin.forecaster, points_mm[used]), places.points_mm, log_prior, times_ms)
    probability = _blurred(places.points_mm, probability, BLUR_VOXELS * spacing_mm)

    order = np.argsort(-probability, kind="stable")
    likely = order[:400]
    best = likely[(cdist(places.points_mm[likely], places.points_mm) @ probability).argmin()]  # least expected error
    order = np.r_[best, order[order != best]]
    places, probability = places[order], probability[order]
    distance_mm = np.linalg.norm(places.points_mm - places.points_mm[0], axis=1)
    radius_mm = float(np.quantile(distance_mm, LEVEL, weights=probability, method="inverted_cdf"))

    forecast_ms = Stimulator(twin.forecaster, points_mm).lat_ms(places.points_mm[:1])
    residual_ms = lat_ms - PACES[_log_likelihood(times_ms, forecast_ms[:, used])[0].argmax()] * forecast_ms[0]
    onset_ms = float(np.nanmedian(residual_ms))
    residual_ms -= onset_ms
    typical_ms = float(np.nanmedian(abs(residual_ms)))
    notes = []
    if typical_ms > max(UNEXPLAINED_SHARE * np.median(abs(times_ms)), TYPICAL_NOISE_MS):
        notes.append(
            f"No single focus explains these times well: they are typically {typical_ms:.0f} ms off. "
            "The beat may be fused, re-entrant or conducted by the Purkinje system, and the radius then too small."
        )
    if radius_mm > VAGUE_RADII * wall.grid.radius_mm:
        notes.append("These points leave the origin open. Map more of them, around the earliest.")
    outlier = abs(residual_ms) > max(GROSS_MS / 3, 5 * typical_ms)
    return Origin(places, probability, radius_mm, onset_ms, residual_ms, outlier, spacing_mm, tuple(notes))


def _checked_times(points_mm: np.ndarray, lat_ms: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The times, and the rows of those to use."""
    times_ms = np.asarray(lat_ms, float)
    if times_ms.shape != (len(points_mm),):
        raise InputError(f"got times of shape {times_ms.shape} for {len(points_mm)} mapped points. Give one for each.")
    times_ms = np.where(np.isfinite(times_ms), times_ms, np.nan)
    timed = np.flatnonzero(np.isfinite(times_ms))
    used = timed if len(timed) <= MAX_POINTS else timed[spread_evenly(points_mm[timed], MAX_POINTS)]
    if (count := len(np.unique(points_mm[used], axis=0))) < MIN_POINTS:
        raise InputError(f"{count} point(s) with a time cannot place an origin. Map at least {MIN_POINTS}.")
    low_ms, high_ms = np.quantile(times_ms[used], (0.2, 0.8), method="nearest")
    if np.ptp(times_ms[used]) < SPREAD_RANGE_MS[0] or high_ms - low_ms > SPREAD_RANGE_MS[1]:
        raise InputError(f"times mostly from {low_ms:g} to {high_ms:g} are not those of one beat. Give them in ms.")
    return times_ms, used


def _search(stimulator: Stimulator, places_mm: np.ndarray, log_prior: np.ndarray, times_ms: np.ndarray) -> np.ndarray:
    """Each place's probability. A first few cover the wall; then come those near good fits, and far from any tried."""
    tried, fit = np.zeros(0, int), np.zeros(0)
    promise = -np.arange(len(places_mm), dtype=float)  # every prefix of the places is even
    for count in TRIED_PER_ROUND:
        chosen = np.argsort(-promise)[:count]
        fits = [_log_likelihood(times_ms, maps.lat_ms) for maps in stimulator.batches(places_mm[chosen])]
        tried, fit = np.r_[tried, chosen], np.r_[fit, logsumexp(np.vstack(fits), axis=1)]
        gap_mm, nearest = KDTree(places_mm[tried]).query(places_mm)
        log_posterior = fit[nearest] + log_prior
        promise = np.where(gap_mm > 0, log_posterior + gap_mm / 2, -np.inf)
    return softmax(log_posterior)


def _log_likelihood(times_ms: np.ndarray, forecast_ms: np.ndarray) -> np.ndarray:
    """(site, pace) for forecasts (site, point), with the pace's prior. Noise is normal, but for some gross errors."""
    residual_ms = times_ms - PACES[:, None] * forecast_ms[:, None]
    residual_ms -= np.median(residual_ms, axis=-1, keepdims=True)
    growth = 1 - NOISE_GROWTH + NOISE_GROWTH * forecast_ms / (forecast_ms.mean(axis=1, keepdims=True) + 1e-6)
    # Axes: site, pace, noise, offset, point.
    noise_ms = NOISES_MS[:, None, None] * growth[:, None, None, None]
    error_ms = residual_ms[:, :, None, None] - NOISES_MS[:, None, None] * OFFSETS[:, None]
    normal = np.exp(-np.minimum((error_ms / noise_ms) ** 2, 100) / 2) / noise_ms
    density = (1 - GROSS_SHARE) * normal + GROSS_SHARE * GROSS_MS / (GROSS_MS**2 + error_ms**2)
    fit = np.log(density).sum(axis=-1) / (1 + len(times_ms) / INDEPENDENT_POINTS)
    # The offsets lie further apart at a larger noise, so each stands for more of the flat prior.
    noise_prior = np.log(NOISES_MS) - (np.log(NOISES_MS / TYPICAL_NOISE_MS) / NOISE_LOG_SPREAD) ** 2 / 2
    return logsumexp(fit + noise_prior[:, None], axis=(2, 3)) + np.log(PACE_ODDS)


def _blurred(places_mm: np.ndarray, probability: np.ndarray, width_mm: float) -> np.ndarray:
    gap_mm, near = KDTree(places_mm).query(places_mm, 20)
    shares = softmax(-((gap_mm / width_mm) ** 2) / 2, axis=1)
    return np.bincount(near.ravel(), (shares * probability[:, None]).ravel())
