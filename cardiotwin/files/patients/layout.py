"""From loose files to a patient folder. The files are told apart by content, and the copies get neutral names."""

import filecmp
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files.atomic import atomic_folder, check_output_folder
from cardiotwin.files.folders import folded, is_litter
from cardiotwin.files.formats import carto, map3d, opencarp_results, openep, plain, xdmf
from cardiotwin.files.formats.matlab import having, read_structs
from cardiotwin.files.guard import check_file, check_limit, listing, parsing
from cardiotwin.files.meshes import mesh_formats
from cardiotwin.files.patients.frames import alignment_file
from cardiotwin.files.patients.pacing import PACING_COLUMNS, TIME_COLUMNS, WORD_COLUMNS, paced_files
from cardiotwin.files.patients.settings import Settings, read_settings
from cardiotwin.files.recordings import recording_formats
from cardiotwin.files.recordings.point_arrays import names_for
from cardiotwin.files.tables.reader import TABLE_SUFFIXES, column_names, read_table
from cardiotwin.files.tables.table import MISSING_CODE
from cardiotwin.files.tables.vocabulary import ALIGNMENTS
from cardiotwin.files.tables.vocabulary import plain as plain_word
from cardiotwin.files.tables.writer import write_table

MAX_FILES = 500_000  # a CARTO study has several for each point
_SETTINGS_HELP = {
    "unit": ('"mm"', "um, mm, cm or m; else inferred from the size"),
    "regions": ("[1, 2]", "the cell tags that are ventricular muscle"),
    "surface": ('"wall"', "wall, endocardium or epicardium; else inferred from the shape"),
    "wall_mm": ("10", "thickness of the wall behind a single surface"),
    "sample_rate_hz": ("1000", "else the file's, else 1000"),
    "state": ('"baseline"', "which maps to use, by the column of pacing.csv"),
    "cycle_length_ms": ("600", "likewise; else the slowest"),
    "scar": ('"lge"', "the mesh's array of scar from imaging"),
    "scar_tags": ("[3]", "its values that mean scar, unless it runs from 0 to 1"),
    "border_tags": ("[2]", "its values that mean border zone"),
    "voltage_thresholds_mv": ("[0.5, 1.5]", "bipolar: dense scar below the first, healthy above the second"),
}


@dataclass
class _Roles:
    """A map, which is a mesh with times, is in both of the first two lists."""

    meshes: list[Path] = field(default_factory=list)
    recordings: list[Path] = field(default_factory=list)
    pacing: list[Path] = field(default_factory=list)
    settings: list[Path] = field(default_factory=list)


def lay_out(paths: Sequence[Path], folder: Path) -> list[str]:
    check_output_folder(folder, None)
    files, roles = _expanded(paths), _Roles()
    for file in files:
        for role in _roles_of(file):
            getattr(roles, role).append(file)
    settings_file, pacing_file = _only(roles.settings, "settings files"), _only(roles.pacing, "pacing tables")
    settings = read_settings(settings_file) if settings_file else Settings()
    # Without times a map is of use only as a voltage map, which the pacing table has to say.
    listed = set(map(folded, read_table(pacing_file, PACING_COLUMNS).text("recording"))) if pacing_file else set()
    listed -= {name for file in roles.recordings for name in _names_of(file)}
    roles.recordings += [
        file
        for file in files
        if recording_formats.kind_of(file) in recording_formats.READERS and listed & _names_of(file)
    ]
    recordings = _choose_recordings(roles.recordings)
    if not recordings:
        raise InputError(
            f"{folder}: none of the files ({listing(file.name for file in files)}) holds valid activation times or "
            "potentials. Add a recording, such as a table with the columns x,y,z,lat_ms."
        )
    mesh = _choose_mesh(
        folder, roles, settings_file.parent / settings.mesh if settings_file and settings.mesh else None
    )
    names = {file: f"beat{number:0{len(str(len(recordings)))}}" for number, file in enumerate(recordings, 1)}
    parts, common = _mesh_copies(mesh), os.path.commonpath([file.parent for file in recordings])
    notes = [f"{mesh.name} is the mesh: {next(iter(parts.values()))}"]
    with atomic_folder(folder, None) as fresh:
        (fresh / "recordings").mkdir()
        _copy(parts, fresh)
        used = {*parts, settings_file, pacing_file}
        for file, name in names.items():
            parts = _recording_copies(file, name, bool(pacing_file))
            _copy(parts, fresh / "recordings")
            used |= parts.keys()
            notes.append(f"{file.relative_to(common)} is a recording: recordings/{parts[file]}")
        if pacing_file:
            parts = _write_pacing(pacing_file, names, fresh / "pacing.csv")
            _copy(parts, fresh)
            used |= parts.keys()
            notes.append(f"{pacing_file.name} says where the beats were paced: pacing.csv")
            notes += [f"{file.name} aligns maps to the mesh: {name}" for file, name in parts.items()]
        (fresh / "patient.toml").write_text(_settings_text(settings), "utf-8")
    if spare := [file.name for file in files if file not in used and not carto.is_side_file(file)]:
        notes.append(f"Not needed, not understood or without valid times, and so left out: {listing(spare)}")
    return notes


