"""What a twin was made from, and how well it forecast the parts that it was not given."""

from dataclasses import dataclass

import numpy as np

from cardiotwin.anatomy.coordinates import Coordinates
from cardiotwin.files import Recording


@dataclass(frozen=True)
class HeldOut:
    """Timed points of one recording."""

    name: str
    points_mm: np.ndarray
    measured_ms: np.ndarray  # moved to the forecast's time zero where either is unknown
    forecast_ms: np.ndarray
    half_width_ms: np.ndarray  # NaN for a method with no interval

    @property
    def errors_ms(self) -> np.ndarray:
        return abs(self.measured_ms - self.forecast_ms)

    @property
    def unexplained(self) -> float:
        """The typical error over that of forecasting one time for all points."""
        return float(np.median(self.errors_ms) / (np.median(abs(self.measured_ms - np.median(self.measured_ms))) + 1))


@dataclass(frozen=True)
class Study:
    coordinates: Coordinates
    view_axes: np.ndarray  # (3, 3) rows: towards the left ventricle, the back, and the base
    sites_mm: np.ndarray  # (recording, 3) of those that were used
    recordings: tuple[Recording, ...]  # all that were given
    held_out: tuple[HeldOut, ...]

    @property
    def measured_ms(self) -> np.ndarray:
        return np.concatenate([[], *(part.measured_ms for part in self.held_out)])

    @property
    def held_out_ms(self) -> np.ndarray:
        return np.concatenate([[], *(part.forecast_ms for part in self.held_out)])
