"""One paced beat, reduced to times at points."""

from dataclasses import dataclass, field, replace

import numpy as np

OPTIONAL_COLUMNS = ("silent", "repolarization_ms", "bipolar_mv")


@dataclass(frozen=True, eq=False)
class Recording:
    """The optional columns are NaN throughout if left out."""

    name: str
    site_mm: np.ndarray  # [3]
    points_mm: np.ndarray  # [point, 3]
    lat_ms: np.ndarray  # [point]; NaN where not measured or silent
    timed_from_stimulus: bool = False  # else time zero is unknown
    silent: np.ndarray = field(default_factory=lambda: np.empty(0))  # [point]: 1 scar, 0 alive, NaN not known
    repolarization_ms: np.ndarray = field(default_factory=lambda: np.empty(0))  # [point], on the clock of `lat_ms`
    bipolar_mv: np.ndarray = field(default_factory=lambda: np.empty(0))  # [point], peak to peak

    def __post_init__(self) -> None:
        for name in OPTIONAL_COLUMNS:
            if not len(getattr(self, name)):
                object.__setattr__(self, name, np.full(len(self.lat_ms), np.nan))

    def at(self, rows: np.ndarray) -> "Recording":
        """With only these points, in this order."""
        return replace(self, **{name: getattr(self, name)[rows] for name in ("points_mm", "lat_ms", *OPTIONAL_COLUMNS)})
