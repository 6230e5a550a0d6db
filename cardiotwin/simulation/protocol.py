"""When and how strongly the sites are paced."""

from dataclasses import dataclass

import numpy as np

from cardiotwin.files import Sites
from pde_sim import Stimulus


@dataclass(frozen=True)
class Protocol:
    """Each site fires at its own delay after each of `s1_count` regular times, and once more if `s2_ms` is given."""

    s1_count: int = 1
    s1_ms: float = 600.0
    s2_ms: float | None = None  # after the last S1
    radius_mm: float | None = None
    pulse_ms: float = Stimulus.duration_ms

    def beats(self, sites: Sites) -> list[list[Stimulus]]:
        onsets_ms = [number * self.s1_ms for number in range(self.s1_count)]
        if self.s2_ms is not None:
            onsets_ms.append(onsets_ms[-1] + self.s2_ms)
        return [
            [
                Stimulus(sites.points_mm[row], onset_ms + sites.delay_ms[row], self.radius_mm, self.pulse_ms)
                for onset_ms in onsets_ms
                for row in np.flatnonzero(sites.beat == beat)
            ]
            for beat in range(len(sites.names))
        ]
