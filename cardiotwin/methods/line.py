"""A robust line from a model's times, or from distances, to the measured times."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cardiotwin.files import Recording

TYPICAL_DURATION_MS = 290.0


@dataclass(frozen=True)
class Line:
    slope: float
    latency_ms: float  # 0 when no recording is timed from its stimulus
    residuals_ms: np.ndarray  # at the timed points


def fit_line(values: np.ndarray, recordings: Sequence[Recording], typical_slope: float) -> Line:
    """Least absolute error, with one slope, one latency, and an offset for each unknown time zero.

    `values` has one entry for each point of each recording in turn.
    """
    lat_ms = np.concatenate([r.lat_ms for r in recordings])
    timed = np.isfinite(lat_ms)
    clocks = [0 if r.timed_from_stimulus else 1 + index for index, r in enumerate(recordings)]
    clock = np.repeat(clocks, [len(r.lat_ms) for r in recordings])[timed]
    values, times, weights = values[timed], lat_ms[timed], np.ones(timed.sum())
    for _ in range(20):  # iteratively reweighted least squares
        totals = np.maximum(np.bincount(clock, weights), 1e-12)
        mean, mean_ms = (np.bincount(clock, weights * column) / totals for column in (values, times))
        x, y = values - mean[clock], times - mean_ms[clock]
        # The added term matters only when the points lie at one distance and so leave the slope open.
        slope = max(((weights * x) @ y + typical_slope) / ((weights * x) @ x + 1), 0.01)
        weights = 1 / np.maximum(abs(y - slope * x), 0.5)
    return Line(float(slope), float(mean_ms[0] - slope * mean[0]), y - slope * x)


def median_duration_ms(recordings: Sequence[Recording]) -> float:
    durations_ms = np.concatenate([r.repolarization_ms - r.lat_ms for r in recordings])
    durations_ms = durations_ms[durations_ms > 0]
    return float(np.median(durations_ms)) if len(durations_ms) else TYPICAL_DURATION_MS


def scar_tags(recordings: Sequence[Recording]) -> tuple[np.ndarray, np.ndarray]:
    """The points that are known to be scar or alive, and which of them are scar."""
    silent = np.concatenate([r.silent for r in recordings])
    informed = np.isfinite(silent) | np.isfinite(np.concatenate([r.lat_ms for r in recordings]))
    return np.vstack([r.points_mm for r in recordings])[informed], silent[informed] == 1
