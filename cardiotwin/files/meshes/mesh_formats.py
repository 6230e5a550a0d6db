"""Which reader a mesh file needs: by its extension, and by its content where extensions collide."""

from collections.abc import Callable, Sequence
from pathlib import Path

from cardiotwin.errors import InputError
from cardiotwin.files.folders import beside
from cardiotwin.files.formats import carto, map3d, meshers, opencarp, openep, vtk, xdmf
from cardiotwin.files.formats.grids import RawMesh
from cardiotwin.files.formats.matlab import having, read_structs
from cardiotwin.files.guard import MAX_CELLS, MAX_NODES, check_file, check_limit, parsing

COMPLETING = (".ele", ".fac", ".elem")  # second halves of a mesh, which may be named in its place


def read_raw_mesh(path: Path) -> RawMesh:
    check_file(path)
    suffix = path.suffix.lower()
    if suffix not in READERS:
        raise InputError(
            f"{path}: '{path.suffix}' files are not supported as meshes. Convert it to one of {', '.join(READERS)}."
        )
    with parsing(path, f"a {suffix} mesh"):
        raw = READERS[suffix](path)
    check_limit(path, raw.grid.n_points, MAX_NODES, "nodes")
    check_limit(path, raw.grid.n_cells, MAX_CELLS, "cells")
    return raw


def mesh_files(path: Path) -> list[Path]:
    """The files that hold parts of the mesh, the one that it goes by first."""
    match path.suffix.lower():
        case ".xdmf" | ".xmf":
            return [path, *xdmf.data_files(path)]
        case ".node" | ".ele":
            return [beside(path, ".node"), beside(path, ".ele")]
        case ".pts" | ".elem" | ".fac":
            return opencarp.mesh_files(path) if _is_opencarp(path) else [beside(path, ".pts"), beside(path, ".fac")]
    return [path]


def neutral_names(files: Sequence[Path], stem: str) -> dict[Path, str]:
    """Names for the parts of one mesh or recording that keep nothing of their own but the extension, or a label."""
    names: dict[Path, str] = {}
    for number, file in enumerate(files):
        is_heavy_data = number > 0 and files[0].suffix.lower() in (".xdmf", ".xmf")
        suffix = ".h5" if is_heavy_data else file.suffix.lower()
        label = opencarp.label_lists(files[0]).get(file) if suffix == ".vtx" else None
        name = f"{stem}.{label}{suffix}" if label else stem + suffix
        names[file] = f"{stem}-{number}{suffix}" if name in names.values() else name
    return names


def holds_geometry(matlab_file: Path) -> bool:
    structs = read_structs(matlab_file)
    return bool(openep.find_case(structs) or having(structs, map3d.NODE_FIELDS))


def _is_opencarp(path: Path) -> bool:
    check_file(beside(path, ".pts"))
    return path.suffix.lower() == ".elem" or opencarp.is_point_list(beside(path, ".pts"))


def _read_points_and_cells(path: Path) -> RawMesh:
    return opencarp.read_mesh(path) if _is_opencarp(path) else map3d.read_text_mesh(path)


def _read_dot_mesh(path: Path) -> RawMesh:
    return carto.read_mesh(path) if carto.is_mesh(path) else meshers.read_medit(path)


def _read_matlab(path: Path) -> RawMesh:
    structs = read_structs(path)
    return openep.mesh_from(path, case) if (case := openep.find_case(structs)) else map3d.mesh_from(path, structs)


READERS: dict[str, Callable[[Path], RawMesh]] = {
    **dict.fromkeys((".vtu", ".vtp", ".vtk", ".stl", ".ply"), vtk.read_mesh),
    **dict.fromkeys((".xdmf", ".xmf"), xdmf.read_mesh),
    **dict.fromkeys((".node", ".ele"), meshers.read_tetgen),
    **dict.fromkeys((".pts", ".fac", ".elem"), _read_points_and_cells),
    ".obj": meshers.read_obj,
    ".msh": meshers.read_gmsh,
    ".mesh": _read_dot_mesh,
    ".mat": _read_matlab,
}
