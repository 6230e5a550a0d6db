"""Opens what earlier formats stored."""

from dataclasses import dataclass

import numpy as np

from cardiotwin.anatomy.coordinates import find_coordinates
from cardiotwin.anatomy.wall import Wall
from cardiotwin.twin.study import HeldOut, Study


@dataclass(frozen=True)
class StudyOfFormat1:
    """It has no recordings, and its held-out times are pooled, without their places."""

    view_axes: np.ndarray
    sites_mm: np.ndarray
    measured_ms: np.ndarray
    held_out_ms: np.ndarray

    def upgraded(self, wall: Wall) -> Study:
        unknown = np.full((len(self.measured_ms), 3), np.nan)
        pooled = HeldOut("", unknown, self.measured_ms, self.held_out_ms, unknown[:, 0])
        return Study(find_coordinates(wall), self.view_axes, self.sites_mm, (), (pooled,) if len(unknown) else ())
