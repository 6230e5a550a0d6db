"""Rigid fits of points to surfaces: robust point-to-plane iteration, from many poses at once.

A pose is a 4 x 4 matrix. Lengths that are given in radii are shares of the heart's root-mean-square radius.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from cardiotwin.registration.surfaces import Surface

OUTLIER_RADII = 0.12  # a point's pull fades from here on: it may float, or lie on a cap over a valve
PATCHES = 8  # independent values in a smooth mismatch between a map and the mesh
MISMATCH_FLOOR_RADII = 0.005  # no mesh is truer than this
_CUBE_RADII = 0.06
_DAMPING = 1e-3


def moved(poses: np.ndarray, points_mm: np.ndarray) -> np.ndarray:
    """Poses [..., 4, 4] and points [point, 3] to [..., point, 3]."""
    return points_mm @ poses[..., :3, :3].swapaxes(-1, -2) + poses[..., None, :3, 3]


def poses_taking(rotations: np.ndarray, from_mm: np.ndarray, to_mm: np.ndarray) -> np.ndarray:
    poses = np.zeros((*rotations.shape[:-2], 4, 4))
    poses[..., :3, :3], poses[..., 3, 3] = rotations, 1
    poses[..., :3, 3] = to_mm - (rotations @ from_mm[..., None])[..., 0]
    return poses


def matching_pose(from_mm: np.ndarray, to_mm: np.ndarray) -> np.ndarray:
    """The least-squares pose between paired points."""
    centres = from_mm.mean(axis=0), to_mm.mean(axis=0)
    return poses_taking(Rotation.align_vectors(to_mm - centres[1], from_mm - centres[0])[0].as_matrix(), *centres)


def rms(vectors: np.ndarray) -> np.ndarray:
    """Of the lengths of vectors [..., point, 3]."""
    return np.sqrt(np.square(vectors).sum(axis=-1).mean(axis=-1))


@dataclass(frozen=True, eq=False)
class Anchors:
    """Points whose places in the mesh's frame are roughly known."""

    from_mm: np.ndarray
    to_mm: np.ndarray
    variance_mm2: float  # of each coordinate


