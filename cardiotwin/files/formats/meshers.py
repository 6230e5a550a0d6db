"""What mesh generators and modellers write: TetGen, Gmsh, Medit and OBJ."""

import re
from pathlib import Path

import numpy as np
import pyvista as pv

from cardiotwin.files.folders import beside
from cardiotwin.files.formats.grids import RawMesh, simplex_grid
from cardiotwin.files.guard import (
    MAX_CELLS,
    MAX_FILE_BYTES,
    MAX_NODES,
    check_file,
    check_limit,
    head,
    parsing,
    read_text,
)
from cardiotwin.files.meshes.annotations import label_meant_by
from cardiotwin.files.meshes.cells import used_nodes


def read_tetgen(path: Path) -> RawMesh:
    element_file = beside(path, ".ele")
    _, nodes = _tetgen_table(beside(path, ".node"), MAX_NODES, "nodes")
    (_, corners, *attributes), elements = _tetgen_table(element_file, MAX_CELLS, "cells")
    if (np.diff(nodes[:, 0]) != 1).any():
        raise ValueError("its nodes are not numbered consecutively")
    grid = simplex_grid(element_file, nodes[:, 1:4], elements[:, 1 : 1 + corners] - nodes[0, 0])
    if any(attributes):
        grid.cell_data["region"] = elements[:, corners + attributes[0]]
    return RawMesh(grid)


def _tetgen_table(path: Path, limit: int, what: str) -> tuple[list[int], np.ndarray]:
    check_file(path)
    with parsing(path, "a TetGen file"), path.open(encoding="utf-8-sig", errors="replace") as file:
        header = next(words for line in file if (words := line.partition("#")[0].split()))
        check_limit(path, int(header[0]), limit, what)
        rows = np.loadtxt(file, ndmin=2)
        if len(rows) != int(header[0]):
            raise ValueError(f"its header promises {header[0]} {what} but it holds {len(rows)}")
        return [int(word) for word in header], rows


def read_gmsh(path: Path) -> RawMesh:
    """Physical groups with names such as ENDO_LV become masks of their nodes."""
    import meshio

    _check_declared_nodes(path, rb"\$Nodes\s+(?:\d+ )?(\d+)")
    mesh = meshio.gmsh.read(path)
    for name, (tag, dimension) in mesh.field_data.items():
        if label := label_meant_by(name):
            mask = mesh.point_data.setdefault(label, np.zeros(len(mesh.points), np.uint8))
            for block, tags in zip(mesh.cells, mesh.cell_data.get("gmsh:physical", ()), strict=False):
                mask |= used_nodes(block.data[(tags == tag) & (block.dim == dimension)], len(mask))
    mesh.cell_sets, mesh.field_data = {}, {}
    return RawMesh(pv.from_meshio(mesh))


def read_medit(path: Path) -> RawMesh:
    import meshio

    _check_declared_nodes(path, rb"\sVertices\s+(\d+)")
    return RawMesh(pv.from_meshio(meshio.medit.read(str(path))))


def _check_declared_nodes(path: Path, pattern: bytes) -> None:
    if found := re.search(pattern, head(path)):
        check_limit(path, int(found[1]), MAX_NODES, "nodes")


def read_obj(path: Path) -> RawMesh:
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
    return RawMesh(grid)
