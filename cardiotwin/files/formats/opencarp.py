"""openCARP's meshes: .pts, .elem and .lon, with node lists in .vtx."""

from contextlib import suppress
from itertools import permutations
from pathlib import Path

import numpy as np
import pyvista as pv

from cardiotwin.errors import InputError
from cardiotwin.files.folders import beside, folded, visible_entries
from cardiotwin.files.formats.grids import RawMesh
from cardiotwin.files.guard import MAX_CELLS, MAX_NODES, check_file, check_limit, head, parsing
from cardiotwin.files.meshes.annotations import label_meant_by
from cardiotwin.files.meshes.cells import used_nodes
from cardiotwin.files.meshes.mesh import Mesh, check_geometry
from cardiotwin.files.units import size_of

_ELEMENTS = {
    b"Ln": (pv.CellType.LINE, 2),
    b"Tr": (pv.CellType.TRIANGLE, 3),
    b"Qd": (pv.CellType.QUAD, 4),
    b"Tt": (pv.CellType.TETRA, 4),
    b"Py": (pv.CellType.PYRAMID, 5),
    b"Pr": (pv.CellType.WEDGE, 6),
    b"Hx": (pv.CellType.HEXAHEDRON, 8),
}
_FIRST_CODE = -99  # type codes become numbers from here on, so that one call parses the whole file
_SURELY_UM = 2000.0  # across: no heart is that large in another unit
_SITE_SHARE = 0.25  # of the heart's size; a longer list of nodes is a surface or several sites


def is_point_list(path: Path) -> bool:
    """map3d's .pts has no count line."""
    return len(head(path).lstrip().partition(b"\n")[0].split()) == 1


def mesh_files(path: Path) -> list[Path]:
    optional = [beside(path, ".lon"), *label_lists(path)]
    return [beside(path, ".pts"), beside(path, ".elem"), *filter(Path.exists, optional)]


def read_mesh(path: Path) -> RawMesh:
    point_file, element_file, fibre_file = (beside(path, suffix) for suffix in (".pts", ".elem", ".lon"))
    count, points = _first_count(point_file, MAX_NODES, "nodes"), _rows_after_count(point_file)
    _check_count(point_file, count, len(points), "nodes", whole=points.shape[1] == 3)
    types, sizes, rows, tags = _read_elements(element_file)
    arrays = {"region": tags} | ({"fibres": _read_fibres(fibre_file, len(types))} if fibre_file.exists() else {})
    check_geometry(element_file, points, rows)
    for kind, face in (pv.CellType.WEDGE, 3), (pv.CellType.HEXAHEDRON, 4):
        if (chosen := types == kind).any():
            rows[chosen, face : 2 * face] = _facing_corners(points, rows[chosen, : 2 * face])
    muscle, notes = _outside_bath(tags, arrays.get("fibres"))
    if notes:
        types, sizes, rows = types[muscle], sizes[muscle], rows[muscle]
        arrays = {name: values[muscle] for name, values in arrays.items()}
    corners = rows.ravel() if sizes.min() == rows.shape[1] else rows[np.arange(rows.shape[1]) < sizes[:, None]]
    grid = pv.UnstructuredGrid()
    grid.points = points
    cells = pv.CellArray.from_arrays(np.r_[0, sizes.cumsum()], corners, deep=True)
    grid.SetCells(pv.convert_array(types, deep=True), cells)
    grid.cell_data.update(arrays)
    for file, label in label_lists(path).items():
        grid.point_data[label] = used_nodes(read_node_list(file, len(points)), len(points))
    # The format prescribes µm, but real files break that rule, so any other size is judged as for every mesh.
    return RawMesh(grid, 0.001 if size_of(points) > _SURELY_UM else None, notes)


def write_mesh(base: Path, points_mm: np.ndarray, tets: np.ndarray, tags: np.ndarray, fibres: np.ndarray) -> None:
    """Writes .pts in µm, .elem and .lon, with a tag and a fibre per tetrahedron."""
    _write_rows(base.with_suffix(".pts"), f"{len(points_mm)}\n", "%.3f %.3f %.3f", 1000 * points_mm)
    _write_rows(base.with_suffix(".elem"), f"{len(tets)}\n", "Tt %d %d %d %d %d", np.column_stack([tets, tags]))
    _write_rows(base.with_suffix(".lon"), "1\n", "%.5f %.5f %.5f", fibres)


def write_values(path: Path, values: np.ndarray) -> None:
    _write_rows(path, "", "%.6g" if values.dtype.kind == "f" else "%d", values)


def read_node_list(path: Path, node_count: int) -> np.ndarray:
    check_file(path)
    with parsing(path, "an openCARP vertex list"):
        words = [word for line in path.read_bytes().splitlines() for word in line.partition(b"#")[0].split()]
        nodes = np.array(words[1 + words[1].isalpha() :]).astype(np.int64)
        _check_count(path, int(words[0]), len(nodes), "nodes")
    check_nodes(path, nodes, node_count)
    return nodes


def read_site(path: Path, mesh: Mesh) -> np.ndarray:
    """The node in the middle of a stimulus's vertex list."""
    points_mm = mesh.points_mm[read_node_list(path, len(mesh.points_mm))]
    if (size_mm := size_of(points_mm)) > _SITE_SHARE * mesh.size_mm:
        raise InputError(f"{path}: its nodes are {size_mm:.0f} mm apart, so they are not one site. Give x,y,z instead.")
    return points_mm[np.linalg.norm(points_mm - points_mm.mean(axis=0), axis=1).argmin()]


