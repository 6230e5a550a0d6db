"""Which files are recordings, and which reader each needs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from cardiotwin.errors import InputError
from cardiotwin.files.folders import beside, find_entry, folded
from cardiotwin.files.formats import carto, map3d, opencarp, opencarp_results, openep, plain, vtk, xdmf
from cardiotwin.files.formats.matlab import read_structs
from cardiotwin.files.guard import check_file, parsing
from cardiotwin.files.recordings.measurements import Context, Measurements
from cardiotwin.files.tables.reader import OTHER_WORKBOOKS, TABLE_SUFFIXES


def kind_of(path: Path) -> str:
    """The ending by which `READERS` knows the file."""
    return carto.POINT_LIST if carto.is_point_list(path) else path.suffix.lower()


def read_measurements(path: Path, context: Context) -> Measurements:
    check_file(path)
    with parsing(path, f"a {kind_of(path)} recording"):
        found = READERS[kind_of(path)](path, context)
    if site_file := _site_file(path):
        return replace(found, site_mm=opencarp.read_site(site_file, context.mesh))
    return found


def companions(path: Path) -> list[Path]:
    """The other files that are read with a recording."""
    if carto.is_point_list(path):
        return list(carto.point_files(path).values())
    if kind_of(path) in (".xdmf", ".xmf"):
        return xdmf.data_files(path)
    return list(filter(None, [_site_file(path)]))


def shell_file(path: Path) -> Path | None:
    """The file with the mapping system's surface of this map."""
    if kind_of(path) == ".mat":
        case = openep.find_case(read_structs(path))
        return path if case and openep.has_surface(case) else None
    file = find_entry(path.parent, f"{carto.map_name(path)}.mesh")
    return file if file and file.is_file() and carto.is_mesh(file) else None


def choose_recordings(entries: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The recordings among a folder's entries, and the entries that nothing reads."""
    point_lists = {carto.map_name(path) for path in entries if carto.is_point_list(path)}
    files: dict[str, Path] = {}
    for path in sorted(entries, key=lambda path: kind_of(path) not in _EXPORTS):
        if kind_of(path) not in READERS or path.is_dir():
            continue
        if kind_of(path) == ".mesh" and carto.map_name(path) in point_lists:
            continue  # its times are interpolated from those points
        other = files.setdefault(folded(path.stem), path)
        if other != path and (kind_of(path) in _EXPORTS or kind_of(other) not in _EXPORTS):
            raise InputError(f"{path}: has the same name as {other.name}. Rename or remove one.")
    used = {*files.values(), *(file for path in files.values() for file in companions(path))}
    spare = [path for path in entries if path not in used]
    maps = {carto.map_name(path) for path in files.values()}
    for path in spare:
        if path.suffix.lower() in OTHER_WORKBOOKS and folded(path.stem) not in files:
            raise InputError(f"{path}: such workbooks are not supported. Save it as .xlsx or .csv.")
        if carto.is_point_file(path) and carto.map_name(path) not in maps:
            raise InputError(
                f"{path}: a CARTO point's file has no position. Put the map's {carto.POINT_LIST} beside it."
            )
    spare = [path for path in spare if not carto.is_side_file(path) and carto.map_name(path) not in point_lists]
    return sorted(files.values(), key=lambda path: path.stem), spare


def _site_file(path: Path) -> Path | None:
    """openCARP's results may have the stimulus's vertex list beside them."""
    return file if kind_of(path) in (".dat", ".igb") and (file := beside(path, ".vtx")).exists() else None


def _read_matlab(path: Path, context: Context) -> Measurements:
    structs = read_structs(path)
    if case := openep.find_case(structs):
        return openep.recording_from(path, case, context)
    return map3d.recording_from(path, structs, context)


READERS: dict[str, Callable[[Path, Context], Measurements]] = {
    **dict.fromkeys(TABLE_SUFFIXES, plain.read_times),
    ".npz": plain.read_archive,
    ".mat": _read_matlab,
    carto.POINT_LIST: carto.read_points,
    ".mesh": carto.read_vertex_times,
    ".dat": opencarp_results.read_activation,
    ".igb": opencarp_results.read_igb,
    **dict.fromkeys((".vtu", ".vtp", ".vtk"), vtk.read_recording),
    **dict.fromkeys((".xdmf", ".xmf"), xdmf.read_recording),
}
_EXPORTS = (".csv", ".tsv", ".npz", ".mat")  # one of these wins over a file of the same name that it was made from
