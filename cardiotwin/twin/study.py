"""What a twin was made from, and how well it forecast the parts that it was not given."""

from dataclasses import dataclass

import numpy as np

from cardiotwin.anatomy.coordinates import Coordinates
from cardiotwin.files import Recording
from cardiotwin.files.patients.patient import VOLTAGE_THRESHOLDS_MV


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
class IntrinsicBeat:
    """Sources that reproduce a recording of an unpaced beat. They need not be its true onsets."""

    name: str
    sites_mm: np.ndarray  # (onset, 3), earliest first
    delay_ms: np.ndarray  # (onset,) after the first
    zero_ms: float  # the first onset on the recording's clock
    misfit_ms: float  # mean absolute, of the points that were fitted


@dataclass(frozen=True)
class Study:
    coordinates: Coordinates
    view_axes: np.ndarray  # (3, 3) rows: towards the left ventricle, the back, and the base
    sites_mm: np.ndarray  # (recording, 3) of those that were used; with no paced beat, the intrinsic onsets
    recordings: tuple[Recording, ...]  # all that were given
    held_out: tuple[HeldOut, ...]
    intrinsic: tuple[IntrinsicBeat, ...] = ()  # the twin forecasts the first
    imaging_scar: np.ndarray | None = None  # (node of the mesh file,)
    voltage_thresholds_mv: tuple[float, ...] = VOLTAGE_THRESHOLDS_MV

    @property
    def measured_ms(self) -> np.ndarray:
        return np.concatenate([[], *(part.measured_ms for part in self.held_out)])

    @property
    def held_out_ms(self) -> np.ndarray:
        return np.concatenate([[], *(part.forecast_ms for part in self.held_out)])
