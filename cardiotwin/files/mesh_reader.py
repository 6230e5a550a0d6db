"""The one entry point for meshes: from a file's grid to tetrahedra or triangles in mm."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files.cells import first_copies, used_nodes
from cardiotwin.files.guard import listing
from cardiotwin.files.mesh import Mesh, check_geometry
from cardiotwin.files.regions import cells_in_regions, check_only_ventricles
from cardiotwin.files.units import MM_PER_UNIT, UNIT_REMEDY, infer_unit, unit_name
from cardiotwin.files.vtu import stored_mesh

if TYPE_CHECKING:
    import pyvista as pv

# VTK's cell type numbers, linear and quadratic.
_TRIANGLE, _TET = 5, 10
_VOLUME_TYPES = (_TET, 11, 12, 13, 14, 24, 25, 26, 27, 29)
_SURFACE_TYPES = (_TRIANGLE, 6, 7, 8, 9, 22, 23, 28)
_POINT_AND_LINE_TYPES = (1, 2, 3, 4, 21)


def read_mesh(path: str | Path, unit: str | None = None, regions: Sequence[int] | None = None) -> Mesh:
    """Reads a mesh. `unit` is inferred from a heart's size if not given; `regions` keeps only those cell tags."""
    from cardiotwin.files.mesh_formats import read_grid

    path = Path(path)
    if unit is not None and unit_name(unit) not in MM_PER_UNIT:
        raise InputError(f"{path}: '{unit}' is not a known length unit. {UNIT_REMEDY}")
    grid = read_grid(path)
    points, point_data = np.array(grid.points, float), _numeric(grid.point_data)
    mesh = stored_mesh(grid, points, point_data, path) if regions is None and not grid.cell_data else None
    if mesh is None:
        cells, cell_data = _simplices(path, grid, points, regions)
        mesh = Mesh.from_arrays(points, cells, point_data=point_data, cell_data=cell_data, path=path)
    notes = mesh.notes + (check_only_ventricles(mesh) if regions is None else ())
    stated = _numeric(grid.field_data).get("mm_per_unit", np.empty(0))
    if unit is None and stated.size == 1 and 0 < stated.item() < np.inf:
        mm_per_unit = float(stated.item())
    else:
        if unit is None:
            unit = infer_unit(path, mesh.size_mm)
            notes += (f"Took the mesh to be in {unit}: it is then {mesh.size_mm * MM_PER_UNIT[unit]:.0f} mm across.",)
        mm_per_unit = MM_PER_UNIT[unit_name(unit)]
    return replace(mesh, points_mm=points * mm_per_unit, mm_per_unit=mm_per_unit, notes=notes)


def _numeric(arrays: pv.DataSetAttributes) -> dict[str, np.ndarray]:
    return {name: np.array(values) for name, values in arrays.items() if values.dtype.kind in "biuf"}


def _simplices(
    path: Path, grid: pv.UnstructuredGrid, points: np.ndarray, regions: Sequence[int] | None
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The chosen cells of the highest dimension as tetrahedra or triangles, and the cell arrays to match."""
    check_geometry(path, points, grid.cell_connectivity)
    types = np.flatnonzero(np.bincount(grid.celltypes))
    is_volume = np.isin(types, _VOLUME_TYPES).any()
    wanted, simplex, corners = (_VOLUME_TYPES, _TET, 4) if is_volume else (_SURFACE_TYPES, _TRIANGLE, 3)
    origin = np.flatnonzero(np.isin(grid.celltypes, wanted))
    if not len(origin) or not np.isin(types, _VOLUME_TYPES + _SURFACE_TYPES + _POINT_AND_LINE_TYPES).all():
        raise InputError(
            f"{path}: its cells (VTK types {listing(types)}) do not make a supported surface or volume. "
            "Export it as tetrahedra, hexahedra or triangles."
        )
    cell_data = _numeric(grid.cell_data)
    if regions is not None:
        origin = origin[cells_in_regions(path, {name: values[origin] for name, values in cell_data.items()}, regions)]
    if list(types) == [simplex] and grid.cell_connectivity.size == corners * grid.n_cells:
        cells = grid.cell_connectivity.reshape(-1, corners)[origin]
    else:
        cells, origin = _split(grid, points, origin, simplex)
    return cells, {name: values[origin] for name, values in cell_data.items()}


def _split(
    grid: pv.UnstructuredGrid, points: np.ndarray, chosen: np.ndarray, simplex: int
) -> tuple[np.ndarray, np.ndarray]:
    """VTK cuts a shared face alike from both sides only if both use the same nodes, so duplicates are merged first."""
    import pyvista as pv

    corners = grid.cell_connectivity
    merged = pv.CellArray.from_arrays(grid.offset, first_copies(points, used_nodes(corners, len(points)))[corners])
    bare = pv.UnstructuredGrid(merged, grid.celltypes, points)
    bare.cell_data["origin"] = np.arange(grid.n_cells)
    with pv.vtk_verbosity("off"):
        pieces = bare.triangulate()
    origin = np.asarray(pieces.cell_data["origin"])
    kept = (pieces.celltypes == simplex) & used_nodes(chosen, grid.n_cells)[origin]
    starts = pieces.offset[:-1][kept]
    return pieces.cell_connectivity[starts[:, None] + np.arange(4 if simplex == _TET else 3)], origin[kept]
