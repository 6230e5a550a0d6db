"""Where the beats to forecast are paced."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from cardiotwin.errors import InputError
from cardiotwin.files.meshes.mesh import Mesh
from cardiotwin.files.placement import Vicinity, table_places
from cardiotwin.files.tables.reader import read_table
from cardiotwin.files.tables.writer import write_table

MAX_DELAY_MS = 1000.0


@dataclass(frozen=True, eq=False)
class Sites:
    """Rows that share a beat are one beat, paced from several sites."""

    points_mm: np.ndarray  # [row, 3]
    beat: np.ndarray  # [row], numbered from 0 in order of first appearance
    delay_ms: np.ndarray  # [row]
    names: tuple[str, ...]  # [beat]

    @classmethod
    def from_coordinates(
        cls, coordinates: ArrayLike, mesh: Mesh, beat: Sequence[object] | None = None, delay_ms: ArrayLike = 0.0
    ) -> "Sites":
        """From coordinates [row, 3] or [3] in the mesh file's unit; a beat per row, unless `beat` groups them."""
        try:
            points = np.atleast_2d(np.asarray(coordinates, float))
            delays_ms = np.broadcast_to(np.asarray(delay_ms, float), len(points)).copy()
        except (TypeError, ValueError) as error:
            raise InputError(f"sites: {error}. Give numbers: coordinates [row, 3] and a delay per row.") from error
        names = [""] * len(points) if beat is None else [str(name) for name in beat]
        if points.shape[1:] != (3,) or not points.size or not np.isfinite(points).all() or len(names) != len(points):
            raise InputError(
                f"sites: got coordinates of shape {points.shape} for {len(names)} beat values. "
                "Give finite coordinates [row, 3], and a beat per row or none."
            )
        labels = [f"row {row}" for row in range(len(points))]
        return _checked_sites("sites", labels, points * mesh.mm_per_unit, names, delays_ms, mesh)


def read_sites(path: str | Path, mesh: Mesh) -> Sites:
    """Reads a table with `x,y,z` or `node`, and optionally `beat` and `delay_ms`; or openCARP's list of one site."""
    if Path(path).suffix.lower() == ".vtx":
        from cardiotwin.files.formats.opencarp import read_site

        return _checked_sites(path, ["its nodes"], read_site(Path(path), mesh)[None], [""], np.zeros(1), mesh)
    table = read_table(Path(path), ("beat", "delay"))
    labels = [f"line {line}" for line in table.lines]
    delays_ms = np.nan_to_num(table.times_ms("delay"))
    return _checked_sites(path, labels, table_places(table, mesh)[0], table.text("beat"), delays_ms, mesh)


def write_sites(path: str | Path, mesh: Mesh, sites: Sites) -> None:
    x, y, z = sites.points_mm.T / mesh.mm_per_unit
    names = [sites.names[beat] for beat in sites.beat]
    write_table(path, {"x": x, "y": y, "z": z, "beat": names, "delay_ms": sites.delay_ms})


def _checked_sites(
    source: object, labels: list[str], points_mm: np.ndarray, names: Sequence[str], delays_ms: np.ndarray, mesh: Mesh
) -> Sites:
    for row in np.flatnonzero(~((delays_ms >= 0) & (delays_ms <= MAX_DELAY_MS))):
        raise InputError(
            f"{source}: {labels[row]} has a delay of {delays_ms[row]:g} ms. "
            f"Give 0 to {MAX_DELAY_MS:g} ms, counted from the beat's first stimulus."
        )
    if any(names) and not all(names):
        raise InputError(f"{source}: {labels[names.index('')]} has no `beat`. Give one in every row, or in none.")
    Vicinity(mesh).check_sites(source, labels, points_mm)
    names = [name or f"beat{row}" for row, name in enumerate(names, 1)]
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    return Sites(points_mm, np.array([numbers[name] for name in names]), delays_ms, tuple(numbers))
