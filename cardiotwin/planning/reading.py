"""What users give a plan: places and a mapped beat, in the mesh file's own frame and unit."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files import Mesh, read_sites
from cardiotwin.files.patients.pacing import Pacing
from cardiotwin.files.placement import Vicinity
from cardiotwin.files.recordings.reader import read_recording
from cardiotwin.files.recordings.recording_formats import READERS, kind_of
from cardiotwin.files.tables.reader import read_table
from cardiotwin.planning.places import checked_points
from cardiotwin.twin.twin import Twin


@dataclass(frozen=True, eq=False)
class NamedPlaces:
    points_mm: np.ndarray  # (row, 3)
    names: tuple[str, ...]  # empty for a row that has none


def parse_site(what: str, text: str) -> int | tuple[float, ...]:
    """A node's number, or three coordinates."""
    words = re.findall(r"[^\s,()]+", text)
    if len(words) == 1 and words[0].isdecimal():
        return int(words[0])
    try:
        x, y, z = map(float, words)
    except ValueError as error:
        raise InputError(f"{what}: '{text}' is no site. Give a node's number, or X Y Z with decimal points.") from error
    return x, y, z


def typed_site_mm(what: str, text: str, twin: Twin) -> np.ndarray:
    mesh, site = twin.mesh, parse_site(what, text)
    if isinstance(site, int) and site >= len(mesh.points_mm):
        raise InputError(f"{what}: there is no node {site}. Give 0 to {len(mesh.points_mm) - 1}.")
    return checked_points(
        twin, what, mesh.points_mm[site] if isinstance(site, int) else np.array(site) * mesh.mm_per_unit
    )[0]


def read_places(path: Path, mesh: Mesh) -> NamedPlaces:
    sites = read_sites(path, mesh)
    if sites.delay_ms.any():
        raise InputError(f"{path}: gives delays, but a plan chooses them itself. Remove the column `delay_ms`.")
    names = [""] * len(sites.beat) if path.suffix.lower() == ".vtx" else read_table(path, ("name",)).words("name")
    return NamedPlaces(sites.points_mm, tuple("".join(c if c.isprintable() else " " for c in name) for name in names))


def read_beat(path: Path, twin: Twin) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Points in mm, their times, and notes, from a file in any format of a recording."""
    if kind_of(path) not in READERS:
        raise InputError(f"{path}: is in no format of a recording. Give a .csv with x,y,z or node, and lat_ms.")
    vicinity = Vicinity(twin.mesh, twin.forecaster.wall.assumed_mm)
    unpaced = Pacing(site_mm=np.full(3, np.nan), stimulus_ms=np.nan)
    recording, notes, _ = read_recording(path, vicinity, {path: unpaced}, None)
    return recording.points_mm, recording.lat_ms, notes