@dataclass(frozen=True, eq=False)
class Cloud:
    """Points in one frame, each of which belongs on a surface."""

    points_mm: np.ndarray  # [point, 3], in random order
    owner: np.ndarray  # [point] index into `surfaces`
    surfaces: tuple[Surface, ...]

    @classmethod
    def of(cls, parts: Sequence[tuple[np.ndarray, Surface]]) -> "Cloud":
        """With one point in each small cube, so that a densely mapped spot does not outweigh the rest."""
        surfaces = tuple(dict.fromkeys(surface for _, surface in parts))
        rows = np.vstack([np.insert(points, 3, surfaces.index(surface), axis=1) for points, surface in parts])
        rows = np.random.default_rng(0).permutation(np.unique(rows, axis=0))  # whatever order the files had
        radius_mm = surfaces[0].grid.radius_mm
        wild = np.linalg.norm(rows[:, :3] - np.median(rows[:, :3], axis=0), axis=1) > 4 * radius_mm
        rows = rows[~wild] if wild.mean() < 0.1 else rows  # more than a few are a wrong unit, which must show
        cubes = np.floor(rows / [*[_CUBE_RADII * radius_mm] * 3, 1])
        rows = rows[np.sort(np.unique(cubes, axis=0, return_index=True)[1])]
        return cls(rows[:, :3], rows[:, 3].astype(int), surfaces)

    def first(self, count: int) -> "Cloud":
        return Cloud(self.points_mm[:count], self.owner[:count], self.surfaces)

    @cached_property
    def radius_mm(self) -> float:
        return self.surfaces[0].grid.radius_mm

    def offsets(self, placed_mm: np.ndarray, roughly: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """As `Surface.offsets`, for the points in some poses [..., point, 3]."""
        if len(self.surfaces) == 1:
            return self.surfaces[0].offsets(placed_mm, roughly)
        steps, normals = np.empty_like(placed_mm), np.empty_like(placed_mm)
        for index, surface in enumerate(self.surfaces):
            own = self.owner == index
            steps[..., own, :], normals[..., own, :] = surface.offsets(placed_mm[..., own, :], roughly)
        return steps, normals

    def gaps_mm(self, poses: np.ndarray, roughly: bool = False) -> np.ndarray:
        return np.linalg.norm(self.offsets(moved(poses, self.points_mm), roughly)[0], axis=-1)

    def misfit_mm2(self, poses: np.ndarray, roughly: bool = False) -> np.ndarray:
        """The mean squared gap, in which an outlier counts for little (Geman and McClure)."""
        squares = self.gaps_mm(poses, roughly) ** 2
        return np.mean(squares / (1 + squares / (OUTLIER_RADII * self.radius_mm) ** 2), axis=-1)

    def apart_mm(self, poses: np.ndarray, pose: np.ndarray) -> np.ndarray:
        return rms(moved(poses - pose, self.points_mm[:100]))

    def doubt_mm2(self, pose: np.ndarray) -> float:
        """The variance of a mean gap. Noise averages out over the points; a mismatch of shape hardly does."""
        placed_mm = moved(pose, self.points_mm)
        steps, normals = self.offsets(placed_mm)
        gaps_mm = np.einsum("px,px->p", steps, normals) * _weights(steps, OUTLIER_RADII * self.radius_mm) ** 0.5
        near = KDTree(placed_mm - steps).query(placed_mm - steps, np.arange(2, 6))[1]
        shared_mm2 = max(np.mean(gaps_mm[:, None] * gaps_mm[near]), 0) + (MISMATCH_FLOOR_RADII * self.radius_mm) ** 2
        return float(np.mean(gaps_mm**2) / len(gaps_mm) + shared_mm2 / PATCHES)

    def refined(
        self,
        poses: np.ndarray,
        steps: int,
        *,
        roughly: bool = False,
        outlier_radii: float = OUTLIER_RADII,
        anchors: Anchors | None = None,
        doubt_mm2: float = 1.0,
    ) -> np.ndarray:
        """Gauss-Newton steps from each of the poses [pose, 4, 4]. `doubt_mm2` weighs the surfaces against anchors."""
        damping = _DAMPING * np.diag([self.radius_mm**2 / 2] * 3 + [1] * 3)
        for _ in range(steps):
            centres, curvature, slope = self._equations(poses, roughly, outlier_radii, anchors, doubt_mm2)
            twists = -np.linalg.solve(curvature + damping, slope)[..., 0]
            turns = Rotation.from_rotvec(twists[:, :3]).as_matrix()
            poses = poses_taking(turns, centres, centres + twists[:, 3:]) @ poses
            if abs(twists @ np.sqrt(damping / _DAMPING)).max() < 5e-4 * self.radius_mm:
                break
        return poses

    def uncertainty_mm(self, pose: np.ndarray, anchors: Anchors | None = None) -> float:
        """How far the points may be from their places, as a standard deviation, if the pose is the right one."""
        doubt_mm2 = self.doubt_mm2(pose)
        centres, curvature, _ = self._equations(pose[None], False, OUTLIER_RADII, anchors, doubt_mm2)
        motions = _motions(moved(pose, self.points_mm) - centres)
        covariance = doubt_mm2 * np.linalg.inv(curvature[0] + 1e-9 * np.eye(6))
        return float(np.sqrt(np.sum(motions @ covariance * motions) / len(self.points_mm)))

    def _equations(
        self, poses: np.ndarray, roughly: bool, outlier_radii: float, anchors: Anchors | None, doubt_mm2: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The normal equations for a small turn about the points' centre and a shift, with those centres."""
        placed_mm = moved(poses, self.points_mm)
        centres, steps = placed_mm.mean(axis=1), self.offsets(placed_mm, roughly)[0]
        gaps_mm = np.sqrt(np.einsum("...x,...x->...", steps, steps))[..., None]
        directions = steps / np.maximum(gaps_mm, 1e-12)
        rows = np.concatenate([np.cross(placed_mm - centres[:, None], directions), directions], axis=-1)
        weights = _weights(steps, outlier_radii * self.radius_mm)[..., None] / len(self.points_mm)
        weighted = (rows * weights).swapaxes(1, 2)
        curvature, slope = weighted @ rows, weighted @ gaps_mm
        if anchors:
            anchored_mm, weight = moved(poses, anchors.from_mm), doubt_mm2 / anchors.variance_mm2
            rows = _motions(anchored_mm - centres[:, None])
            curvature += weight * rows.swapaxes(1, 2) @ rows
            slope += weight * rows.swapaxes(1, 2) @ (anchored_mm - anchors.to_mm).reshape(len(poses), -1, 1)
        return centres, curvature, slope


def _weights(steps: np.ndarray, outlier_mm: float) -> np.ndarray:
    return (1 + np.einsum("...x,...x->...", steps, steps) / outlier_mm**2) ** -2.0


def _motions(arms_mm: np.ndarray) -> np.ndarray:
    """How each coordinate of points [..., point, 3] follows a turn and a shift: [..., 3 * point, 6]."""
    turning = np.cross(arms_mm[..., None, :], np.eye(3))
    both = np.concatenate([turning, np.broadcast_to(np.eye(3), turning.shape)], axis=-1)
    return both.reshape(*arms_mm.shape[:-2], -1, 6)
