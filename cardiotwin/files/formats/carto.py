"""CARTO 3 exports: MAP.mesh, the points in MAP_car.txt, and each point's MAP_P<id>_Point_Export.xml. All in mm."""

import re
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files.folders import folded, visible_entries
from cardiotwin.files.formats.grids import RawMesh, simplex_grid
from cardiotwin.files.guard import MAX_CELLS, MAX_NODES, MAX_TABLE_BYTES, check_file, check_limit, head, parsing
from cardiotwin.files.meshes.mesh import check_geometry
from cardiotwin.files.recordings.measurements import Context, Measurements
from cardiotwin.files.recordings.point_arrays import from_point_arrays, own_points
from cardiotwin.files.tables.table import MISSING_CODE

POINT_LIST = "_car.txt"
_POINT_FILE = re.compile(r"(.*)_p(\d+)_point_export\.xml")
_SIDE_FILE = re.compile(r".*_(points?_export\.xml|export(_\d+)?\.txt|positions\w*\.txt|contactforce\w*\.txt)")
_INACTIVE = -1000000  # the group of vertices that were replaced; other negative groups are hidden


@dataclass(frozen=True, eq=False)
class _Map:
    points_mm: np.ndarray
    triangles: np.ndarray  # the visible ones
    hidden_count: int
    arrays: dict[str, np.ndarray]  # per vertex: whichever of `lat`, `bipolar` and `scar` it has


def is_mesh(path: Path) -> bool:
    return b"#TriangulatedMeshVersion" in head(path)[:100]


def is_point_list(path: Path) -> bool:
    return path.name.lower().endswith(POINT_LIST)


def is_point_file(path: Path) -> bool:
    return bool(_POINT_FILE.fullmatch(path.name.lower()))


def is_side_file(path: Path) -> bool:
    """An export has several files for each point, which are no recordings by themselves."""
    return bool(_SIDE_FILE.fullmatch(path.name.lower()))


def map_name(path: Path) -> str:
    """The same for a map's mesh, its point list and its points' XML files."""
    name = folded(path.name)
    if found := _POINT_FILE.fullmatch(name):
        return found[1]
    return name.removesuffix(POINT_LIST) if is_point_list(path) else folded(path.stem)


def point_files(point_list: Path) -> dict[int, Path]:
    matches = {file: _POINT_FILE.fullmatch(folded(file.name)) for file in visible_entries(point_list.parent)}
    return {int(found[2]): file for file, found in matches.items() if found and found[1] == map_name(point_list)}


def read_mesh(path: Path) -> RawMesh:
    found = _read_map(path)
    grid = simplex_grid(path, found.points_mm, found.triangles)
    for name, values in found.arrays.items():
        grid.point_data[name] = values
    notes = (f"Left out {found.hidden_count} triangles that CARTO hides.",) if found.hidden_count else ()
    return RawMesh(grid, 1.0, notes, by_catheter=True)


def read_vertex_times(path: Path, context: Context) -> Measurements:
    if not is_mesh(path):
        raise InputError(f"{path}: is not a CARTO mesh, so it holds no times. Move it out of recordings/.")
    found = _read_map(path)
    shown = np.unique(found.triangles)
    points_mm, nodes = own_points(path, found.points_mm, context.mesh, 1.0)
    arrays = {"lat": np.full(len(shown), np.nan)} | {name: values[shown] for name, values in found.arrays.items()}
    note = f"{path.stem}: its times are CARTO's interpolation; the map's {POINT_LIST} has the measured ones."
    return from_point_arrays(path, context, points_mm[shown], nodes[shown], arrays, notes=[note])


def read_points(path: Path, context: Context) -> Measurements:
    points_mm, arrays, outside = measured_points(path)
    notes = [f"{path.stem}: left out {outside} points outside the window of interest."] if outside else []
    return from_point_arrays(path, context, points_mm, np.full(len(points_mm), -1), arrays, None, notes, outside)


