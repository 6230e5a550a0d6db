"""The plainest baseline: a line fitted to the straight distance from the pacing site."""

from collections.abc import Sequence

import numpy as np

from cardiotwin.anatomy import Heart
from cardiotwin.files import Recording
from cardiotwin.twin.forecasters import DistanceForecaster

TYPICAL_SLOWNESS_MS_MM, TYPICAL_DURATION_MS = 1.8, 290.0


class DistanceLine:
    model_version = None
    adapts = True

    def __init__(self, heart: Heart) -> None:
        self.heart = heart

    def fit(self, recordings: Sequence[Recording]) -> DistanceForecaster:
        """Least absolute error, with one slope, one latency, and an offset for each unknown time zero."""
        lat_ms = np.concatenate([r.lat_ms for r in recordings])
        timed = np.isfinite(lat_ms)
        distance_mm = np.concatenate([np.linalg.norm(r.points_mm - r.site_mm, axis=1) for r in recordings])[timed]
        clocks = [0 if r.timed_from_stimulus else 1 + index for index, r in enumerate(recordings)]
        clock = np.repeat(clocks, [len(r.lat_ms) for r in recordings])[timed]
        times, weights = lat_ms[timed], np.ones(timed.sum())
        for _ in range(20):  # iteratively reweighted least squares
            totals = np.maximum(np.bincount(clock, weights), 1e-12)
            mean_mm, mean_ms = (np.bincount(clock, weights * values) / totals for values in (distance_mm, times))
            x, y = distance_mm - mean_mm[clock], times - mean_ms[clock]
            # The added term matters only when the points lie at one distance and so leave the slope open.
            slowness = max(((weights * x) @ y + TYPICAL_SLOWNESS_MS_MM) / ((weights * x) @ x + 1), 0.01)
            weights = 1 / np.maximum(abs(y - slowness * x), 0.5)
        durations_ms = np.concatenate([r.repolarization_ms for r in recordings]) - lat_ms
        durations_ms = durations_ms[durations_ms > 0]
        silent = np.concatenate([r.silent for r in recordings])
        informed = timed | np.isfinite(silent)
        return DistanceForecaster(
            wall=self.heart.wall,
            slowness_ms_mm=float(slowness),
            latency_ms=float(mean_ms[0] - slowness * mean_mm[0]),
            duration_ms=float(np.median(durations_ms)) if len(durations_ms) else TYPICAL_DURATION_MS,
            electrodes_mm=np.vstack([r.points_mm for r in recordings])[informed],
            scar=silent[informed] == 1,
        )