def label_lists(path: Path) -> dict[Path, str]:
    """Vertex lists named after the mesh and a surface, such as heart.lv_endo.vtx."""
    stem = folded(path.stem)
    files = [file for file in visible_entries(path.parent) if file.suffix.lower() == ".vtx"]
    labels = {file: label_meant_by(folded(file.stem).removeprefix(stem)) for file in files}
    return {file: label for file, label in labels.items() if label and folded(file.stem).startswith(stem)}


def _write_rows(path: Path, header: str, row_format: str, rows: np.ndarray) -> None:
    """Formats many rows in one call, which `savetxt` does not."""
    with path.open("w", newline="\n") as file:
        file.write(header)
        for chunk in np.array_split(rows, len(rows) // 100_000 + 1):
            file.write((row_format + "\n") * len(chunk) % tuple(chunk.ravel().tolist()))


def _first_count(path: Path, limit: int, what: str) -> int:
    check_file(path)
    with parsing(path, "an openCARP file"):
        count = int(head(path).partition(b"\n")[0].decode("utf-8-sig").partition("#")[0])
    check_limit(path, count, limit, what)
    return count


def _rows_after_count(path: Path) -> np.ndarray:
    with parsing(path, "an openCARP file"):
        return np.loadtxt(path, skiprows=1, ndmin=2, encoding="latin-1")


def _check_count(path: Path, promised: int, held: int, what: str, whole: bool = True) -> None:
    if promised != held or not whole or not held:
        raise InputError(
            f"{path}: is truncated or damaged: its header promises {promised:,} {what} but it holds {held:,}. "
            "Export or copy it again."
        )


def check_nodes(path: Path, nodes: np.ndarray, node_count: int) -> None:
    if not (sound := (nodes >= 0) & (nodes < node_count) & (nodes % 1 == 0)).all():
        raise InputError(
            f"{path}: node {nodes[~sound][0]:.10g} is out of range for the mesh's {node_count:,} nodes. "
            "Give the mesh that this file belongs to."
        )


def _read_elements(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each element's VTK type, number of nodes, nodes (the last repeated to one width) and tag."""
    count = _first_count(path, MAX_CELLS, "cells")
    with suppress(ValueError, LookupError):  # most files have tagged elements of one type, which read far quicker
        kind, size = _ELEMENTS[code := head(path).split()[1]]
        layout = [("code", "S3"), ("nodes", np.int64, size), ("tag", np.int64)]
        table = np.loadtxt(path, layout, skiprows=1, ndmin=1, encoding="latin-1")
        if len(table) == count and (table["code"] == code).all():
            return np.full(count, kind, np.uint8), np.full(count, size), table["nodes"].copy(), table["tag"].copy()
    text = path.read_bytes().partition(b"\n")[2]
    for number, code in enumerate(_ELEMENTS, _FIRST_CODE):
        if code[1:] in text:  # finding one letter is far quicker than finding two
            text = text.replace(code, b"%d" % number)
    with parsing(path, "an openCARP file"):
        values = np.fromstring(text, np.int64, sep=" ")
    del text
    starts = np.flatnonzero((values >= _FIRST_CODE) & (values < _FIRST_CODE + len(_ELEMENTS)))
    _check_count(path, count, len(starts), "cells", whole=0 in starts[:1])
    types, sizes = np.array(list(_ELEMENTS.values()), np.uint8)[values[starts] - _FIRST_CODE].T.astype(np.int64)
    spare = np.diff(starts, append=len(values)) - 1 - sizes
    wrong = (spare < 0) | (spare > 1)
    wrong[-1] |= count > 1 and spare[:-1].min() > spare[-1]  # cut within its last line
    if wrong.any():
        raise InputError(
            f"{path}: is truncated or damaged: cell {wrong.argmax()} has the wrong number of nodes. Export it again."
        )
    rows = np.column_stack([values[starts + np.minimum(corner, sizes)] for corner in range(1, sizes.max() + 1)])
    return types.astype(np.uint8), sizes, rows, np.where(spare, values[starts + sizes + spare], 0)


def _read_fibres(path: Path, element_count: int) -> np.ndarray:
    vectors, values = _first_count(path, MAX_CELLS, "vectors per element"), _rows_after_count(path)
    if vectors not in (1, 2) or values.size != 3 * vectors * element_count:
        raise InputError(
            f"{path}: holds {values.size // 3:,} vectors after the header {vectors}, but the mesh has "
            f"{element_count:,} elements. Give this mesh's fibres, 1 or 2 vectors per element, or remove the file."
        )
    return values.reshape(element_count, -1)[:, :3]


def _facing_corners(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The far face of prisms or hexahedra, each corner opposite its near one as VTK has it. Writers differ here."""
    near, far = np.hsplit(cells, 2)
    sample = slice(None, None, len(cells) // 1000 + 1)
    orders = [list(order) for order in permutations(range(near.shape[1]))]
    return far[:, min(orders, key=lambda order: np.square(points[far[sample, order]] - points[near[sample]]).sum())]


def _outside_bath(tags: np.ndarray, fibres: np.ndarray | None) -> tuple[np.ndarray, tuple[str, ...]]:
    """A region whose fibres are all zero is bath."""
    muscle = (
        np.isin(tags, tags[fibres.any(axis=1)]) if fibres is not None and fibres.any() else np.ones(len(tags), bool)
    )
    return muscle, () if muscle.all() else (f"Left out {np.sum(~muscle)} cells of bath (regions with no fibres).",)
