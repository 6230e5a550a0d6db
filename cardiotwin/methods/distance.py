"""The plainest baseline: a line fitted to the straight distance from the pacing site."""

from collections.abc import Sequence

import numpy as np

from cardiotwin.anatomy import Heart
from cardiotwin.files import Recording
from cardiotwin.methods.line import fit_line, median_duration_ms, scar_tags
from cardiotwin.methods.registry import Method
from cardiotwin.twin.forecasters import DistanceForecaster

TYPICAL_SLOWNESS_MS_MM = 1.8


class DistanceLine(Method):
    def __init__(self, heart: Heart) -> None:
        self.heart = heart

    def fit(self, recordings: Sequence[Recording]) -> DistanceForecaster:
        distance_mm = np.concatenate([np.linalg.norm(r.points_mm - r.site_mm, axis=1) for r in recordings])
        line = fit_line(distance_mm, recordings, TYPICAL_SLOWNESS_MS_MM)
        duration_ms = median_duration_ms(recordings)
        return DistanceForecaster(self.heart.wall, line.slope, line.latency_ms, duration_ms, *scar_tags(recordings))
