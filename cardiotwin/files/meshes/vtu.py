"""Our own .vtu files. They are written an array at a time, which VTK's writer cannot do, and fail loudly."""

from __future__ import annotations

import re
import zlib
from base64 import b64encode
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO
from xml.sax.saxutils import quoteattr

import numpy as np

from cardiotwin.files.atomic import atomic_file
from cardiotwin.files.meshes.mesh import Mesh

if TYPE_CHECKING:
    import pyvista as pv

_BASE64_CHUNK_BYTES = 3 << 20


def write_mesh(
    path: str | Path, mesh: Mesh, point_arrays: Mapping[str, np.ndarray] | Iterable[tuple[str, np.ndarray]] = ()
) -> None:
    """Writes the mesh in its file's frame, unit and node order, with these arrays [node, ...] and none of its own."""
    points, cells = mesh.points_mm / mesh.mm_per_unit, mesh.cells
    boundary = mesh.triangles.astype(np.int32).ravel() if len(mesh.tets) else np.zeros(0, np.int32)
    bits = np.packbits(mesh.modelled)
    fields = {
        "mm_per_unit": np.array([mesh.mm_per_unit], float),
        "boundary_triangles": boundary,
        "modelled_bits": bits,
        "geometry_crc": np.array([_geometry_crc(points, cells, boundary, bits)]),
    }
    with atomic_file(path) as temporary, temporary.open("wb") as file:
        file.write(
            b'<?xml version="1.0"?>\n<VTKFile type="UnstructuredGrid" version="1.0" byte_order="LittleEndian" '
            b'header_type="UInt64">\n<UnstructuredGrid>\n'
        )
        _write_section(file, "FieldData", ((name, values) for name, values in fields.items() if values.size))
        file.write(b'<Piece NumberOfPoints="%d" NumberOfCells="%d">\n' % (len(points), len(cells)))
        _write_section(file, "Points", [("Points", points)])
        connectivity = {
            "connectivity": cells.astype(np.int32).ravel(),
            "offsets": np.arange(1, len(cells) + 1, dtype=np.int32) * cells.shape[1],
            "types": np.full(len(cells), 10 if len(mesh.tets) else 5, np.uint8),
        }
        _write_section(file, "Cells", connectivity.items())
        arrays = point_arrays.items() if isinstance(point_arrays, Mapping) else point_arrays
        _write_section(file, "PointData", ((name, per_node(mesh, values)) for name, values in arrays))
        file.write(b"</Piece>\n</UnstructuredGrid>\n</VTKFile>\n")


def stored_mesh(
    grid: pv.UnstructuredGrid, points: np.ndarray, point_data: Mapping[str, np.ndarray], path: Path
) -> Mesh | None:
    """The mesh as `write_mesh` stored it, with no need to tidy it again; None if other software changed it since."""
    boundary, bits, stored_crc = (
        np.asarray(grid.field_data.get(name, ())) for name in ("boundary_triangles", "modelled_bits", "geometry_crc")
    )
    if not stored_crc.size or list(stored_crc) != [_geometry_crc(points, grid.cell_connectivity, boundary, bits)]:
        return None
    cells = np.array(grid.cell_connectivity, np.int64).reshape(-1, 4 if boundary.size else 3)
    tets, triangles = np.empty((0, 4), np.int64), cells
    if boundary.size:
        tets, triangles = cells, boundary.astype(np.int64).reshape(-1, 3)
    modelled = np.unpackbits(bits, count=len(points)).astype(bool)
    return Mesh(points, tets, triangles, modelled, point_data=point_data, path=path)


def per_node(mesh: Mesh, values: np.ndarray) -> np.ndarray:
    """A copy of values [node, ...]; if they are floats, with NaN at the nodes that are not modelled."""
    values = np.array(values)
    if len(values) != len(mesh.points_mm):
        raise ValueError(f"expected a value for each of {len(mesh.points_mm)} nodes, got shape {values.shape}")
    if values.dtype.kind == "f":
        values[~mesh.modelled] = np.nan
    return values


def printable(text: str) -> str:
    """Without the characters that XML cannot hold."""
    return re.sub(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]", " ", text)


def _geometry_crc(points: np.ndarray, *indices: np.ndarray) -> int:
    crc = zlib.crc32(np.ascontiguousarray(points, "<f8").data)
    for values in indices:
        crc = zlib.crc32(np.ascontiguousarray(values, "<i4").data, crc)
    return crc


def _write_section(file: BinaryIO, section: str, arrays: Iterable[tuple[str, np.ndarray]]) -> None:
    file.write(f"<{section}>\n".encode())
    for name, values in arrays:
        dtype = np.dtype({"bool": "u1", "float16": "f4"}.get(values.dtype.name, values.dtype)).newbyteorder("<")
        kind = {"f": "Float", "i": "Int", "u": "UInt"}[dtype.kind]
        components = f' NumberOfComponents="{values[0].size}"' if values.ndim > 1 else ""
        file.write(
            f'<DataArray type="{kind}{8 * dtype.itemsize}" Name={quoteattr(printable(name))}{components} '
            f'NumberOfTuples="{len(values)}" format="binary">'.encode()
        )
        payload = memoryview((values.size * dtype.itemsize).to_bytes(8, "little") + values.astype(dtype).tobytes())
        for start in range(0, len(payload), _BASE64_CHUNK_BYTES):
            file.write(b64encode(payload[start : start + _BASE64_CHUNK_BYTES]))
        file.write(b"</DataArray>\n")
    file.write(f"</{section}>\n".encode())
