"""The mesh's endocardium and epicardium as dense points with normals, and the way from any point onto them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from cardiotwin.anatomy import Heart
from cardiotwin.anatomy.coordinates import unit
from cardiotwin.anatomy.grid import Grid
from cardiotwin.errors import InputError
from cardiotwin.files import Mesh
from cardiotwin.files.patients.frames import spread_over

SAMPLES = 24_000  # about 1.5 mm apart on an adult human heart
LEFT, RIGHT, EPICARDIUM, RIM = range(4)
_NEIGHBOURS = 12
_MARGIN = 4  # voxels around the wall's grid in the look-up table
_EPICARDIAL_OVERLAP = 0.35  # radii; nothing on the outside marks where one ventricle ends


@dataclass(frozen=True, eq=False)
class Surface:
    name: str
    grid: Grid
    points_mm: np.ndarray  # [sample, 3]
    normals: np.ndarray  # [sample, 3], out of the muscle
    spacing_mm: float

    def offsets(self, points_mm: np.ndarray, roughly: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The step from the surface to each point [..., 3], and the normal there. Roughly is to within a voxel."""
        if roughly:
            voxels = np.rint(self.grid.to_voxels(points_mm)).astype(np.intp) + _MARGIN
            nearest = self._table.take(np.ravel_multi_index(np.moveaxis(voxels, -1, 0), self._table.shape, "clip"))  # type: ignore[call-overload]
        else:
            nearest = self._tree.query(points_mm)[1]
        steps, normals = points_mm - self.points_mm.take(nearest, axis=0), self.normals.take(nearest, axis=0)
        along = steps - normals * _dot(steps, normals)[..., None]
        # A sample stands for a small disc, so that a point beyond the surface's rim is not on it.
        disc_mm = self.spacing_mm + roughly * self.grid.spacing_mm
        return steps - along * (disc_mm / np.maximum(np.sqrt(_dot(along, along)), disc_mm))[..., None], normals

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points_mm)

    @cached_property
    def _table(self) -> np.ndarray:
        """For each voxel, a sample in the nearest voxel that has one."""
        samples = np.full(self.grid.shape + 2 * _MARGIN, -1, np.int32)
        voxels = np.rint(self.grid.to_voxels(self.points_mm)).astype(int) + _MARGIN
        samples[*voxels.clip(0, np.array(samples.shape) - 1).T] = np.arange(len(voxels))
        return samples[*ndimage.distance_transform_edt(samples < 0, return_distances=False, return_indices=True)]


