"""What starts the beat on show: pacing sites, the intrinsic onsets, or both."""

from dataclasses import dataclass

import numpy as np

from cardiotwin.files import Sites
from cardiotwin.report.panels import Pin, Point
from cardiotwin.twin.twin import Twin


@dataclass(frozen=True)
class Site:
    point_mm: Point
    delay_ms: float = 0.0  # after the beat's first site; negative: before it


Pacing = tuple[Site, ...]


@dataclass(frozen=True)
class Firing:
    pacing: Pacing = ()
    intrinsic_ms: float | None = None  # after the first site, if the intrinsic beat takes part

    @classmethod
    def usual(cls, twin: Twin) -> "Firing":
        """The patient's own beat, else one from a recording's site."""
        return OWN_BEAT if twin.study.intrinsic else cls((Site(tuple(twin.study.sites_mm[0])),))

    def sites(self, twin: Twin) -> Sites:
        """One beat, timed from its earliest source."""
        if not self.pacing:
            return twin.intrinsic()
        points_mm = np.array([site.point_mm for site in self.pacing])
        delay_ms = np.array([site.delay_ms for site in self.pacing], float)
        paced = Sites(points_mm, np.zeros(len(points_mm), int), delay_ms - delay_ms.min(), ("forecast",))
        return paced if self.intrinsic_ms is None else twin.intrinsic(paced, self.intrinsic_ms - delay_ms.min())

    def pins(self, twin: Twin) -> list[Pin]:
        onsets = [] if self.intrinsic_ms is None else onset_pins(twin.intrinsic().points_mm)
        return onsets + [Pin(site.point_mm, str(number)) for number, site in enumerate(self.pacing, 1)]

    def in_words(self, twin: Twin) -> str:
        if not self.pacing:
            return "the intrinsic one"
        places = (twin.mesh.place(site.point_mm) + _when(site.delay_ms) for site in self.pacing)
        fused = "" if self.intrinsic_ms is None else f", and fused with the intrinsic one{_when(self.intrinsic_ms)}"
        return f"paced at {' and '.join(places)}{fused}"


OWN_BEAT = Firing(intrinsic_ms=0.0)


def onset_pins(onsets_mm: np.ndarray) -> list[Pin]:
    """In Roman numerals, as pacing sites have Arabic ones, and ranked sites letters."""
    numerals = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x")
    return [Pin(mm, numerals[row] if row < len(numerals) else "", "onset") for row, mm in enumerate(onsets_mm)]


def _when(delay_ms: float) -> str:
    return "" if not delay_ms else f" after {delay_ms:g} ms" if delay_ms > 0 else f" {-delay_ms:g} ms earlier"
