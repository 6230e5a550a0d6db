"""Places in a twin's heart: which can be paced, what to call them, and how to draw values known only there."""

from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from cardiotwin.anatomy.graph import spread_evenly
from cardiotwin.anatomy.segments import segments_at
from cardiotwin.errors import InputError
from cardiotwin.files import Mesh
from cardiotwin.files.placement import Vicinity
from cardiotwin.files.table import write_table
from cardiotwin.twin.twin import Twin

SURFACES = EPICARDIUM, LEFT_ENDOCARDIUM, RIGHT_ENDOCARDIUM = "epicardium", "lv-endocardium", "rv-endocardium"
INTRAMURAL = "intramural"
AVOIDED_SCAR_PROBABILITY = 0.2
MAX_SITES = 20_000
MAX_SCREENED_NODES = 8000

Columns = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Places:
    """One row per place."""

    mesh: Mesh
    points_mm: np.ndarray  # (place, 3)
    node: np.ndarray  # the nearest of the mesh file's nodes, from 0
    surface: np.ndarray  # one of SURFACES, or INTRAMURAL
    segment: np.ndarray  # of the AHA's 17, or 0
    scar_probability: np.ndarray
    in_scar: np.ndarray  # bool: a stimulus may well not capture

    @classmethod
    def at(cls, twin: Twin, points_mm: np.ndarray) -> "Places":
        mesh, probe = twin.mesh, twin.forecaster.probe(points_mm)
        modelled = np.flatnonzero(mesh.modelled)
        return cls(
            mesh,
            points_mm,
            modelled[KDTree(mesh.points_mm[modelled], balanced_tree=False).query(points_mm)[1]],
            _surfaces(twin, points_mm),
            segments_at(twin.forecaster.wall, twin.study.coordinates, points_mm).segment,
            probe.scar_probability,
            probe.silent | (probe.scar_probability > AVOIDED_SCAR_PROBABILITY),
        )

    def __len__(self) -> int:
        return len(self.node)

    def __getitem__(self, rows: np.ndarray | slice) -> "Places":
        return replace(self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)[1:]})

    def columns(self) -> Columns:
        """With coordinates in the mesh file's own unit."""
        x, y, z = (np.array([float(f"{v:.8g}") for v in axis]) for axis in self.points_mm.T / self.mesh.mm_per_unit)
        named = {"node": self.node, "x": x, "y": y, "z": z, "surface": self.surface}
        segment = np.where(self.segment > 0, self.segment.astype(object), np.nan)
        return named | {"aha_segment": segment, "scar_probability": self.scar_probability.astype(float).round(3)}

    def on_mesh(self, values: np.ndarray, reach_mm: float) -> np.ndarray:
        """Per node of the mesh file, by inverse distance. NaN beyond `reach_mm` of every place with a value."""
        known, mesh = np.isfinite(values), self.mesh
        drawn = np.full(len(mesh.points_mm), np.nan, np.float32)
        if known.any():
            ranks = np.arange(min(4, known.sum())) + 1
            gap_mm, near = KDTree(self.points_mm[known]).query(mesh.points_mm[mesh.modelled], ranks)
            weights = 1 / (gap_mm**2 + 1e-9)
            blended = (weights * values[known][near]).sum(axis=1) / weights.sum(axis=1)
            drawn[mesh.modelled] = np.where(gap_mm[:, 0] <= reach_mm, blended, np.nan)
        return drawn


class Tabular:
    """A result with a row per place."""

    def columns(self) -> Columns:
        raise NotImplementedError

    def write_csv(self, path: str | Path) -> None:
        write_table(path, self.columns())


def checked_points(twin: Twin, what: str, points_mm: ArrayLike) -> np.ndarray:
    """(point, 3), all at the heart."""
    try:
        points = np.atleast_2d(np.asarray(points_mm, float))
    except (TypeError, ValueError) as error:
        raise InputError(f"{what}: {error}. Give coordinates [point, 3] in mm.") from error
    if points.shape[1:] != (3,) or not points.size or not np.isfinite(points).all():
        raise InputError(f"{what}: got an array of shape {points.shape}. Give finite coordinates [point, 3] in mm.")
    vicinity = Vicinity(twin.mesh, twin.forecaster.wall.assumed_mm)
    for point in points[~vicinity.contains(points)] / twin.mesh.mm_per_unit:
        raise InputError(
            f"{what}: ({', '.join(f'{value:.6g}' for value in point)}) is not at the heart. "
            "Give coordinates in the mesh's own frame and unit."
        )
    vicinity.check_scale(what, points)
    return points