def _expanded(paths: Sequence[Path]) -> list[Path]:
    files = []
    for path in map(Path, paths):
        if path.is_dir():
            inside = list(islice(path.rglob("*"), MAX_FILES + 1))
            check_limit(path, len(inside), MAX_FILES, "files or more")
            shown = [file for file in inside if not any(part[0] == "." for part in file.relative_to(path).parts)]
            files += sorted(file for file in shown if file.is_file() and file.stat().st_size)
        elif not is_litter(path):
            check_file(path)
            files.append(path)
    return list(dict.fromkeys(file.absolute() for file in files if not is_litter(file)))


def _roles_of(path: Path) -> list[str]:
    kind = recording_formats.kind_of(path)
    is_mesh, is_recording = kind in mesh_formats.READERS, kind == ".igb"
    if kind == ".toml":
        return ["settings"]
    if kind in TABLE_SUFFIXES:
        columns = column_names(path)
        return ["recordings"] if "lat" in columns else ["pacing"] if "recording" in columns else []
    if kind == carto.POINT_LIST:
        is_recording = _any_time(carto.measured_points(path)[1]["lat"])
    elif kind == ".dat":
        is_recording = opencarp_results.holds_times(path)
    elif kind == ".npz":
        is_recording = plain.holds_signals(path)
    elif kind == ".mat":
        structs = read_structs(path)
        case = openep.find_case(structs)
        is_mesh = bool(case or having(structs, map3d.NODE_FIELDS))
        with parsing(path, "an OpenEP file"):
            is_recording = openep.has_times(case) if case else bool(having(structs, ("at", "potvals")))
        is_recording |= not is_mesh and bool(having(structs, map3d.BEAT_FIELDS))
    elif kind in (".xdmf", ".xmf"):
        names, moving = xdmf.array_names(path)
        is_recording = bool(moving or names_for("lat", names))
    elif is_mesh and kind in recording_formats.READERS:
        grid = mesh_formats.read_raw_mesh(path).grid
        is_mesh = bool(grid.n_cells and np.diff(grid.cell_offsets).max() > 2)
        is_recording = any(_any_time(grid.point_data[name]) for name in names_for("lat", grid.point_data))
    elif is_mesh:
        is_mesh = mesh_formats.mesh_files(path)[0] == path
    return ["meshes"] * is_mesh + ["recordings"] * is_recording


def _names_of(path: Path) -> set[str]:
    return {folded(path.name), folded(path.stem), carto.map_name(path)}


def _any_time(lat_ms: np.ndarray) -> bool:
    return bool((np.isfinite(lat_ms) & (lat_ms != MISSING_CODE)).any())


def _only(files: Sequence[Path], what: str) -> Path | None:
    if len(files) > 1:
        raise InputError(
            f"{files[0]}: is one of several {what} ({listing(file.name for file in files)}). Give only one."
        )
    return files[0] if files else None


