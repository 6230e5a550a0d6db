"""Counts a wall's cavities, which tells a whole heart from its ventricles."""

import numpy as np
from scipy import ndimage

from cardiotwin.anatomy.rays import ENCLOSED_BELOW, escape
from cardiotwin.anatomy.wall import Wall

SMALLEST_CAVITY = 0.17  # radius of the largest ball in it, per heart radius
NECK = 0.85  # of that ball: a narrower passage parts two cavities
MOST_IN_VENTRICLES = 3  # a crescent-shaped right ventricle may count twice


def count_cavities(wall: Wall) -> int:
    muscle = ndimage.maximum_filter(wall.fraction > 0, 2)[::2, ::2, ::2]
    clearance = ndimage.distance_transform_edt(~muscle) * 2 * wall.grid.spacing_mm / wall.grid.radius_mm
    open_space = np.argwhere(~muscle)
    clearance[tuple(open_space[escape(muscle, open_space)[0] >= ENCLOSED_BELOW].T)] = 0
    clearance = ndimage.gaussian_filter(clearance, 0.5)
    count = 0
    for peak in np.flatnonzero((clearance == ndimage.maximum_filter(clearance, 3)) & (clearance >= SMALLEST_CAVITY)):
        pieces = ndimage.label(clearance >= NECK * clearance.flat[peak], np.ones((3, 3, 3)))[0]
        count += int(np.where(pieces == pieces.flat[peak], clearance, 0).argmax() == peak)
    return count
