"""One mapped beat, reduced to times at points."""

from dataclasses import dataclass, field, replace

import numpy as np

OPTIONAL_COLUMNS = ("silent", "repolarization_ms", "bipolar_mv", "gap_mm")
RHYTHMS = PACED, INTRINSIC, REENTRANT = "paced", "intrinsic", "reentrant"


@dataclass(frozen=True, eq=False)
class Recording:
    """The optional columns are NaN throughout if left out."""

    name: str
    site_mm: np.ndarray  # [3], of the first stimulus; NaN unless the rhythm is paced
    points_mm: np.ndarray  # [point, 3]
    lat_ms: np.ndarray  # [point]; NaN where not measured or silent
    timed_from_stimulus: bool = False  # else time zero is unknown
    silent: np.ndarray = field(default_factory=lambda: np.empty(0))  # [point]: 1 scar, 0 alive, NaN not known
    repolarization_ms: np.ndarray = field(default_factory=lambda: np.empty(0))  # [point], on the clock of `lat_ms`
    bipolar_mv: np.ndarray = field(default_factory=lambda: np.empty(0))  # [point], peak to peak
    gap_mm: np.ndarray = field(default_factory=lambda: np.empty(0))  # [point], from its surface once registered
    rhythm: str = PACED
    other_sites_mm: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))  # [site, 3] paced in the same beat
    other_delays_ms: np.ndarray = field(default_factory=lambda: np.empty(0))  # [site] after the first stimulus

    def __post_init__(self) -> None:
        for name in OPTIONAL_COLUMNS:
            if not len(getattr(self, name)):
                object.__setattr__(self, name, np.full(len(self.lat_ms), np.nan))

    @property
    def stimuli(self) -> tuple[np.ndarray, np.ndarray]:
        """All the sites [site, 3] of a paced beat, and their delays."""
        return np.vstack([self.site_mm, self.other_sites_mm]), np.append(0.0, self.other_delays_ms)

    def at(self, rows: np.ndarray) -> "Recording":
        """With only these points, in this order."""
        return replace(self, **{name: getattr(self, name)[rows] for name in ("points_mm", "lat_ms", *OPTIONAL_COLUMNS)})
