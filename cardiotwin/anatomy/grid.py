"""A voxel grid that follows the heart, so that nothing built on it depends on the mesh's pose or numbering."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from pde_sim.caching import CAN_CACHE

VOXELS_PER_RADIUS = 21  # 2 mm in an adult human heart
OFF_LATTICE = np.array([0.0137, 0.0291, 0.0419])  # keeps rays off the edges of meshes that are themselves voxels


@dataclass(frozen=True)
class Grid:
    """Voxel (i, j, k) has its centre at `origin_mm + spacing_mm * (i, j, k) @ axes`."""

    origin_mm: np.ndarray  # (3,)
    axes: np.ndarray  # (3, 3), a rotation
    spacing_mm: float
    shape: np.ndarray  # (3,)

    @property
    def radius_mm(self) -> float:
        """Root-mean-square radius of the surface that `fit_grid` fitted this grid to."""
        return VOXELS_PER_RADIUS * self.spacing_mm

    def to_voxels(self, points_mm: np.ndarray) -> np.ndarray:
        return (points_mm - self.origin_mm) @ self.axes.T / self.spacing_mm

    def to_mm(self, voxels: np.ndarray) -> np.ndarray:
        return self.origin_mm + self.spacing_mm * voxels @ self.axes

    def halved(self) -> "Grid":
        """The same box in eight times as many voxels."""
        return Grid(self.to_mm(np.full(3, -0.25)), self.axes, self.spacing_mm / 2, 2 * self.shape)


def triangle_areas(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    first, second, third = points[triangles.T]
    return np.linalg.norm(np.cross(second - first, third - first), axis=1) / 2


def fit_grid(points_mm: np.ndarray, triangles: np.ndarray, margin_mm: float = 0.0) -> Grid:
    """A grid along the principal axes of a surface, with a spacing in proportion to its size."""
    share = triangle_areas(points_mm, triangles)
    share /= share.sum()
    centres = points_mm[triangles].mean(axis=1)
    middle = share @ centres
    offsets = centres - middle
    variances, vectors = np.linalg.eigh(offsets.T @ (offsets * share[:, None]))
    axes = vectors.T.copy()
    skew = share @ (offsets @ axes.T) ** 3
    axes[skew < 0] *= -1
    # Fibres are handed, so a mirror image will not do: give up the least certain sign.
    axes[np.abs(skew).argmin()] *= np.sign(np.linalg.det(axes))
    spacing_mm = float(np.sqrt(variances.sum())) / VOXELS_PER_RADIUS
    corners = (points_mm[np.unique(triangles)] - middle) @ axes.T / spacing_mm
    margin = 3 + margin_mm / spacing_mm
    low, high = np.floor(corners.min(axis=0) - margin), np.ceil(corners.max(axis=0) + margin)
    return Grid(middle + spacing_mm * (low + OFF_LATTICE) @ axes, axes, spacing_mm, (high - low + 1).astype(int))


def fill(grid: Grid, points_mm: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Voxels inside a surface. Parity ignores the normals, and a vote of three axes survives small holes."""
    voxels = grid.to_voxels(points_mm)
    votes = np.zeros(grid.shape, np.uint8)
    for axis in range(3):
        order = np.roll(np.arange(3), 2 - axis)
        crossings = np.zeros(grid.shape[order], np.uint8)
        _mark_crossings(np.ascontiguousarray(voxels[:, order]), triangles.astype(np.int64), crossings)
        parity = np.bitwise_xor.accumulate(crossings, axis=2)
        through_hole = parity[..., -1:]
        votes += (parity & ~through_hole).transpose(np.argsort(order))
    return votes >= 2


@njit(cache=CAN_CACHE)
def _mark_crossings(points: np.ndarray, triangles: np.ndarray, crossings: np.ndarray) -> None:
    """Toggles the first voxel behind each place where a ray along the last axis meets a triangle."""
    for triangle in triangles:
        a, b, c = points[triangle[0]], points[triangle[1]], points[triangle[2]]
        for i, j, to_b, to_c in lattice_points_within(a, b, c):
            crossings[i, j, int(np.ceil(a[2] + to_b * (b[2] - a[2]) + to_c * (c[2] - a[2])))] ^= 1


@njit(cache=CAN_CACHE)
def lattice_points_within(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> list[tuple[int, int, float, float]]:
    """Whole-number points in a triangle's shadow on the first two axes, with the weights of b and c at each."""
    found = []
    area = (b[0] - a[0]) * (c[1] - a[1]) - (c[0] - a[0]) * (b[1] - a[1])
    if area != 0:
        for i in range(int(np.ceil(min(a[0], b[0], c[0]))), int(max(a[0], b[0], c[0])) + 1):
            for j in range(int(np.ceil(min(a[1], b[1], c[1]))), int(max(a[1], b[1], c[1])) + 1):
                to_b = ((i - a[0]) * (c[1] - a[1]) - (c[0] - a[0]) * (j - a[1])) / area
                to_c = ((b[0] - a[0]) * (j - a[1]) - (i - a[0]) * (b[1] - a[1])) / area
                if to_b >= 0 and to_c >= 0 and to_b + to_c < 1:
                    found.append((i, j, to_b, to_c))
    return found
