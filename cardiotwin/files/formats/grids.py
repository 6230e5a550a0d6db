"""What every mesh reader gives."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyvista as pv

from cardiotwin.files.meshes.mesh import check_geometry

_CELL_TYPES = {3: pv.CellType.TRIANGLE, 4: pv.CellType.TETRA, 10: pv.CellType.QUADRATIC_TETRA}
_TET_EDGES = [[0, 1], [1, 2], [0, 2], [0, 3], [1, 3], [2, 3]]  # in the order of VTK's mid-edge nodes


@dataclass(frozen=True, eq=False)
class RawMesh:
    """A VTK grid with the file's own nodes, in the file's own unit."""

    grid: pv.UnstructuredGrid
    mm_per_unit: float | None = None  # if the file or its format fixes it
    notes: tuple[str, ...] = ()
    by_catheter: bool = False


def simplex_grid(path: Path, points: np.ndarray, cells: np.ndarray) -> pv.UnstructuredGrid:
    if points.shape[1:] != (3,) or (cells != np.rint(cells)).any():
        raise ValueError("expected three coordinates per node and whole node numbers")
    cells = cells.astype(np.int64)
    check_geometry(path, points, cells)
    if cells.shape[1] == 10:  # writers disagree on the order of the mid-edge nodes
        midpoints = points[cells[0, _TET_EDGES]].mean(axis=1)
        order = np.linalg.norm(midpoints[:, None] - points[cells[0, 4:]], axis=2).argmin(axis=1)
        cells[:, 4:] = cells[:, 4 + order]
    return pv.UnstructuredGrid({_CELL_TYPES[cells.shape[1]]: cells}, np.ascontiguousarray(points))


def numeric_arrays(arrays: pv.DataSetAttributes) -> dict[str, np.ndarray]:
    return {name: np.array(values) for name, values in arrays.items() if values.dtype.kind in "biuf"}


def as_rows(values: np.ndarray, width: int) -> np.ndarray:
    """MATLAB files hold both [n, width] and [width, n]."""
    values = np.atleast_2d(values)
    return values if values.shape[-1] == width else values.T
