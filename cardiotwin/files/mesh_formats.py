"""One reader per mesh format. Each gives a VTK grid with the file's own nodes, in the file's own unit."""

import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

import numpy as np
import pyvista as pv

from cardiotwin.errors import InputError
from cardiotwin.files import vtk_child
from cardiotwin.files.folders import find_entry
from cardiotwin.files.guard import MAX_CELLS, MAX_FILE_BYTES, MAX_NODES, check_file, check_limit, parsing, read_text
from cardiotwin.files.matlab import NODE_FIELDS, field_of, find_structs
from cardiotwin.files.mesh import check_geometry

_CELL_TYPES = {3: pv.CellType.TRIANGLE, 4: pv.CellType.TETRA, 10: pv.CellType.QUADRATIC_TETRA}
_TET_EDGES = [[0, 1], [1, 2], [0, 2], [0, 3], [1, 3], [2, 3]]  # in the order of VTK's mid-edge nodes
_PLY_BYTES = {
    **dict.fromkeys(("short", "ushort", "int16", "uint16"), 2),
    **dict.fromkeys(("int", "uint", "int32", "uint32", "float", "float32"), 4),
    **dict.fromkeys(("double", "float64"), 8),
}
_DECLARED_COUNTS = (
    (rb'(?:NumberOfPoints="|\nPOINTS |\nelement vertex )(\d+)', MAX_NODES, "nodes"),
    (rb'(?:NumberOf(?:Cells|Polys)="|\nelement face )(\d+)', MAX_CELLS, "cells"),
)


def read_grid(path: Path) -> pv.UnstructuredGrid:
    check_file(path)
    suffix = path.suffix.lower()
    with parsing(path, f"a {suffix} mesh"):
        if suffix not in READERS:
            raise InputError(
                f"{path}: {_unsupported_kind(path)} are not supported as meshes. "
                f"Convert it to one of {', '.join(READERS)}."
            )
        for pattern, limit, what in _DECLARED_COUNTS:
            check_limit(path, sum(map(int, re.findall(pattern, _head(path)))), limit, what)
        grid = READERS[suffix](path)
    check_limit(path, grid.n_points, MAX_NODES, "nodes")
    check_limit(path, grid.n_cells, MAX_CELLS, "cells")
    return grid


def mesh_files(path: Path) -> list[Path]:
    """The file itself, and the others that hold parts of the same mesh."""
    suffix = path.suffix.lower()
    if suffix in (".xdmf", ".xmf"):
        return [path, *sorted({file for file, _ in _heavy_data(path)})]
    for pair in ((".node", ".ele"), (".pts", ".fac")):
        if suffix in pair:
            return [find_entry(path.parent, path.stem + part) or path.with_suffix(part) for part in pair]
    return [path]


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(65536)


def _unsupported_kind(path: Path) -> str:
    if b"#TriangulatedMeshVersion" in _head(path):
        return "CARTO exports"
    return UNSUPPORTED.get(path.suffix.lower(), f"'{path.suffix}' files")


def _simplex_grid(path: Path, points: np.ndarray, cells: np.ndarray) -> pv.UnstructuredGrid:
    if points.shape[1:] != (3,) or (cells != np.rint(cells)).any():
        raise ValueError("expected three coordinates per node and whole node numbers")
    cells = cells.astype(np.int64)
    check_geometry(path, points, cells)
    if cells.shape[1] == 10:  # writers disagree on the order of the mid-edge nodes
        midpoints = points[cells[0, _TET_EDGES]].mean(axis=1)
        order = np.linalg.norm(midpoints[:, None] - points[cells[0, 4:]], axis=2).argmin(axis=1)
        cells[:, 4:] = cells[:, 4 + order]
    return pv.UnstructuredGrid({_CELL_TYPES[cells.shape[1]]: cells}, np.ascontiguousarray(points))


def _read_with_vtk(path: Path) -> pv.UnstructuredGrid:
    # VTK reports damage only to its log, and returns whatever it had read by then.
    with pv.vtk_verbosity("off"), pv.VtkErrorCatcher(send_to_logging=False) as log:
        reader = pv.get_reader(path, force_ext=path.suffix.lower()).reader
        reader.Update()
    if log.events:
        raise ValueError("VTK cannot read all of it")
    data = pv.wrap(reader.GetOutputDataObject(0))
    return data if isinstance(data, pv.UnstructuredGrid) else data.cast_to_unstructured_grid()


def _read_in_child(path: Path) -> pv.UnstructuredGrid:
    with TemporaryDirectory() as folder:
        converted = Path(folder) / "mesh.vtu"
        child = subprocess.run([sys.executable, "-P", vtk_child.__file__, path, converted], capture_output=True)
        if child.returncode == vtk_child.SEVERAL_MESHES:
            raise InputError(f"{path}: holds several different meshes. Export the ventricles alone, as one.")
        if child.returncode == vtk_child.NOT_WRITTEN:
            raise InputError(f"{path}: reading it needs room in {Path(folder).parent}. Free some, or set TMPDIR.")
        if child.returncode or re.search(rb"XDMF Error|bad type", child.stderr):
            raise ValueError("VTK cannot read all of it")
        return _read_with_vtk(converted)


def _read_ply(path: Path) -> pv.UnstructuredGrid:
    """Past the end of a binary file VTK repeats the last face, so its length is checked first."""
    header, end, _ = _head(path).partition(b"end_header\n")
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
    return _read_in_child(path)


