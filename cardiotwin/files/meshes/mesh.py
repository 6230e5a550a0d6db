"""The user's mesh, tidied without renumbering its nodes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from cardiotwin.errors import InputError
from cardiotwin.files.meshes import cells as topology
from cardiotwin.files.units import size_of

_STRAY_SHARE = 0.1  # of the largest piece; a right ventricle or an endocardial shell is well above it


@dataclass(frozen=True, eq=False)
class Mesh:
    """Nodes are in the file's own order and count. Cells use the first copy of a duplicated node."""

    points_mm: np.ndarray  # [node, 3]
    tets: np.ndarray  # [tet, 4], none inverted; empty for a surface
    triangles: np.ndarray  # [triangle, 3]: the outward boundary of the tets, or the file's surface as it is wound
    modelled: np.ndarray  # [node] bool: nodes of the cells above, and their duplicates
    mm_per_unit: float = 1.0
    point_data: Mapping[str, np.ndarray] = field(default_factory=dict)
    cell_data: Mapping[str, np.ndarray] = field(default_factory=dict)  # per tet, or per triangle of a surface
    path: Path | None = None
    notes: tuple[str, ...] = ()
    by_catheter: bool = False  # from a mapping system, so an open shell is a chamber and no sock

    @property
    def cells(self) -> np.ndarray:
        return self.tets if len(self.tets) else self.triangles

    @cached_property
    def size_mm(self) -> float:
        return size_of(self.points_mm[self.modelled])

    def place(self, point_mm: ArrayLike) -> str:
        """A point as the user would write it, in the file's unit."""
        values = np.round(np.asarray(point_mm, float), 2) / self.mm_per_unit + 0.0
        return f"({', '.join(f'{value:.6g}' for value in values)})"

    @classmethod
    def from_arrays(
        cls,
        points_mm: ArrayLike,
        cells: ArrayLike,
        *,
        mm_per_unit: float = 1.0,
        point_data: Mapping[str, np.ndarray] | None = None,
        cell_data: Mapping[str, np.ndarray] | None = None,
        path: Path | None = None,
    ) -> "Mesh":
        """From tetrahedra [n, 4] or triangles [n, 3], less duplicate nodes, collapsed cells and stray fragments."""
        points, cells, source = np.asarray(points_mm, float), np.asarray(cells, np.int64), path or "mesh"
        if points.shape[1:] != (3,) or cells.shape[1:] not in ((3,), (4,)):
            raise InputError(
                f"{source}: points of shape {points.shape} and cells of shape {cells.shape} are no mesh. "
                "Give points [node, 3] with tetrahedra [n, 4] or triangles [n, 3]."
            )
        check_geometry(source, points, cells)
        first = topology.first_copies(points, topology.used_nodes(cells, len(points)))
        cells = first[cells]
        proper = topology.proper_cells(cells)
        measures = topology.signed_measures(points, cells) * proper
        if not measures.any():
            raise InputError(f"{source}: every cell of the mesh is flat or collapsed. Export it again.")
        stray = _in_fragment(cells, np.abs(measures))
        kept = proper & ~stray
        cells, inverted = cells[kept], measures[kept] < 0
        cells[inverted, -2:] = cells[inverted, :-3:-1]
        is_volume = cells.shape[1] == 4
        return cls(
            points_mm=points,
            tets=cells if is_volume else np.empty((0, 4), np.int64),
            triangles=topology.boundary_triangles(cells) if is_volume else cells,
            modelled=topology.used_nodes(cells, len(points))[first],
            mm_per_unit=mm_per_unit,
            point_data=dict(point_data or {}),
            cell_data={name: values[kept] for name, values in (cell_data or {}).items()},
            path=path,
            notes=(f"Left out stray fragments of the mesh ({stray.sum()} cells).",) if stray.any() else (),
        )


def check_geometry(source: object, points: np.ndarray, indices: np.ndarray) -> None:
    if not indices.size:
        raise InputError(f"{source}: holds no cells; it is truncated, or points alone. Export the whole mesh again.")
    if not (sound := (np.abs(points) < 1e30).all(axis=1)).all():
        raise InputError(f"{source}: node {np.argmin(sound)} has a NaN or infinite coordinate. Repair the mesh.")
    for index in (indices.min(), indices.max()):
        if not 0 <= index < len(points):
            raise InputError(
                f"{source}: a cell uses node {index} (counted from 0), out of range for its {len(points)} nodes. "
                "Check whether the indices start at 0 or 1, and export it again."
            )


def _in_fragment(cells: np.ndarray, measures: np.ndarray) -> np.ndarray:
    pieces = topology.piece_labels(cells)
    totals = np.bincount(pieces, measures)
    return (totals < _STRAY_SHARE * totals.max())[pieces]
