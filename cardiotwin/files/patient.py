"""A patient folder: a mesh, recordings/, pacing.csv and patient.toml."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files import recording_formats
from cardiotwin.files.atomic import atomic_folder
from cardiotwin.files.folders import find_entry, folded, visible_entries
from cardiotwin.files.guard import check_limit, listing
from cardiotwin.files.matlab import NODE_FIELDS, find_structs
from cardiotwin.files.mesh import Mesh
from cardiotwin.files.mesh_reader import read_mesh
from cardiotwin.files.placement import Vicinity, table_places
from cardiotwin.files.recording import Recording
from cardiotwin.files.recording_reader import Pacing, read_recording
from cardiotwin.files.settings import Settings, read_settings
from cardiotwin.files.table import read_table, write_table
from cardiotwin.files.units import UNIT_REMEDY
from cardiotwin.files.vtu import write_mesh

MAX_RECORDINGS = 1000
_HEART_SIZES_MM = (3.0, 400.0)
_MARKER = ".cardiotwin-patient"  # no visible file would do: a real patient's folder has them all


@dataclass(frozen=True, eq=False)
class Patient:
    mesh: Mesh
    recordings: tuple[Recording, ...]  # sorted by name
    surface: str | None = None  # "wall", "endocardium" or "epicardium", if the user said
    wall_mm: float | None = None
    notes: tuple[str, ...] = ()  # what was inferred or left out, the mesh's notes included
    hashes: Mapping[str, str] = field(default_factory=dict)  # SHA-256 by file name


def read_patient(folder: str | Path) -> Patient:
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder}: is not a folder. Give the folder that holds the mesh and recordings/.")
    settings_file = find_entry(folder, "patient.toml", "patient.toml.txt")
    settings = read_settings(settings_file) if settings_file else Settings()
    mesh_file = folder / settings.mesh if settings.mesh else _find_mesh(folder)
    mesh = read_mesh(mesh_file, settings.unit, settings.regions)
    if not _HEART_SIZES_MM[0] <= mesh.size_mm <= _HEART_SIZES_MM[1]:
        raise InputError(f"{mesh_file}: in the unit given, the heart is {mesh.size_mm:.4g} mm across. {UNIT_REMEDY}")
    files, ignored = _find_recordings(folder)
    vicinity = Vicinity(mesh, settings.wall_mm)
    pacing_file = find_entry(folder, "pacing.csv", "pacing.tsv") or find_entry(folder, "pacing.xlsx")
    pacing = _read_pacing(pacing_file, files, vicinity) if pacing_file else {}
    recordings, notes = [], [*mesh.notes]
    for file in files:
        recording, remarks = read_recording(file, vicinity, pacing.get(file), settings.sample_rate_hz)
        recordings.append(recording)
        notes += remarks
    if ignored:
        notes.append(
            f"Ignored {ignored} entries of recordings/ that are not {listing(recording_formats.READERS)} files."
        )
    hashes = _hashes(folder, mesh_file, filter(None, [settings_file, pacing_file, *files]))
    return Patient(mesh, tuple(recordings), settings.surface, settings.wall_mm, tuple(dict.fromkeys(notes)), hashes)


def write_patient(folder: str | Path, mesh: Mesh, recordings: Sequence[Recording]) -> None:
    """Writes heart.vtu, recordings/*.csv and pacing.csv, in the mesh file's unit."""
    names = [recording.name for recording in recordings]
    if len(set(map(folded, names))) < len(names) or any(Path(name).name != name or name[:1] in "." for name in names):
        raise InputError(f"{folder}: the recordings {listing(names)} cannot name files. Give plain, distinct names.")

    def coordinates(points_mm: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip("xyz", points_mm.T / mesh.mm_per_unit, strict=True))

    with atomic_folder(folder, _MARKER) as fresh:
        (fresh / _MARKER).touch()
        write_mesh(fresh / "heart.vtu", mesh)
        for recording in recordings:
            optional = {"scar": recording.silent, "repolarization_ms": recording.repolarization_ms}
            known = {name: values for name, values in optional.items() if np.isfinite(values).any()}
            columns = {**coordinates(recording.points_mm), "lat_ms": recording.lat_ms, **known}
            write_table(fresh / "recordings" / f"{recording.name}.csv", columns)
        sites = coordinates(np.array([recording.site_mm for recording in recordings]))
        stimuli_ms = [0 if recording.timed_from_stimulus else np.nan for recording in recordings]
        write_table(fresh / "pacing.csv", {"recording": names, **sites, "stimulus_ms": stimuli_ms})


def _find_mesh(folder: Path) -> Path:
    from cardiotwin.files.mesh_formats import READERS, UNSUPPORTED

    # .ele and .fac only complete a mesh. An unsupported one is still found, so that the message names its format.
    for suffixes in (READERS.keys() - {".ele", ".fac"}, {*UNSUPPORTED, ".ele", ".fac"}):
        found = [path for path in visible_entries(folder) if path.suffix.lower() in suffixes and path.is_file()]
        if len(found) > 1:
            found = [path for path in found if path.suffix.lower() != ".mat" or find_structs(path, NODE_FIELDS)]
        if len(found) == 1:
            return found[0]
        if found:
            names = listing(path.name for path in found)
            raise InputError(f"{folder}: holds several meshes ({names}). Name the heart's as `mesh` in patient.toml.")
    raise InputError(f"{folder}: holds no mesh ({', '.join(READERS)}). Add one, or name it as `mesh` in patient.toml.")


def _find_recordings(folder: Path) -> tuple[list[Path], int]:
    """The recordings' files by name, and the number of other entries beside them."""
    place = find_entry(folder, "recordings")
    entries = visible_entries(place) if place and place.is_dir() else []
    files: dict[str, Path] = {}
    for path in entries:
        if path.suffix.lower() in recording_formats.READERS and files.setdefault(folded(path.stem), path) != path:
            raise InputError(f"{path}: has the same name as {files[folded(path.stem)].name}. Rename or remove one.")
    for path in entries:
        for ending, kind in recording_formats.UNSUPPORTED.items():
            if path.name.lower().endswith(ending) and folded(path.stem) not in files:
                raise InputError(f"{path}: {kind} are not supported as recordings. Export x,y,z,lat_ms as .csv.")
    if not files:
        raise InputError(
            f"{folder}: has no recordings. Put a file for each paced beat ({listing(recording_formats.READERS)}) "
            "into its folder recordings/."
        )
    check_limit(place, len(files), MAX_RECORDINGS, "recordings")
    return sorted(files.values(), key=lambda path: path.stem), len(entries) - len(files)


def _read_pacing(path: Path, files: Sequence[Path], vicinity: Vicinity) -> dict[Path, Pacing]:
    table = read_table(path, ("recording", "stimulus"))
    if "recording" not in table.columns:
        raise InputError(f"{path}: has no column `recording`. Add one with the names of the recordings' files.")
    by_name = {folded(file.name): file for file in files} | {folded(file.stem): file for file in files}
    names, sites_mm = table.text("recording"), table_places(table, vicinity.mesh)[0]
    pacing = {}
    for row, (name, site_mm, stimulus_ms) in enumerate(zip(names, sites_mm, table.times_ms("stimulus"), strict=True)):
        file = by_name.get(folded(name))
        if file is None:
            present = listing(file.name for file in files)
            raise table.error(row, f"there is no recording '{name}', only {present}. Correct or remove the row.")
        if file in pacing:
            raise table.error(row, f"'{name}' has a second row. Keep one: a recording is paced from one site.")
        pacing[file] = Pacing(site_mm, stimulus_ms)
    vicinity.check_sites(path, [f"recording '{name}'" for name in names], sites_mm)
    return pacing


def _hashes(folder: Path, mesh_file: Path, others: Iterable[Path]) -> dict[str, str]:
    """The mesh goes by its bare name: a path that leaves the folder may hold the patient's name."""
    from cardiotwin.files.mesh_formats import mesh_files

    paths = {path.name: path for path in mesh_files(mesh_file)}
    paths |= {path.relative_to(folder).as_posix(): path for path in others}
    hashes = {}
    for name, path in paths.items():
        with path.open("rb") as file:
            hashes[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes
