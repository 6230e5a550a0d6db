"""One patient as one browser tab has it. Nothing here is shared between tabs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, wraps
from secrets import token_hex
from typing import ParamSpec, TypeVar

import numpy as np
import streamlit as st

from cardiotwin.anatomy import Heart
from cardiotwin.files import Mesh, Patient, Recording
from cardiotwin.planning.reading import NamedPlaces
from cardiotwin.report.firing import OWN_BEAT, Firing, Pacing, Site
from cardiotwin.report.panels import Point
from cardiotwin.report.surface import drawn_surface, standard_views
from cardiotwin.twin.twin import Twin
from cardiotwin.viewer.job import Job

RESULTS_KEPT = 6
BEATS = PACED, INTRINSIC, FUSED = "Paced", "Intrinsic", "Fused"

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(eq=False)
class Case:
    name: str
    mesh: Mesh
    heart: Heart
    recordings: tuple[Recording, ...]
    understood: list[str]
    patient: Patient | None = None  # None where a twin was opened
    whole_twin: Twin | None = None  # from all recordings
    switched_off: frozenset[str] = frozenset()
    reduced_twin: Twin | None = None  # from those that are on, while any is off
    pacing: Pacing = ()
    beat: str = PACED  # one of BEATS; the other two need a twin that has an intrinsic beat
    onset_ms: float = 0.0  # of the intrinsic beat after site 1, when they are fused
    candidates: NamedPlaces | None = None  # the sites that a lead can reach
    inspected_mm: Point | None = None
    pvh: Job[Twin] | None = None
    token: str = field(default_factory=lambda: token_hex(8))  # tells the browser that this is another heart

    @property
    def twin(self) -> Twin:
        twin = self.reduced_twin or self.whole_twin
        assert twin is not None, "only the first screen is open before there is a twin"
        return twin

    def adopt(self, twin: Twin) -> None:
        self.whole_twin, self.pacing = twin, (Site(tuple(twin.study.sites_mm[0])),)
        self.beat = INTRINSIC if twin.study.intrinsic else PACED

    @property
    def firing(self) -> Firing:
        if self.beat == PACED or not self.twin.study.intrinsic:
            return Firing(self.pacing)
        return OWN_BEAT if self.beat == INTRINSIC else Firing(self.pacing, self.onset_ms)

    def fire(self, firing: Firing) -> None:
        """Of one site or more."""
        self.pacing, self.beat = firing.pacing, PACED
        if firing.intrinsic_ms is not None:
            self.beat, self.onset_ms = FUSED, firing.intrinsic_ms

    @cached_property
    def surface(self) -> Mesh:
        return drawn_surface(self.mesh, self.heart.wall.grid.radius_mm)

    @cached_property
    def views(self) -> dict[str, np.ndarray]:
        return standard_views(self.heart.view_axes(), self.heart.coordinates.chambers)


def current_case() -> Case | None:
    return st.session_state.get("case")


def replace_case(case: Case | None) -> None:
    """Forgets the earlier patient, with every result made for it."""
    if (earlier := current_case()) and earlier.pvh:
        earlier.pvh.cancel()
    for key in st.session_state.keys() - {"source", "path"}:  # the next patient may lie beside this one
        del st.session_state[key]
    st.session_state.case = case


def remembered(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Keeps the last few results for this tab alone; Streamlit's own caches are shared, or copy what they hold."""

    @wraps(function)
    def recall(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        caches = st.session_state.setdefault("remembered", {})
        return caches.setdefault(function, lru_cache(RESULTS_KEPT)(function))(*arguments, **named)

    return recall
