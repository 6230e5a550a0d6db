"""What the user declares of where a map lies: its surface, and how its frame relates to the mesh's."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files.folders import find_entry
from cardiotwin.files.guard import read_text
from cardiotwin.files.placement import Vicinity, table_places
from cardiotwin.files.tables.reader import column_names, read_table

ALIGN_REMEDY = (
    "Give coordinates in the mesh file's own frame and unit. For a map in another frame, add the columns `chamber`, "
    "`surface` and `align` (auto, or a file of landmarks or with a transform) to pacing.csv."
)
MAP_COLUMNS = ("map_x", "map_y", "map_z")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
_MAX_LANDMARKS = 1000


@dataclass(frozen=True, eq=False)
class Frame:
    """One object for all the maps of a session. With neither a transform nor landmarks, it is found from the shape."""

    source: Path | None = None  # the file that declares it
    transform: np.ndarray | None = None  # [4, 4] from the map's mm to the mesh's mm
    landmarks_mm: np.ndarray | None = None  # [2, landmark, 3]: in the map's frame, and in the mesh's

    @property
    def is_automatic(self) -> bool:
        return self.transform is None and self.landmarks_mm is None


@dataclass(frozen=True, eq=False)
class Declaration:
    chamber: str | None = None  # "lv", "rv" or "both"
    surface: str | None = None  # "endocardium" or "epicardium"
    frame: Frame | None = None  # None for the mesh's own
    sites_at_nodes: np.ndarray = field(default_factory=lambda: np.zeros(1, bool))  # [site]: in the mesh's frame anyway
    shell_mm: np.ndarray | None = None  # [point, 3] spread evenly over the mapping system's surface

    def __bool__(self) -> bool:
        return bool(self.chamber or self.surface or self.frame)


def alignment_file(pacing_file: Path, name: str) -> Path:
    path = pacing_file.parent / name.replace("\\", "/")
    try:
        found = path.parent.is_dir() and find_entry(path.parent, path.name)
    except (OSError, ValueError):  # a cell may hold anything
        found = None
    if not found:
        raise InputError(
            f"{pacing_file}: `align` is '{name}', but there is no such file beside it. "
            "Write auto, or the name of a file of landmarks or with a transform."
        )
    return found


def read_frame(pacing_file: Path, align: str, vicinity: Vicinity) -> Frame:
    if align == "auto":
        return Frame(pacing_file)
    path = alignment_file(pacing_file, align)
    if column_names(path):
        return Frame(path, landmarks_mm=_read_landmarks(path, vicinity))
    return Frame(path, transform=_read_transform(path, vicinity.mesh.mm_per_unit))


def spread_over(points_mm: np.ndarray, triangles: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Points on a surface, as dense on its large triangles as on its small ones, and the triangle of each."""
    corners, rng = points_mm[triangles], np.random.default_rng(0)
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1).cumsum()
    chosen = np.searchsorted(areas, (np.arange(count) + 0.5) / count * areas[-1])
    return np.einsum("pc,pcx->px", rng.dirichlet(np.ones(3), count), corners[chosen]), chosen


def _read_landmarks(path: Path, vicinity: Vicinity) -> np.ndarray:
    table = read_table(path, MAP_COLUMNS)
    if not table.columns.keys() >= set(MAP_COLUMNS):
        raise InputError(f"{path}: lacks the columns map_x,map_y,map_z. Give each landmark's place in the map there.")
    in_map_mm = np.column_stack([table.lengths_mm(name, 1.0) for name in MAP_COLUMNS])
    for row in np.flatnonzero(np.isnan(in_map_mm).any(axis=1)).tolist():
        raise table.error(row, "a coordinate in the map is missing. Fill it in, or remove the row.")
    if not 3 <= len(in_map_mm) <= _MAX_LANDMARKS:
        raise InputError(f"{path}: has {len(in_map_mm)} landmarks. Give 3 to {_MAX_LANDMARKS}, far apart.")
    return np.array([in_map_mm, table_places(table, vicinity.mesh)[0]])


def _read_transform(path: Path, mm_per_unit: float) -> np.ndarray:
    """Lines that are not all numbers are titles. The matrix may give mm, or the mesh file's unit."""
    numbers: list[float] = []
    for line in read_text(path, 100_000).replace("\N{MINUS SIGN}", "-").splitlines():
        line = line.partition("#")[0]
        # A comma separates, unless it stands between digits in a line that has other separators and no points.
        decimal_comma = "." not in line and re.search(r"\d[\s;|]+[-+\d]", line)
        words = re.findall(r"[^\s;|\[\]\"]+" if decimal_comma else r"[^\s,;|\[\]\"]+", line)
        if all(_NUMBER.fullmatch(word) for word in words):
            numbers += [float(word.replace(",", ".")) for word in words]
    if len(numbers) not in (12, 16) or not (np.abs(numbers) < 1e30).all():
        raise InputError(
            f"{path}: is neither a 4 x 4 matrix (it has {len(numbers)} numbers) nor a table of landmarks. "
            "Give four rows of four numbers, or the columns x,y,z,map_x,map_y,map_z."
        )
    matrix = np.reshape([*numbers, 0, 0, 0, 1][:16], (4, 4))
    if matrix[3, :3].any() and not matrix[:3, 3].any():  # for row vectors, as MATLAB writes it
        matrix = matrix.T
    left, stretches, right = np.linalg.svd(matrix[:3, :3])
    for scale in 1.0, mm_per_unit:
        if np.allclose(stretches * scale, 1, atol=0.02) and np.allclose(matrix[3], [0, 0, 0, 1], atol=1e-6):
            return np.block([[left @ right, scale * matrix[:3, 3:]], [np.eye(4)[3:]]])
    raise InputError(
        f"{path}: is no rigid transform: it scales by {stretches[2]:.3g} to {stretches[0]:.3g}, and its last row is "
        f"{' '.join(f'{value:g}' for value in matrix[3])}. Give a rotation and a shift, from the map to the mesh."
    )