def _choose_mesh(folder: Path, roles: _Roles, named: Path | None) -> Path:
    """The one that the settings name; else the only mesh without times; else the largest map."""
    if named:
        given = [file for file in roles.meshes if folded(file.name) == folded(named.name)]
        check_file(mesh := _only(given, "meshes of that name") or named)
        return mesh
    mapped = {carto.map_name(file) for file in roles.recordings if carto.is_point_list(file)}
    bare = [file for file in roles.meshes if file not in roles.recordings and carto.map_name(file) not in mapped]
    # A CARTO study also holds chambers that were never mapped.
    bare = [file for file in bare if not carto.is_mesh(file) or len(bare) == len(roles.meshes)]
    if not roles.meshes:
        raise InputError(f"{folder}: none of the files is a mesh ({', '.join(mesh_formats.READERS)}). Add the heart's.")
    return _only(bare, "meshes") or max(roles.meshes, key=lambda file: file.stat().st_size)


def _choose_recordings(files: Sequence[Path]) -> list[Path]:
    """A map that is there twice, as the mesh and in recordings/, counts once. Folders may repeat a name."""
    by_size: dict[int, list[Path]] = defaultdict(list)
    by_folder: dict[Path, list[Path]] = defaultdict(list)
    for file in sorted(files, key=lambda file: folded(file.parent.name) != "recordings"):
        alike = by_size[file.stat().st_size]
        is_map = file.suffix.lower() in (".mesh", ".mat", ".vtk", ".vtu", ".vtp")
        if not (is_map and any(filecmp.cmp(file, other, shallow=False) for other in alike)):
            alike.append(file)
            by_folder[file.parent].append(file)
    return [file for folder in sorted(by_folder) for file in recording_formats.choose_recordings(by_folder[folder])[0]]


def _mesh_copies(mesh: Path) -> dict[Path, str]:
    parts = mesh_formats.mesh_files(mesh)
    for part in parts:
        check_file(part)
    return mesh_formats.neutral_names(parts, "heart")


def _recording_copies(path: Path, name: str, with_shell: bool) -> dict[Path, str]:
    shell = with_shell and path.suffix.lower() != ".mat" and recording_formats.shell_file(path)
    shells = {shell: f"{name}.mesh"} if shell else {}
    if carto.is_point_list(path):
        points = {file: f"{name}_P{point}_Point_Export.xml" for point, file in carto.point_files(path).items()}
        return {path: name + carto.POINT_LIST, **points, **shells}
    return mesh_formats.neutral_names([path, *recording_formats.companions(path)], name) | shells


def _copy(names: dict[Path, str], folder: Path) -> None:
    for file, name in names.items():
        if file.suffix.lower() in (".xdmf", ".xmf"):
            xdmf.copy_renamed(file, folder / name, names)
        else:
            shutil.copyfile(file, folder / name)


def _write_pacing(source: Path, names: dict[Path, str], target: Path) -> dict[Path, str]:
    """Returns new names for the files of alignment that it refers to."""
    table = read_table(source, PACING_COLUMNS)
    if len({folded(file.stem) for file in names}) < len(names):
        raise InputError(f"{source}: cannot tell apart recordings of one name in different folders. Rename them.")
    columns: dict[str, Sequence[object]] = {"recording": [names[file] for file in paced_files(table, list(names))]}
    for name, unit in table.units.items():
        if name in WORD_COLUMNS:
            columns.setdefault(name, table.words(name))
        else:
            numbers = table.numbers(name, MISSING_CODE if name in TIME_COLUMNS else np.nan).tolist()
            title = f"{name}_{unit or 'ms'}" if name in TIME_COLUMNS else f"{name} ({unit})" if unit else name
            columns[title] = [int(number) if number % 1 == 0 else number for number in numbers]
    aligns = table.words("align")
    files = {cell: alignment_file(source, cell) for cell in aligns if cell and plain_word(cell) not in ALIGNMENTS}
    copies = {file: f"alignment{n}{file.suffix.lower()}" for n, file in enumerate(dict.fromkeys(files.values()), 1)}
    if copies:
        columns["align"] = [copies[files[cell]] if cell in files else cell for cell in aligns]
    write_table(target, columns)
    return copies


def _settings_text(settings: Settings) -> str:
    given = asdict(settings)
    return "".join(
        f"# {key} = {example}  # {meaning}\n"
        if given[key] is None
        else f"{key} = {json.dumps(given[key], ensure_ascii=False)}\n"
        for key, (example, meaning) in _SETTINGS_HELP.items()
    )
