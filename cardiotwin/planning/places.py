"""Places in a twin's heart: which can be paced, what to call them, and how to draw values known only there."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from cardiotwin.anatomy.coordinates import Coordinates
from cardiotwin.anatomy.graph import spread_evenly
from cardiotwin.anatomy.segments import segments_at
from cardiotwin.anatomy.wall import Wall
from cardiotwin.errors import InputError
from cardiotwin.files import Mesh
from cardiotwin.files.placement import FRAME_REMEDY, Vicinity
from cardiotwin.files.tables.writer import write_table
from cardiotwin.twin.probe import Probe
from cardiotwin.twin.twin import Twin

SURFACES = EPICARDIUM, LEFT_ENDOCARDIUM, RIGHT_ENDOCARDIUM = "epicardium", "lv-endocardium", "rv-endocardium"
INTRAMURAL = "intramural"
AVOIDED_SCAR_PROBABILITY = 0.2
MAX_SITES = 20_000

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
    name: np.ndarray  # the user's own, or empty

    @classmethod
    def at(cls, twin: Twin, points_mm: np.ndarray, names: Sequence[str] = ()) -> "Places":
        mesh, probe = twin.mesh, twin.forecaster.probe(points_mm)
        modelled = np.flatnonzero(mesh.modelled)
        return cls(
            mesh,
            points_mm,
            modelled[KDTree(mesh.points_mm[modelled], balanced_tree=False).query(points_mm)[1]],
            surfaces_at(twin.forecaster.wall, twin.study.coordinates, points_mm),
            segments_at(twin.forecaster.wall, twin.study.coordinates, points_mm).segment,
            probe.scar_probability,
            probe.silent | (probe.scar_probability > AVOIDED_SCAR_PROBABILITY),
            np.array(names if len(names) else [""] * len(points_mm), object),
        )

    def __len__(self) -> int:
        return len(self.node)

    def __getitem__(self, rows: np.ndarray | slice) -> "Places":
        return replace(self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)[1:]})

    def columns(self) -> Columns:
        """With coordinates in the mesh file's own unit."""
        x, y, z = (np.array([float(f"{v:.8g}") for v in axis]) for axis in self.points_mm.T / self.mesh.mm_per_unit)
        named = {"name": self.name} if self.name.any() else {}
        named |= {"node": self.node, "x": x, "y": y, "z": z, "surface": self.surface}
        segment = np.where(self.segment > 0, self.segment.astype(object), np.nan)
        return named | {"aha_segment": segment, "scar_probability": self.scar_probability.astype(float).round(3)}

    def scar_notes(self) -> list[str]:
        if not (count := self.in_scar.sum()):
            return []
        return [f"{count} site(s) may not capture, being in or beside probable scar, and are ranked last."]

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


class Tabular(ABC):
    """A result with a row per place."""

    @abstractmethod
    def columns(self) -> Columns: ...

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
    for point_mm in points[~vicinity.contains(points)]:
        raise InputError(f"{what}: {twin.mesh.place(point_mm)} is not at the heart. {FRAME_REMEDY}")
    vicinity.check_scale(what, points)
    return points


def pacing_sites(
    twin: Twin, candidates_mm: ArrayLike | None, count: int, surface: str | None, names: Sequence[str] = ()
) -> tuple[Places, float]:
    """The candidates, or else `count` nodes spread over the surface outside scar; and how far a value holds."""
    spacing_mm = twin.forecaster.wall.grid.spacing_mm
    if candidates_mm is not None:
        if surface is not None:
            raise InputError("candidates and a surface both say which sites to try. Give one of them.")
        points_mm = checked_points(twin, "candidates", candidates_mm)
        _check_count(len(points_mm))
        if len(names) not in (0, len(points_mm)):
            raise InputError(f"{len(points_mm)} candidates have {len(names)} names. Give one for each, or none.")
        return Places.at(twin, points_mm, names), 3 * spacing_mm
    _check_count(count)
    if surface not in (None, *SURFACES):
        raise InputError(f"there is no surface '{surface}'. Choose from {', '.join(SURFACES)}.")
    nodes = Places.at(twin, _surface_points_mm(twin, max(0.6, np.sqrt(count) / 45)))
    if surface and surface not in nodes.surface:
        others = ", ".join(name for name in SURFACES if name in nodes.surface)
        raise InputError(f"the mesh shows no {surface}. Choose from {others}.")
    nodes = nodes[np.isin(nodes.surface, [surface] if surface else SURFACES)]  # no lead reaches the cut at the base
    if nodes.in_scar.all():
        raise InputError(f"the whole {surface or 'surface'} is probably scar. Check the recordings' scar tags.")
    nodes = nodes[~nodes.in_scar]
    sites = nodes[spread_evenly(nodes.points_mm, count)]
    return sites, max(float(KDTree(sites.points_mm).query(nodes.points_mm)[0].max()), 3 * spacing_mm)


def _surface_points_mm(twin: Twin, fineness: float) -> np.ndarray:
    """Nodes on the wall's surface, one to each cell of a grid `fineness` times as fine as the wall's own."""
    wall, mesh = twin.forecaster.wall, twin.mesh
    points_mm = mesh.points_mm[np.flatnonzero(np.bincount(mesh.triangles.ravel()))]
    voxels = wall.grid.to_voxels(points_mm) * fineness
    cell = np.rint(voxels).astype(np.int64)
    order = np.argsort(np.linalg.norm(voxels - cell, axis=1), kind="stable")
    points_mm = points_mm[order[np.unique((cell @ [1 << 40, 1 << 20, 1])[order], return_index=True)[1]]]
    gaps = np.linalg.norm(wall.voxels[wall.nearest_voxel(points_mm)] - wall.grid.to_voxels(points_mm), axis=1)
    return points_mm[gaps < 2]


def muscle_points_mm(twin: Twin, count: int) -> np.ndarray:
    """Points that each stand for the same volume of the wall."""
    wall = twin.forecaster.wall
    volume = np.cumsum(wall.weights, dtype=float)
    shares = (np.arange(count) + np.random.default_rng(0).random(count)) / count  # a fixed stride would alias
    return wall.grid.to_mm(wall.voxels[np.searchsorted(volume, shares * volume[-1])])


def is_living(probe: Probe) -> np.ndarray:
    return ~probe.silent & (probe.scar_probability < 0.5)


def living_muscle_mm(twin: Twin, count: int) -> np.ndarray:
    """Those of `count` such points that are outside scar."""
    points_mm = muscle_points_mm(twin, count)
    living = is_living(twin.forecaster.probe(points_mm))
    if living.mean() < 0.05:
        raise InputError("nearly all of the twin's muscle is scar. Check the recordings' scar tags.")
    return points_mm[living]


def _check_count(count: int) -> None:
    if not 1 <= count <= MAX_SITES:
        raise InputError(f"{count} sites cannot be compared. Give 1 to {MAX_SITES:,}.")


def surfaces_at(wall: Wall, coordinates: Coordinates, points_mm: np.ndarray) -> np.ndarray:
    """Per point, one of SURFACES, or INTRAMURAL."""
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
