"""Surfaces, depth in the wall, the long axis and the local anatomical frame of every voxel of muscle."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from cardiotwin.anatomy.labels import Labels
from cardiotwin.anatomy.rays import ENCLOSED_BELOW, escape
from cardiotwin.anatomy.wall import Wall

HELIX_DEGREES = (60.0, -60.0)  # at the endocardium and the epicardium
MIN_CHAMBER_SHARE = 0.15  # of the endocardium; a smaller patch is a fold, not a ventricle


@dataclass(frozen=True)
class Coordinates:
    """One row per voxel of the wall. Directions are in the mesh's frame."""

    long_axis: np.ndarray  # (3,) from apex to base
    chambers: int
    to_endocardium_mm: np.ndarray
    to_epicardium_mm: np.ndarray
    thickness_mm: np.ndarray
    depth: np.ndarray  # 0 at the endocardium, 1 at the epicardium; in the septum, 0 left to 1 right
    height: np.ndarray  # 0 at the apex, 1 at the base
    septal: np.ndarray  # bool
    right: np.ndarray  # bool: nearer the right cavity than the left
    across: np.ndarray  # (voxel, 3) unit vectors towards greater depth


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def local_frames(across: np.ndarray, long_axis: np.ndarray) -> np.ndarray:
    """(point, direction, 3): around, along and across the wall, right-handed."""
    around = unit(np.cross(long_axis, across))
    return np.stack([around, np.cross(across, around), across], axis=1)


def helix_radians(depth: np.ndarray, degrees: tuple[float, float] = HELIX_DEGREES) -> np.ndarray:
    """The fibres' angle from `around` turns linearly through the wall."""
    return np.radians(degrees[0] + (degrees[1] - degrees[0]) * depth)


def fibre_directions(frames: np.ndarray, helix: np.ndarray) -> np.ndarray:
    return np.cos(helix)[:, None] * frames[:, 0] + np.sin(helix)[:, None] * frames[:, 1]


def find_coordinates(wall: Wall) -> Coordinates:
    return labelled_coordinates(wall, None)[0]


def labelled_coordinates(wall: Wall, labels: Labels | None) -> tuple[Coordinates, list[str]]:
    """The coordinates, and what was taken from the labels for them."""
    muscle = wall.fraction > 0
    skin = np.argwhere(ndimage.binary_dilation(muscle) & ~muscle)
    openness, way_out = escape(muscle, skin)
    inner = _average_nearby(skin, openness[:, None], muscle.shape, 0.8)[:, 0] < ENCLOSED_BELOW
    if not inner.any():  # a shallow dish: its more sheltered side is the endocardium
        inner = openness <= np.quantile(openness, 0.3)
    axis, taken, sides = _long_axis(wall.voxels, way_out[inner]), [], None
    # The cut at the base sees as much of the outside as the epicardium, but depth must not count from it.
    base = ~inner & (unit(way_out) @ axis > 0.8) & (skin @ axis > np.median(skin @ axis))
    outer = skin[~inner & ~base]
    if labels and (surfaces := labels.surfaces(wall.grid.to_mm(skin), inner)):
        inner, outer = surfaces[0], skin[surfaces[1] & ~(base & ("base" not in labels.masks))]
        taken.append("surfaces")
        if cavities := labels.cavities(wall.grid.to_mm(skin[inner])):
            sides = [skin[inner][side] for side in cavities]
            taken.append("ventricles")
    if sides is None:
        sides = _chambers(skin[inner], openness[inner], outer, muscle, axis)
        if labels and len(sides) == 2 and (swap := labels.swaps(*map(wall.grid.to_mm, sides))) is not None:
            sides = sides[::-1] if swap else sides
            taken.append("ventricles")
    left, *right = sides

    to_left, from_left = _offsets(left, wall.voxels)
    to_outer, from_outer = _offsets(outer, wall.voxels)
    to_right, from_right = _offsets(right[0], wall.voxels) if right else (np.full_like(to_left, np.inf), from_left)
    septal = to_outer > np.maximum(to_left, to_right)
    is_right = to_right < to_left
    right_wall = is_right & ~septal
    behind, ahead = np.where(right_wall, to_right, to_left), np.where(septal, to_right, to_outer)
    across = np.where(right_wall[:, None], from_right, from_left) - np.where(septal[:, None], from_right, from_outer)
    height = wall.voxels @ axis
    spacing_mm = wall.grid.spacing_mm
    coordinates = Coordinates(
        long_axis=axis @ wall.grid.axes,
        chambers=1 + len(right),
        to_endocardium_mm=np.minimum(to_left, to_right) * spacing_mm,
        to_epicardium_mm=to_outer * spacing_mm,
        thickness_mm=(behind + ahead) * spacing_mm,
        depth=behind / (behind + ahead),
        height=(height - height.min()) / np.ptp(height),
        septal=septal,
        right=is_right,
        across=unit(_average_nearby(wall.voxels, unit(across), muscle.shape, 1.3)) @ wall.grid.axes,
    )
    return coordinates, taken


