"""The formats that VTK reads: its own, STL and PLY."""

import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyvista as pv

from cardiotwin.errors import InputError
from cardiotwin.files.formats import vtk_child
from cardiotwin.files.formats.grids import RawMesh, numeric_arrays
from cardiotwin.files.guard import MAX_CELLS, MAX_NODES, check_limit, head
from cardiotwin.files.recordings.measurements import Context, Measurements
from cardiotwin.files.recordings.point_arrays import from_point_arrays, named_arrays, own_points

_PLY_BYTES = {
    **dict.fromkeys(("short", "ushort", "int16", "uint16"), 2),
    **dict.fromkeys(("int", "uint", "int32", "uint32", "float", "float32"), 4),
    **dict.fromkeys(("double", "float64"), 8),
}
_DECLARED_COUNTS = (
    (rb'(?:NumberOfPoints="|\nPOINTS |\nelement vertex )(\d+)', MAX_NODES, "nodes"),
    (rb'(?:NumberOf(?:Cells|Polys)="|\nelement face )(\d+)', MAX_CELLS, "cells"),
)


def read_mesh(path: Path) -> RawMesh:
    for pattern, limit, what in _DECLARED_COUNTS:
        check_limit(path, sum(map(int, re.findall(pattern, head(path)))), limit, what)
    suffix = path.suffix.lower()
    if suffix == ".ply":
        _check_ply_length(path)
    grid = _read_here(path) if suffix in (".vtu", ".vtp", ".stl") else read_in_child(path)
    stated = numeric_arrays(grid.field_data).get("mm_per_unit", np.empty(0))
    return RawMesh(grid, float(stated.item()) if stated.size == 1 and 0 < stated.item() < np.inf else None)


def read_recording(path: Path, context: Context) -> Measurements:
    raw = read_mesh(path)
    places = own_points(path, np.array(raw.grid.points, float), context.mesh, raw.mm_per_unit)
    return from_point_arrays(path, context, *places, named_arrays(path, numeric_arrays(raw.grid.point_data)))


def read_in_child(path: Path) -> pv.UnstructuredGrid:
    with TemporaryDirectory() as folder:
        converted = Path(folder) / "mesh.vtu"
        child = subprocess.run([sys.executable, "-P", vtk_child.__file__, path, converted], capture_output=True)
        if child.returncode == vtk_child.SEVERAL_MESHES:
            raise InputError(f"{path}: holds several different meshes. Export the ventricles alone, as one.")
        if child.returncode == vtk_child.NOT_WRITTEN:
            raise InputError(f"{path}: reading it needs room in {Path(folder).parent}. Free some, or set TMPDIR.")
        if child.returncode or re.search(rb"XDMF Error|bad type", child.stderr):
            raise ValueError("VTK cannot read all of it")
        return _read_here(converted)


def _read_here(path: Path) -> pv.UnstructuredGrid:
    # VTK reports damage only to its log, and returns whatever it had read by then.
    with pv.vtk_verbosity("off"), pv.VtkErrorCatcher(send_to_logging=False) as log:
        reader = pv.get_reader(path, force_ext=path.suffix.lower()).reader
        reader.Update()
    if log.events:
        raise ValueError("VTK cannot read all of it")
    data = pv.wrap(reader.GetOutputDataObject(0))
    return data if isinstance(data, pv.UnstructuredGrid) else data.cast_to_unstructured_grid()


def _check_ply_length(path: Path) -> None:
    """Past the end of a binary file VTK repeats the last face."""
    header, end, _ = head(path).partition(b"end_header\n")
    needed, count = len(header + end), 0
    for words in map(str.split, header.decode("latin-1").splitlines() if b"format binary" in header and end else ()):
        match words:
            case ["element", _, number]:
                count = int(number)
            case ["property", "list", length, index, "vertex_indices" | "vertex_index"]:
                needed += count * (_PLY_BYTES.get(length, 1) + 3 * _PLY_BYTES.get(index, 1))
            case ["property", kind, *_]:
                needed += count * _PLY_BYTES.get(kind, 1)
    if path.stat().st_size < needed:
        raise ValueError("its header promises more than it holds")