class Surfaces:
    """Those of one heart. They are the mesh's own triangles; the voxels only say which is which."""

    def __init__(self, mesh: Mesh, heart: Heart) -> None:
        self.mesh, self.heart = mesh, heart
        self._chosen: dict[str, Surface] = {}

    def declared(self, label: str, chamber: str | None, surface: str | None) -> Surface | None:
        """A chamber alone means its endocardium. With neither, only a mesh of one surface leaves no doubt."""
        source, two = self.heart.wall.source, self.heart.coordinates.chambers == 2
        if source == "wall" and not chamber and not surface:
            return None
        surface = surface or ("endocardium" if source == "wall" else source)
        if source not in ("wall", surface):
            raise InputError(
                f"{label} is declared on the {surface}, but the mesh shows only the {source}. Correct `surface` in "
                "pacing.csv or in patient.toml, or give a mesh of the whole wall."
            )
        if chamber == "rv" and source == "wall" and not two:
            raise InputError(
                f"{label} is declared in the right ventricle, but the mesh has only one cavity. Give a mesh with "
                "both ventricles or, if that one is the right, leave `chamber` empty and give only `surface`."
            )
        if two and surface == "endocardium" and not chamber:
            raise InputError(
                f"{label} is declared on the endocardium, but the mesh has two. "
                "Add `chamber` (lv, rv or both) to pacing.csv."
            )
        side = {"lv": "left ", "rv": "right "}.get(chamber or "", "") if two else ""
        if (name := side + surface) not in self._chosen:
            self._chosen[name] = self._surface(name, side, surface)
        return self._chosen[name]

    def projected(self, surface: Surface, points_mm: np.ndarray) -> np.ndarray:
        """The nearest places on a surface at which the model reads that surface's own side of the septum."""
        feet_mm = points_mm - surface.offsets(points_mm)[0]
        if surface.name in ("left endocardium", "right endocardium"):

            def crossed(places_mm: np.ndarray) -> np.ndarray:
                right = self.heart.coordinates.right[self.heart.wall.nearest_voxel(places_mm)]
                return right != surface.name.startswith("right")

            if (wrong := crossed(feet_mm)).any():  # in a crease that is narrower than a voxel
                sound_mm = surface.points_mm[~crossed(surface.points_mm)]
                feet_mm[wrong] = sound_mm[KDTree(sound_mm).query(points_mm[wrong])[1]]
        return feet_mm

    def _surface(self, name: str, side: str, surface: str) -> Surface:
        points_mm, normals, part, right, spacing_mm = self._samples
        grid = self.heart.wall.grid
        if surface == "endocardium":
            chosen = np.isin(part, {"left ": [LEFT], "right ": [RIGHT], "": [LEFT, RIGHT]}[side])
        else:
            chosen = part == EPICARDIUM
            if side:
                own = KDTree(points_mm[chosen & (right == (side == "right "))])
                chosen &= own.query(points_mm, distance_upper_bound=_EPICARDIAL_OVERLAP * grid.radius_mm)[0] < np.inf
        if chosen.sum() < 100:
            raise InputError(
                f"{self.mesh.path or 'mesh'}: its {name} cannot be told from its shape. Label its surfaces, or leave "
                "`chamber` and `surface` empty in pacing.csv."
            )
        return Surface(name, grid, points_mm[chosen], normals[chosen], spacing_mm)

    @cached_property
    def _samples(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, float]:
        """Points, normals, the part that each is on, whether it is nearer the right cavity, and their spacing."""
        wall, found = self.heart.wall, self.heart.coordinates
        points_mm, faces = spread_over(self.mesh.points_mm, self.mesh.triangles, SAMPLES)
        a, b, c = self.mesh.points_mm[self.mesh.triangles[faces].T]
        normals, voxel_mm = unit(np.cross(b - a, c - a)), wall.grid.spacing_mm
        # A file's winding cannot be trusted.
        ahead, behind = (
            ndimage.map_coordinates(wall.fraction, wall.grid.to_voxels(points_mm + step_mm * normals).T, order=1)
            for step_mm in (0.75 * voxel_mm, -0.75 * voxel_mm)
        )
        normals[ahead > behind] *= -1
        distances_mm, near = KDTree(points_mm).query(points_mm, _NEIGHBOURS)
        same_face = _dot(normals[near], normals[:, None]) > -0.2  # not the far side of a thin wall
        normals = unit(np.einsum("pn,pnx->px", same_face, normals[near]))  # a mesh of voxels has steps
        spacing_mm = float(np.median(distances_mm[:, 9]))  # discs this wide leave one place in 5,000 uncovered

        voxel = wall.nearest_voxel(points_mm - 0.5 * voxel_mm * normals)
        inner_mm, outer_mm = found.to_endocardium_mm[voxel], found.to_epicardium_mm[voxel]
        right, inner = found.right[voxel], np.full(SAMPLES, wall.source == "endocardium")
        rim = np.zeros(SAMPLES, bool)
        if wall.source == "wall":
            outward, septal = _dot(normals, found.across[voxel]), found.septal[voxel]
            thin = np.maximum(inner_mm, outer_mm) < 1.5 * voxel_mm  # one voxel shows both faces
            inner = np.where(thin & ~septal, outward < 0, inner_mm < outer_mm)
            right = np.where(septal & (found.thickness_mm[voxel] < 3 * voxel_mm), outward > 0, right)
            rim = np.minimum(inner_mm, outer_mm) > 1.2 * voxel_mm
            rim |= (normals @ found.long_axis > 0.8) & (abs(outward) < 0.4) & (found.height[voxel] > 0.7)
        part = np.where(rim, RIM, np.where(inner, LEFT + right, EPICARDIUM))
        # One stray sample would draw points through the septum, so each needs most of its neighbours to agree.
        stray = np.sum(same_face & (part[near] == part[:, None]), axis=1) <= same_face.sum(axis=1) / 2
        return points_mm, normals, np.where(stray, RIM, part), right, spacing_mm


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("...x,...x->...", first, second)