def _long_axis(voxels: np.ndarray, ways_out: np.ndarray) -> np.ndarray:
    """Rays leave a cavity through the base. A sealed one has only its shape to go by: the apex is its narrow end."""
    if np.linalg.norm(ways_out.mean(axis=0)) > 0.005:
        return unit(ways_out.mean(axis=0))
    offsets = voxels - voxels.mean(axis=0)
    axis = np.linalg.eigh(offsets.T @ offsets)[1][:, -1]
    return axis if np.sum((offsets @ axis) ** 3) < 0 else -axis


def _chambers(
    inner: np.ndarray, openness: np.ndarray, outer: np.ndarray, muscle: np.ndarray, axis: np.ndarray
) -> list[np.ndarray]:
    """The endocardium of each ventricle, the one with the thicker wall (the left) first."""
    # Two cavities touch only over the top of the septum, so their sheltered, lower parts lie apart.
    height = inner @ axis
    for sheltered_below, lowest_share in ((ENCLOSED_BELOW, 1), (0.15, 0.85), (0.1, 0.7), (0.06, 0.5)):
        core = inner[(openness <= sheltered_below) & (height <= np.quantile(height, lowest_share))]
        mask = np.zeros_like(muscle)
        mask[tuple(core.T)] = True
        piece = ndimage.label(mask, np.ones((3, 3, 3)))[0][tuple(core.T)]
        sizes = np.bincount(piece, minlength=3)
        largest = np.argsort(sizes)[-2:]
        if sizes[largest[0]] > MIN_CHAMBER_SHARE * len(core):
            seeds = np.isin(piece, largest)
            owner = piece[seeds][KDTree(core[seeds]).query(inner)[1]]
            sides = [inner[owner == label] for label in largest]
            if _septum_between(sides[0], sides[1], muscle):
                outside = KDTree(outer)
                return sorted(sides, key=lambda side: -np.quantile(outside.query(side)[0], 0.25))
    return [inner]


def _septum_between(first: np.ndarray, second: np.ndarray, muscle: np.ndarray) -> bool:
    """Whether nearly every line from one patch to the other meets muscle, unlike lines across one cavity."""
    ends = [side[np.linspace(0, len(side) - 1, 200).astype(int)] for side in (first, second)]
    lines = np.rint(np.linspace(ends[0], ends[1][::-1], 60)).astype(int)
    return bool(muscle[*lines.T].any(axis=1).mean() > 0.85)


def _offsets(skin: np.ndarray, voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Distance from a surface, and the direction away from it. The skin lies about 0.7 voxels outside the muscle."""
    distance, nearest = KDTree(skin).query(voxels)
    return distance - 0.7, unit(voxels - skin[nearest])


def _average_nearby(voxels: np.ndarray, values: np.ndarray, shape: tuple[int, ...], width: float) -> np.ndarray:
    """Gaussian average of (voxel, channel) values over the given voxels alone."""
    volume = np.zeros((values.shape[1] + 1, *shape), np.float32)
    volume[:, *voxels.T] = np.vstack([values.T, np.ones(len(voxels))])
    blurred = ndimage.gaussian_filter(volume, (0, width, width, width), truncate=2.5)[:, *voxels.T]
    return (blurred[:-1] / blurred[-1]).T
