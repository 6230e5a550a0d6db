"""Forecasts of measurements that the fit was not given."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.cluster.hierarchy import fclusterdata
from scipy.spatial import KDTree
from tqdm import tqdm

from cardiotwin.anatomy.graph import spread_evenly
from cardiotwin.files import Recording
from cardiotwin.methods.registry import Method
from cardiotwin.twin.forecasters import Forecaster
from cardiotwin.twin.study import HeldOut

SAME_SITE_MM = 4.0
MAX_FOLDS = 10
BLOCKS, BLOCK_FOLDS, MIN_POINTS_FOR_BLOCKS = 12, 4, 12
# Gross errors of measurement would decide the 90th percentile, so the interval is checked lower down.
CHECKED_QUANTILE = 0.75
# From the validation hearts: that quantile of error over half-width stays under 0.7 in four of five, before the
# recordings' noise; and with no time zero, 0.9 of the model's interval covers 90%.
USUAL_RATIO, UNTIMED_WIDTH = 0.75, 0.9


def site_groups(recordings: Sequence[Recording]) -> np.ndarray:
    """A number from 0 per recording, the same for those paced from one site."""
    if len(recordings) <= 1:
        return np.zeros(len(recordings), int)
    return fclusterdata([recording.site_mm for recording in recordings], SAME_SITE_MM, "distance") - 1


def fold_evaluations(evaluations: int) -> int:
    """The budget of each held-out fit of a costly method. With five sites, they double its time."""
    return max(evaluations // 5, 1)


def expected_evaluations(recordings: Sequence[Recording], evaluations: int) -> int:
    sites = len(set(site_groups(recordings)))
    return evaluations + fold_evaluations(evaluations) * (min(sites, MAX_FOLDS) if sites > 1 else BLOCK_FOLDS)


def hold_out(method: Method, recordings: Sequence[Recording]) -> list[HeldOut]:
    """By pacing site; with only one site, by blocks of points."""
    groups = site_groups(recordings) % MAX_FOLDS
    folds = [*(_site_folds(recordings, groups) if groups.any() else _block_folds(recordings))]
    results = []
    for given, hidden in tqdm(folds, "held-out fits", delay=1, leave=False, disable=None):
        forecaster = method.fit(given)
        zero_known = any(recording.timed_from_stimulus for recording in given)
        by_name = {recording.name: recording for recording in given}
        results += [check(forecaster, recording, zero_known, by_name.get(recording.name)) for recording in hidden]
    return results


def check(forecaster: Forecaster, recording: Recording, zero_known: bool, rest: Recording | None = None) -> HeldOut:
    """An unknown time zero is taken from the `rest` of the same recording if there is any, else from these points."""

    def forecast(part: Recording) -> HeldOut:
        timed = np.isfinite(part.lat_ms)
        sites_mm, delay_ms = part.stimuli
        fronts = forecaster.probe(part.points_mm[timed]).pace(sites_mm)
        arrival_ms = fronts.lat_ms.numpy() + delay_ms
        first = np.arange(len(arrival_ms)), arrival_ms.argmin(axis=1)
        lat_ms = arrival_ms[first]
        half_width_ms = lat_ms * np.nan if fronts.half_width_ms is None else fronts.half_width_ms.numpy()[first]
        return HeldOut(part.name, part.points_mm[timed], part.lat_ms[timed], lat_ms, half_width_ms)

    result = forecast(recording)
    if zero_known and recording.timed_from_stimulus:
        return result
    anchor = forecast(rest) if rest else result
    return replace(result, measured_ms=result.measured_ms - np.median(anchor.measured_ms - anchor.forecast_ms))


def mean_error_ms(results: Sequence[HeldOut]) -> float | None:
    return round(float(np.concatenate([result.errors_ms for result in results]).mean()), 3) if results else None


def interval_widening(results: Sequence[HeldOut], zero_known: bool) -> float:
    """The factor on the model's interval. It rises as far as the held-out errors exceed what the interval expects."""
    least = 1.0 if zero_known else UNTIMED_WIDTH
    ratios = np.concatenate([[], *(result.errors_ms / result.half_width_ms for result in results)])
    ratios = ratios[np.isfinite(ratios)]
    return max(round(float(np.quantile(ratios, CHECKED_QUANTILE)) / USUAL_RATIO, 3), least) if len(ratios) else least


Fold = tuple[list[Recording], list[Recording]]


def _site_folds(recordings: Sequence[Recording], groups: np.ndarray) -> Iterator[Fold]:
    for group in np.unique(groups):
        yield (
            [*compress(recordings, groups != group)],
            [*compress(recordings, groups == group)],
        )


def _block_folds(recordings: Sequence[Recording]) -> Iterator[Fold]:
    timed_mm = np.vstack([r.points_mm[np.isfinite(r.lat_ms)] for r in recordings])
    centres = KDTree(timed_mm[spread_evenly(timed_mm, BLOCKS)])
    if centres.n < MIN_POINTS_FOR_BLOCKS:
        return
    for fold in range(BLOCK_FOLDS):
        masks = [(r, centres.query(r.points_mm)[1] % BLOCK_FOLDS == fold) for r in recordings]
        given, hidden = (
            [r.at(mask == side) for r, mask in masks if np.isfinite(r.lat_ms[mask == side]).any()]
            for side in (False, True)
        )
        yield given, hidden