def _heavy_data(path: Path) -> set[tuple[Path, str]]:
    items = [item for item in ElementTree.parse(path).iter("DataItem") if item.get("Format") == "HDF"]
    return {(path.parent / file, name) for file, name in ((item.text or "").strip().rsplit(":", 1) for item in items)}


def _read_xdmf(path: Path) -> pv.UnstructuredGrid:
    import h5py

    for file, name in _heavy_data(path):
        if not file.is_file():
            raise InputError(f"{path}: its data file {file.name} is missing. Copy that file beside it.")
        with parsing(file, "the HDF5 file of this mesh"), h5py.File(file) as store:
            check_limit(file, store[name].nbytes, MAX_FILE_BYTES, "bytes")
    return _read_in_child(path)


def _read_gmsh(path: Path) -> pv.UnstructuredGrid:
    import meshio

    mesh = meshio.gmsh.read(path)
    mesh.cell_sets = {}
    mesh.field_data = {}
    return pv.from_meshio(mesh)


def _read_obj(path: Path) -> pv.UnstructuredGrid:
    """VTK renumbers the nodes of files with normals or texture, and meshio refuses them."""
    text, points, faces = read_text(path, MAX_FILE_BYTES), [], []
    for line in text.splitlines():
        match line.partition("#")[0].split():
            case ["v", *values]:
                points.append(values[:3])
            case ["f", *corners]:
                nodes = [int(corner.partition("/")[0]) for corner in corners]
                if len(nodes) < 3:
                    raise ValueError("a face has fewer than three corners")
                faces += [len(nodes), *(node - 1 if node >= 0 else node + len(points) for node in nodes)]
    if not faces:
        raise ValueError("it has no faces")
    grid = pv.PolyData(np.array(points, float).reshape(len(points), 3), faces).cast_to_unstructured_grid()
    # The format has no counts; these two signs together are all that tells a cut file.
    if not text.endswith("\n") and len(np.unique(grid.cell_connectivity)) < len(points):
        raise ValueError("it stops within a line, before all its nodes are used")
    return grid


def _tetgen_table(path: Path, limit: int, what: str) -> tuple[list[int], np.ndarray]:
    check_file(path)
    with parsing(path, "a TetGen file"), path.open(encoding="utf-8-sig", errors="replace") as file:
        header = next(words for line in file if (words := line.partition("#")[0].split()))
        check_limit(path, int(header[0]), limit, what)
        rows = np.loadtxt(file, ndmin=2)
        if len(rows) != int(header[0]):
            raise ValueError(f"its header promises {header[0]} {what} but it holds {len(rows)}")
        return [int(word) for word in header], rows


def _read_tetgen(path: Path) -> pv.UnstructuredGrid:
    node_file, element_file = mesh_files(path)
    _, nodes = _tetgen_table(node_file, MAX_NODES, "nodes")
    (_, corners, *attributes), elements = _tetgen_table(element_file, MAX_CELLS, "cells")
    if (np.diff(nodes[:, 0]) != 1).any():
        raise ValueError("its nodes are not numbered consecutively")
    grid = _simplex_grid(element_file, nodes[:, 1:4], elements[:, 1 : 1 + corners] - nodes[0, 0])
    if any(attributes):
        grid.cell_data["region"] = elements[:, corners + attributes[0]]
    return grid


def _read_map3d_text(path: Path) -> pv.UnstructuredGrid:
    if find_entry(path.parent, path.stem + ".elem"):
        raise InputError(f"{path}: openCARP meshes are not supported. Convert it to .vtk or .vtu.")
    points, faces = (np.loadtxt(read_text(file).splitlines(), ndmin=2)[:, :3] for file in mesh_files(path))
    return _simplex_grid(path, points, faces - 1)


def _read_matlab(path: Path) -> pv.UnstructuredGrid:
    structs = find_structs(path, NODE_FIELDS)
    if len(structs) != 1:
        raise InputError(
            f"{path}: holds {len(structs)} geometries (structs with `pts` or `node`). Save the heart's alone."
        )
    points, tets, faces, channels = (
        field_of(structs[0], names) for names in (NODE_FIELDS, ("tet", "tetra", "cell"), ("fac", "face"), ("channels",))
    )
    cells, corners = (faces, 3) if tets is None else (tets, 4)
    if points is None or cells is None or corners not in cells.shape:
        raise InputError(f"{path}: the geometry has no triangles (`fac`) or tetrahedra (`tet`). Save it with them.")
    points, cells = (rows if rows.shape[-1] == width else rows.T for rows, width in ((points, 3), (cells, corners)))
    grid = _simplex_grid(path, points, cells - 1)
    if channels is not None:
        grid.point_data["channels"] = channels
    return grid


READERS: dict[str, Callable[[Path], pv.UnstructuredGrid]] = {
    **dict.fromkeys((".vtu", ".vtp", ".stl"), _read_with_vtk),
    ".vtk": _read_in_child,
    ".ply": _read_ply,
    **dict.fromkeys((".xdmf", ".xmf"), _read_xdmf),
    **dict.fromkeys((".node", ".ele"), _read_tetgen),
    **dict.fromkeys((".pts", ".fac"), _read_map3d_text),
    ".obj": _read_obj,
    ".msh": _read_gmsh,
    ".mat": _read_matlab,
}
UNSUPPORTED = {".mesh": "Medit files", ".elem": "openCARP files"}
