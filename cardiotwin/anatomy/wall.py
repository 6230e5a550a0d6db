"""From any surface to the voxels of muscle: a wall is filled, and a single shell gets a wall behind it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from cardiotwin.anatomy.grid import Grid, fill, fit_grid
from cardiotwin.anatomy.rays import ENCLOSED_BELOW, escape
from cardiotwin.errors import InputError

MUSCLE_FROM = 0.2  # share of a voxel; low, so that a thin right ventricle has no holes
MIN_CAVITY_SHARE = 0.08  # of the muscle's volume
MAX_MISSED_SHARE = 0.08  # of the mesh; results there would be copied from muscle far away
OPENING_PER_RADIUS = 0.6  # length of a rim; a shorter one is a flaw in the mesh
DEFAULT_WALL_PER_RADIUS = 0.25  # 10 mm in an adult human heart

Rims = tuple[np.ndarray, np.ndarray, np.ndarray]  # see `cap_rims`


@dataclass(frozen=True)
class Wall:
    grid: Grid
    fraction: np.ndarray  # (i, j, k) share of each voxel that is muscle
    source: str  # what the mesh showed: "wall", "epicardium" or "endocardium"
    assumed_mm: float  # thickness put behind a shell; 0 for a wall

    @cached_property
    def voxels(self) -> np.ndarray:
        return np.argwhere(self.fraction > 0)

    @cached_property
    def weights(self) -> np.ndarray:
        return self.fraction[self.fraction > 0]

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.voxels)

    @cached_property
    def _numbers(self) -> np.ndarray:
        """(i, j, k) index into `voxels`, or -1."""
        muscle = self.fraction > 0
        return muscle.cumsum().reshape(muscle.shape) * muscle - 1

    def nearest_voxel(self, points_mm: np.ndarray) -> np.ndarray:
        """Index into `voxels` for each point (point, 3). Only those outside, or between two, need a search."""
        points = self.grid.to_voxels(points_mm)
        cells = np.rint(points).clip(0, self.grid.shape - 1)
        nearest = self._numbers[tuple(cells.astype(int).T)]
        searched = (nearest < 0) | (abs(points - cells) > 0.499).any(axis=1)
        nearest[searched] = self._tree.query(points[searched])[1]
        return nearest

    @property
    def volume_ml(self) -> float:
        return float(self.weights.sum()) * self.grid.spacing_mm**3 / 1000

    def tetrahedra(self, from_fraction: float = 0.4) -> tuple[np.ndarray, np.ndarray]:
        """Points (mm) and tetrahedra: six per voxel, around its main diagonal."""
        voxels = np.argwhere(largest_piece(self.fraction >= from_fraction))
        steps = np.array([np.cumsum([np.zeros(3), *order], axis=0) for order in permutations(np.eye(3))], int)
        odd = np.linalg.det(steps[:, 1:]) < 0
        steps[odd] = steps[odd][:, [0, 1, 3, 2]]
        lattice = tuple(self.grid.shape + 1)
        corners = np.ravel_multi_index(tuple((voxels[:, None, None] + steps).reshape(-1, 3).T), lattice)
        used = np.bincount(corners) > 0
        points = np.column_stack(np.unravel_index(np.flatnonzero(used), lattice)) - 0.5
        return self.grid.to_mm(points), (np.cumsum(used) - 1)[corners].reshape(-1, 4)


def build_wall(
    points_mm: np.ndarray, triangles: np.ndarray, surface: str | None = None, wall_mm: float | None = None
) -> Wall:
    """`surface` says what the triangles bound; without it, a surface whose inside surrounds a cavity is a wall."""
    wall = _muscle(points_mm, triangles, surface, wall_mm)
    sample_mm = points_mm[triangles[:: len(triangles) // 2000 + 1]].mean(axis=1)
    gaps = np.linalg.norm(wall.voxels[wall.nearest_voxel(sample_mm)] - wall.grid.to_voxels(sample_mm), axis=1)
    if (missed := np.mean(gaps > 3)) > MAX_MISSED_SHARE:
        raise InputError(
            f"{missed:.0%} of the mesh is apart from its main piece, too thin, or too open to be a wall. "
            "Give the ventricles alone, as one closed wall or one single surface."
        )
    return wall


def _muscle(points_mm: np.ndarray, triangles: np.ndarray, surface: str | None, wall_mm: float | None) -> Wall:
    grid, rims = fit_grid(points_mm, triangles), cap_rims(points_mm, triangles)
    if surface in (None, "wall"):
        capped_points, caps, _ = rims  # open, a chamber's holes would pass for a cavity
        wall = Wall(grid, _pool(fill(grid.halved(), capped_points, np.vstack([triangles, caps]))), "wall", 0.0)
        if _has_cavity(wall.fraction > 0):
            return wall
        if surface == "wall":
            raise InputError(
                "the mesh surrounds no cavity, so it is not the wall of a ventricle. If it shows one surface, "
                'set surface = "endocardium" or "epicardium" in patient.toml.'
            )
    wall_mm = wall_mm or DEFAULT_WALL_PER_RADIUS * grid.radius_mm
    return _wall_behind_shell(points_mm, triangles, rims, surface, wall_mm, grid)


def largest_piece(mask: np.ndarray) -> np.ndarray:
    pieces, count = ndimage.label(mask)
    return pieces == 1 + np.bincount(pieces.ravel())[1:].argmax() if count else mask


def _pool(fine: np.ndarray) -> np.ndarray:
    """Share of muscle in each voxel, from the halved grid."""
    fraction = np.array([fine[i::2, j::2, k::2] for i, j, k in np.ndindex(2, 2, 2)], np.float32).mean(axis=0)
    return fraction * largest_piece(fraction >= MUSCLE_FROM)


def _has_cavity(muscle: np.ndarray) -> bool:
    stride = 3
    empty = stride * np.argwhere(~muscle[::stride, ::stride, ::stride])
    cavity = np.sum(escape(muscle, empty)[0] < 0.75 * ENCLOSED_BELOW) * stride**3
    return bool(cavity > MIN_CAVITY_SHARE * muscle.sum())


def _wall_behind_shell(
    points_mm: np.ndarray, triangles: np.ndarray, rims: Rims, surface: str | None, wall_mm: float, grid: Grid
) -> Wall:
    spacing_mm, radius_mm = grid.spacing_mm, grid.radius_mm
    if not spacing_mm <= wall_mm <= radius_mm:
        raise InputError(
            f"a wall of {wall_mm:g} mm does not suit this surface. "
            f"Set wall_mm between {spacing_mm:.1f} and {radius_mm:.0f} in patient.toml."
        )
    capped_points, caps, rim_lengths_mm = rims
    surface = surface or ("epicardium" if _has_one_wide_opening(rim_lengths_mm, radius_mm) else "endocardium")
    if surface == "endocardium":
        grid = fit_grid(points_mm, triangles, margin_mm=wall_mm)
    fine = grid.halved()
    inside = fill(fine, capped_points, np.vstack([triangles, caps]))
    shell = _trace(fine, points_mm[triangles])
    opening = _trace(fine, capped_points[caps])
    if surface == "epicardium":
        muscle = shell | inside & (ndimage.distance_transform_edt(~shell) * fine.spacing_mm <= wall_mm)
    else:
        distance, nearest = ndimage.distance_transform_edt(~(shell | opening), return_indices=True)
        muscle = shell | ~inside & (distance * fine.spacing_mm <= wall_mm) & ~opening[tuple(nearest)]
    if inside.sum() < 0.05 * (radius_mm / fine.spacing_mm) ** 3:
        raise InputError("the mesh is flat or encloses no space, so it is not a ventricle. Give the whole chamber.")
    return Wall(grid, _pool(muscle), surface, wall_mm)


def is_open_like_a_sock(points_mm: np.ndarray, triangles: np.ndarray) -> bool:
    return _has_one_wide_opening(cap_rims(points_mm, triangles)[2], fit_grid(points_mm, triangles).radius_mm)


def _has_one_wide_opening(rim_lengths_mm: np.ndarray, radius_mm: float) -> bool:
    """A sock has one, at the base. A mapped chamber is usually closed, or has several valves cut out."""
    openings_mm = rim_lengths_mm[rim_lengths_mm > OPENING_PER_RADIUS * radius_mm]
    return len(openings_mm) == 1 and bool(openings_mm[0] > 3 * radius_mm)


def cap_rims(points_mm: np.ndarray, triangles: np.ndarray) -> Rims:
    """The points with the centre of each rim appended, fans that close the rims, and the rims' lengths."""
    count = len(points_mm)
    edges = np.sort(triangles[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2), axis=1).astype(np.int64)
    keys, uses = np.unique(edges @ [count, 1], return_counts=True)
    first, second = np.divmod(keys[uses % 2 == 1], count)
    links = sparse.coo_array((np.ones(len(first)), (first, second)), shape=(count, count))
    rim = np.unique(connected_components(links, directed=False)[1][first], return_inverse=True)[1]
    lengths_mm = np.linalg.norm(points_mm[first] - points_mm[second], axis=1)
    rim_lengths_mm = np.bincount(rim, lengths_mm)
    centres = np.zeros((len(rim_lengths_mm), 3))
    np.add.at(centres, rim, (points_mm[first] + points_mm[second]) / 2 * (lengths_mm / rim_lengths_mm[rim])[:, None])
    return np.vstack([points_mm, centres]), np.column_stack([first, second, count + rim]), rim_lengths_mm


def _trace(grid: Grid, corners_mm: np.ndarray) -> np.ndarray:
    """Voxels touched by triangles (triangle, corner, 3), which are bisected until each is smaller than a voxel."""
    touched = np.zeros(grid.shape, bool)
    corners = grid.to_voxels(corners_mm)
    while len(corners):
        touched[tuple(np.rint(corners.mean(axis=1)).astype(int).T)] = True
        sides = np.linalg.norm(corners - np.roll(corners, -1, axis=1), axis=2)
        large = sides.max(axis=1) > 1.2
        turn = (sides[large].argmax(axis=1)[:, None] + np.arange(3)) % 3
        a, b, c = np.take_along_axis(corners[large], turn[..., None], axis=1).transpose(1, 0, 2)
        corners = np.vstack([np.stack([end, (a + b) / 2, c], axis=1) for end in (a, b)])
    return touched