def pacing_sites(twin: Twin, candidates_mm: ArrayLike | None, count: int, surface: str | None) -> tuple[Places, float]:
    """The candidates, or else `count` nodes spread over the surface outside scar; and how far a value holds."""
    spacing_mm = twin.forecaster.wall.grid.spacing_mm
    if candidates_mm is not None:
        if surface is not None:
            raise InputError("candidates and a surface both say which sites to try. Give one of them.")
        points_mm = checked_points(twin, "candidates", candidates_mm)
        _check_count(len(points_mm))
        return Places.at(twin, points_mm), 3 * spacing_mm
    _check_count(count)
    if surface not in (None, *SURFACES):
        raise InputError(f"there is no surface '{surface}'. Choose from {', '.join(SURFACES)}.")
    nodes = Places.at(twin, surface_points_mm(twin, max(MAX_SCREENED_NODES, 2 * count)))
    if surface and surface not in nodes.surface:
        others = ", ".join(name for name in SURFACES if name in nodes.surface)
        raise InputError(f"the mesh shows no {surface}. Choose from {others}.")
    nodes = nodes[np.isin(nodes.surface, [surface] if surface else SURFACES)]  # no lead reaches the cut at the base
    if nodes.in_scar.all():
        raise InputError(f"the whole {surface or 'surface'} is probably scar. Check the recordings' scar tags.")
    nodes = nodes[~nodes.in_scar]
    sites = nodes[spread_evenly(nodes.points_mm, count)]
    return sites, max(float(KDTree(sites.points_mm).query(nodes.points_mm)[0].max()), 3 * spacing_mm)


def surface_points_mm(twin: Twin, at_most: int) -> np.ndarray:
    """Nodes of the mesh's surface, less those of any part that the wall does not model."""
    wall, nodes = twin.forecaster.wall, np.flatnonzero(np.bincount(twin.mesh.triangles.ravel()))
    points_mm = twin.mesh.points_mm[np.random.default_rng(0).permutation(nodes)[:at_most]]
    gaps = np.linalg.norm(wall.voxels[wall.nearest_voxel(points_mm)] - wall.grid.to_voxels(points_mm), axis=1)
    return points_mm[gaps < 2]


def muscle_points_mm(twin: Twin, count: int) -> np.ndarray:
    """Points that each stand for the same volume of the wall."""
    wall = twin.forecaster.wall
    volume = np.cumsum(wall.weights, dtype=float)
    shares = (np.arange(count) + np.random.default_rng(0).random(count)) / count  # a fixed stride would alias
    return wall.grid.to_mm(wall.voxels[np.searchsorted(volume, shares * volume[-1])])


def _check_count(count: int) -> None:
    if not 1 <= count <= MAX_SITES:
        raise InputError(f"{count} sites cannot be compared. Give 1 to {MAX_SITES:,}.")


def _surfaces(twin: Twin, points_mm: np.ndarray) -> np.ndarray:
    wall, coordinates = twin.forecaster.wall, twin.study.coordinates
    voxel = wall.nearest_voxel(points_mm)
    # A thin wall's one voxel shows both faces, so the point's own offset across the wall counts too.
    outward_mm = np.einsum("px,px->p", points_mm - wall.grid.to_mm(wall.voxels[voxel]), coordinates.across[voxel])
    outward_mm *= ~coordinates.septal[voxel]
    inner_mm = coordinates.to_endocardium_mm[voxel] + outward_mm
    outer_mm = coordinates.to_epicardium_mm[voxel] - outward_mm
    return np.select(
        [np.minimum(inner_mm, outer_mm) > 1.3 * wall.grid.spacing_mm, outer_mm < inner_mm, coordinates.right[voxel]],
        [INTRAMURAL, EPICARDIUM, RIGHT_ENDOCARDIUM],
        LEFT_ENDOCARDIUM,
    )
