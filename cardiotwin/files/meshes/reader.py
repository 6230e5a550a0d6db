"""The one entry point for meshes: from a file's grid to tetrahedra or triangles in mm."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files.guard import listing
from cardiotwin.files.meshes.cells import first_copies, used_nodes
from cardiotwin.files.meshes.mesh import Mesh, check_geometry
from cardiotwin.files.meshes.regions import cells_in_regions, check_only_ventricles
from cardiotwin.files.meshes.vtu import stored_mesh
from cardiotwin.files.units import MM_PER_UNIT, UNIT_REMEDY, infer_unit, unit_name

if TYPE_CHECKING:
    import pyvista as pv

# VTK's cell type numbers, linear and quadratic, with their numbers of nodes; 0 for three or more.
_TRIANGLE, _TET = 5, 10
_VOLUME_TYPES = {_TET: 4, 11: 8, 12: 8, 13: 6, 14: 5, 24: 10, 25: 20, 26: 15, 27: 13, 29: 27}
_SURFACE_TYPES = {_TRIANGLE: 3, 6: 0, 7: 0, 8: 4, 9: 4, 22: 6, 23: 8, 28: 9}
_POINT_AND_LINE_TYPES = (1, 2, 3, 4, 21)


def read_mesh(path: str | Path, unit: str | None = None, regions: Sequence[int] | None = None) -> Mesh:
    """Reads a mesh. `unit` is inferred from a heart's size if not given; `regions` keeps only those cell tags."""
    from cardiotwin.files.formats.grids import numeric_arrays
    from cardiotwin.files.meshes.mesh_formats import read_raw_mesh

    path = Path(path)
    if unit is not None and unit_name(unit) not in MM_PER_UNIT:
        raise InputError(f"{path}: '{unit}' is not a known length unit. {UNIT_REMEDY}")
    raw = read_raw_mesh(path)
    grid = raw.grid
    points, point_data = np.array(grid.points, float), numeric_arrays(grid.point_data)
    mesh = stored_mesh(grid, points, point_data, path) if regions is None and not grid.cell_data else None
    if mesh is None:
        cells, cell_data = _simplices(path, grid, points, numeric_arrays(grid.cell_data), regions)
        mesh = Mesh.from_arrays(points, cells, point_data=point_data, cell_data=cell_data, path=path)
    notes = raw.notes + mesh.notes
    if unit is None and raw.mm_per_unit:
        mm_per_unit = raw.mm_per_unit
    else:
        if unit is None:
            unit = infer_unit(path, mesh.size_mm)
            notes += (f"Took the mesh to be in {unit}: it is then {mesh.size_mm * MM_PER_UNIT[unit]:.0f} mm across.",)
        mm_per_unit = MM_PER_UNIT[unit_name(unit)]
    mesh = replace(mesh, points_mm=points * mm_per_unit, mm_per_unit=mm_per_unit, by_catheter=raw.by_catheter)
    return replace(mesh, notes=notes + (check_only_ventricles(mesh) if regions is None else ()))


def _simplices(
    path: Path,
    grid: pv.UnstructuredGrid,
    points: np.ndarray,
    cell_data: dict[str, np.ndarray],
    regions: Sequence[int] | None,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The chosen cells of the highest dimension as tetrahedra or triangles, and the cell arrays to match."""
    check_geometry(path, points, grid.cell_connectivity)
    types = np.flatnonzero(np.bincount(grid.celltypes))
    is_volume = any(kind in _VOLUME_TYPES for kind in types)
    wanted, simplex = (_VOLUME_TYPES, _TET) if is_volume else (_SURFACE_TYPES, _TRIANGLE)
    origin = np.flatnonzero(np.isin(grid.celltypes, list(wanted)))
    if not len(origin) or not np.isin(types, [*_VOLUME_TYPES, *_SURFACE_TYPES, *_POINT_AND_LINE_TYPES]).all():
        raise InputError(
            f"{path}: its cells (VTK types {listing(types)}) do not make a supported surface or volume. "
            "Export it as tetrahedra, hexahedra or triangles."
        )
    _check_cell_sizes(path, grid)
    if regions is not None:
        origin = origin[cells_in_regions(path, {name: values[origin] for name, values in cell_data.items()}, regions)]
    if (grid.celltypes[origin] == simplex).all():
        cells = _corners(grid, origin, wanted[simplex])
    else:
        pieces = _split(grid, points)
        parents = np.asarray(pieces.cell_data["origin"])
        kept = np.flatnonzero((pieces.celltypes == simplex) & used_nodes(origin, grid.n_cells)[parents])
        cells, origin = _corners(pieces, kept, wanted[simplex]), parents[kept]
    return cells, {name: values[origin] for name, values in cell_data.items()}


def _check_cell_sizes(path: Path, grid: pv.UnstructuredGrid) -> None:
    sizes, expected = np.diff(grid.cell_offsets), np.ones(256, np.int8)
    expected[[*_VOLUME_TYPES, *_SURFACE_TYPES]] = [*_VOLUME_TYPES.values(), *_SURFACE_TYPES.values()]
    expected = expected[grid.celltypes]
    sound = np.where(expected > 1, sizes == expected, sizes >= np.where(expected, 1, 3))
    if not sound.all() or sizes.sum() != len(grid.cell_connectivity):
        raise InputError(f"{path}: is truncated or damaged: a cell has the wrong number of nodes. Export it again.")


def _corners(grid: pv.UnstructuredGrid, chosen: np.ndarray, count: int) -> np.ndarray:
    return np.lib.stride_tricks.sliding_window_view(grid.cell_connectivity, count)[grid.cell_offsets[chosen]]


def _split(grid: pv.UnstructuredGrid, points: np.ndarray) -> pv.UnstructuredGrid:
    """VTK cuts a shared face alike from both sides only if both use the same nodes, so duplicates are merged first."""
    import pyvista as pv

    corners: np.ndarray = grid.cell_connectivity
    merged = first_copies(points, used_nodes(corners, len(points)))[corners]
    offsets: np.ndarray = grid.cell_offsets
    bare = pv.UnstructuredGrid(np.insert(merged, offsets[:-1], np.diff(offsets)), grid.celltypes, points)
    bare.cell_data["origin"] = np.arange(grid.n_cells)
    with pv.vtk_verbosity("off"):
        return bare.triangulate()