def measured_points(path: Path) -> tuple[np.ndarray, dict[str, np.ndarray], int]:
    """The points of a `_car.txt` with their `lat` and `bipolar`. A point's XML file overrides its row's time.

    Points outside their window of interest are left out, and counted.
    """
    check_file(path, MAX_TABLE_BYTES)
    with parsing(path, "a CARTO point list"):
        version, *lines = path.read_text("latin-1").split("\n")
        if "VERSION" not in version:
            raise ValueError("it does not start with VERSION")
        rows = [words for line in lines if (words := line.split())[:1] == ["P"]]
        if any(len(row) < 13 for row in rows) or (lines[-1:] != [""] and rows and len(rows[-1]) < len(rows[0])):
            raise ValueError("a point's row is cut short")
        table = np.array([(row[2], *row[4:7], *row[11:13]) for row in rows], float).reshape(-1, 6)
    if not np.isfinite(table[:, :4]).all():
        raise InputError(f"{path}: a point has a NaN or infinite coordinate. Remove its row.")
    lat_ms, files, kept = table[:, 5], point_files(path), np.ones(len(table), bool)
    for row, point in enumerate(table[:, 0].tolist()):
        if file := files.get(int(point)):
            time_ms, (start_ms, end_ms) = _annotation(file)
            lat_ms[row], kept[row] = time_ms, time_ms == MISSING_CODE or start_ms <= time_ms <= end_ms
    return table[kept, 1:4], {"lat": lat_ms[kept], "bipolar": table[kept, 4]}, int(np.sum(~kept))


def _annotation(path: Path) -> tuple[float, tuple[float, float]]:
    """A point's time and its window of interest, both from the reference."""
    check_file(path, MAX_TABLE_BYTES)
    with parsing(path, "a CARTO point's XML file"):
        root = ElementTree.fromstring(path.read_text("latin-1"))
        times, window = root.findall("Annotations")[0].attrib, root.find("WOI")
        limits = (-np.inf, np.inf) if window is None else (float(window.attrib["From"]), float(window.attrib["To"]))
        return float(times["Map_Annotation"]) - float(times["Reference_Annotation"]), limits


def _read_map(path: Path) -> _Map:
    start = head(path).decode("latin-1")
    vertex_count, triangle_count = (int(_attribute(start, key)) for key in ("NumVertex", "NumTriangle"))
    check_limit(path, vertex_count, MAX_NODES, "nodes")
    check_limit(path, triangle_count, MAX_CELLS, "cells")
    parts = re.split(r"\n\[(\w+)\]", path.read_text("latin-1"))
    sections = dict(zip(parts[1::2], parts[2::2], strict=True))
    vertices = _rows(sections, "VerticesSection", vertex_count)
    triangles = _rows(sections, "TrianglesSection", triangle_count)
    if vertices is None or triangles is None or min(vertices.shape[1], triangles.shape[1]) < 7:
        raise ValueError("its vertices or triangles are missing")
    corners = triangles[:, :3].astype(np.int64)
    active = triangles[:, 6] >= 0
    check_geometry(path, vertices[:, :3], corners[active])
    active[active] = (vertices[corners[active], 6] != _INACTIVE).all(axis=1)
    arrays: dict[str, np.ndarray] = {}
    if (colours := _rows(sections, "VerticesColorsSection", vertex_count)) is not None:
        names = _attribute(start, "ColorsNames").lower().split()
        arrays = {name: colours[:, names.index(name)] for name in ("lat", "bipolar") if name in names}
        arrays = {name: np.where(values == MISSING_CODE, np.nan, values) for name, values in arrays.items()}
    flags = _rows(sections, "VerticesAttributesSection", vertex_count)
    if flags is not None and flags[:, 0].any():
        arrays["scar"] = (flags[:, 0] == 1) * 1.0
    return _Map(vertices[:, :3], corners[active], int(np.sum(~active)), arrays)


def _attribute(text: str, key: str) -> str:
    if not (found := re.search(rf"^{key}[ \t]*=(.*)", text, re.MULTILINE)):
        raise ValueError(f"its header lacks {key}")
    return found[1]


def _rows(sections: dict[str, str], name: str, count: int) -> np.ndarray | None:
    """A section's `index = values` rows without the index; None if it has none."""
    rows = np.loadtxt(sections.get(name, "").replace("=", " ").split("\n"), comments=";", ndmin=2)
    if not rows.size:
        return None
    if len(rows) != count or (rows[:, 0] != np.arange(count)).any():
        raise ValueError(f"its header promises {count} rows, numbered from 0, in [{name}] but it holds {len(rows)}")
    return rows[:, 1:]
