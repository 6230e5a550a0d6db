"""A map with what is marked on it. The viewer's stage and the report both draw these."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from cardiotwin.report.maps import Map

MAX_DOTS = 1500
# Each has a shape in raster.py, charts.html and the viewer's materials.js.
DISC, MISSING, UNEXCITABLE, LATE = range(4)
KEYS = {MISSING: "not measured", UNEXCITABLE: "unexcitable", LATE: "late point"}

Point = tuple[float, ...]  # in mm


@dataclass(frozen=True)
class Pin:
    point_mm: Point | np.ndarray
    label: str
    kind: str = "site"  # a class of `.pin` in viewer.css


@dataclass(frozen=True)
class Dots:
    """Electrodes. A disc is coloured by the panel's scale, or dark if it has no value."""

    points_mm: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    values: np.ndarray = field(default_factory=lambda: np.empty(0))
    label: Callable[[int], str] = str  # of a row
    kind: np.ndarray | int = DISC

    @property
    def kinds(self) -> np.ndarray:
        return np.broadcast_to(self.kind, len(self.values))

    @property
    def drawn_rows(self) -> np.ndarray:
        return np.sort(np.random.default_rng(0).permutation(len(self.values))[:MAX_DOTS])

    @property
    def keys(self) -> dict[int, str]:
        return {kind: meaning for kind, meaning in KEYS.items() if kind in self.kinds}


@dataclass(frozen=True)
class Panel:
    map: Map
    pins: Sequence[Pin] = ()
    dots: Dots = field(default_factory=Dots)
    recovered_ms: np.ndarray | None = None  # per node; with it, a map of activation can be played
