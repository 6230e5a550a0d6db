"""The left ventricle's 17 segments and its bullseye (Cerqueira et al., Circulation 2002).

The bullseye is seen from the apex, with the anterior wall on top and the septum on the left. Only a right ventricle
tells those apart. Without one the rings and the apical cap are defined, but segments 1 to 16 and the angle's zero
are not.
"""

from dataclasses import dataclass

import numpy as np

from cardiotwin.anatomy.coordinates import Coordinates, unit
from cardiotwin.anatomy.wall import Wall

_WALLS = "anterior", "anteroseptal", "inferoseptal", "inferior", "inferolateral", "anterolateral"
SEGMENT_NAMES = (
    *(f"{ring} {side}" for ring in ("basal", "mid") for side in _WALLS),
    *(f"apical {side}" for side in ("anterior", "septal", "inferior", "lateral")),
    "apex",
)
# Per segment from 1: inner and outer radius, then the angles in degrees at which it starts and ends.
SEGMENT_BOUNDS = (
    *((inner, inner + 0.25, 60 * side + 60, 60 * side + 120) for inner in (0.75, 0.5) for side in range(6)),
    *((0.25, 0.5, 90 * side + 45, 90 * side + 135) for side in range(4)),
    (0.0, 0.25, 0, 360),
)
SEPTUM_DEGREES = (120.0, 240.0)  # where the bullseye has the right ventricle's anterior and inferior attachments


@dataclass(frozen=True)
class Segments:
    """Per point. In the right ventricle's free wall the segment is 0, and radius and angle are NaN."""

    segment: np.ndarray  # 1 to 17, or 0 for none
    radius: np.ndarray  # 0 at the apex to 1 at the base; the cap and each ring take a quarter
    angle_degrees: np.ndarray  # anticlockwise from the right of the bullseye: 90 is anterior, 180 septal
    oriented: bool  # False without a right ventricle: the angle's zero is arbitrary, and only segment 17 is given

    def means(self, values: np.ndarray) -> np.ndarray:
        """(17,) mean of the finite values in each segment, NaN where it has none."""
        known = np.isfinite(values)
        totals, counts = (np.bincount(self.segment[known], weights, 18)[1:] for weights in (values[known], None))
        return np.where(counts > 0, totals / np.maximum(counts, 1), np.nan)


def segments_at(wall: Wall, coordinates: Coordinates, points_mm: np.ndarray) -> Segments:
    """For any points in or on the wall."""
    voxels_mm = wall.grid.to_mm(wall.voxels)
    left = ~coordinates.right | coordinates.septal
    lining_mm = voxels_mm[~coordinates.right & (coordinates.to_endocardium_mm < wall.grid.spacing_mm)]
    centre_mm, axis = _cavity_axis(lining_mm, coordinates.long_axis)
    height_mm = (voxels_mm - centre_mm) @ axis
    levels_mm = height_mm[left].min(), ((lining_mm - centre_mm) @ axis).min(), np.quantile(height_mm[left], 0.99)

    def radius_of(places_mm: np.ndarray) -> np.ndarray:
        return np.interp((places_mm - centre_mm) @ axis, levels_mm, (0, 0.25, 1))

    # Near the apex and the valves the septum has no clear ends.
    septum_mm = voxels_mm[coordinates.septal & (abs(radius_of(voxels_mm) - 0.68) < 0.2)]
    oriented = len(septum_mm) > 0
    septal = (septum_mm - centre_mm).mean(axis=0) if oriented else wall.grid.axes[abs(wall.grid.axes @ axis).argmin()]
    anterior = unit(np.cross(axis, septal))
    lateral = np.cross(axis, anterior)

    def angle_of(places_mm: np.ndarray) -> np.ndarray:
        return np.degrees(np.arctan2((places_mm - centre_mm) @ anterior, (places_mm - centre_mm) @ lateral)) % 360

    radius, angle = radius_of(points_mm), angle_of(points_mm)
    segment = np.where(radius < 0.25, 17, 0)
    if oriented:
        front, back = np.quantile(angle_of(septum_mm), (0.01, 0.99))
        first, last = SEPTUM_DEGREES
        angle = np.interp(angle, (back - 360, front, back, front + 360), (last - 360, first, last, first + 360)) % 360
        sixth, quarter = (angle - 60) // 60 % 6, (angle - 45) // 90 % 4
        segment = np.select([radius < 0.25, radius < 0.5, radius < 0.75], [17, 13 + quarter, 7 + sixth], 1 + sixth)
    inside = left[wall.nearest_voxel(points_mm)]
    radius, angle = np.where(inside, [radius, angle], np.nan)
    return Segments(segment.astype(int) * inside, radius, angle, oriented)


def _cavity_axis(lining_mm: np.ndarray, axis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The line through the centres of the left cavity's slices. The heart's own axis leans to the right ventricle."""
    for _ in range(3):
        height_mm = lining_mm @ axis
        share = (height_mm - height_mm.min()) / np.ptp(height_mm)
        body = share < 0.7  # higher slices are cut open by the base
        centre_mm = lining_mm[body].mean(axis=0)
        axis = unit((height_mm[body] - centre_mm @ axis) @ (lining_mm[body] - centre_mm))
    return centre_mm, axis
