"""A patient folder: a mesh, recordings/, pacing.csv and patient.toml."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from cardiotwin.errors import InputError
from cardiotwin.files.atomic import atomic_folder
from cardiotwin.files.folders import find_entry, folded, visible_entries
from cardiotwin.files.guard import check_limit, listing
from cardiotwin.files.meshes.annotations import fibre_notes
from cardiotwin.files.meshes.imaging import BORDER_ZONE, imaging_scar
from cardiotwin.files.meshes.mesh import Mesh
from cardiotwin.files.meshes.reader import read_mesh
from cardiotwin.files.meshes.vtu import write_mesh
from cardiotwin.files.patients.conditions import choose_condition
from cardiotwin.files.patients.frames import Declaration
from cardiotwin.files.patients.pacing import pacing_columns, read_pacing
from cardiotwin.files.patients.settings import Settings, read_settings
from cardiotwin.files.placement import Vicinity
from cardiotwin.files.recordings.recording import Recording
from cardiotwin.files.tables.reader import OTHER_WORKBOOKS, TABLE_SUFFIXES
from cardiotwin.files.tables.writer import write_table
from cardiotwin.files.units import UNIT_REMEDY

MAX_RECORDINGS = 1000
VOLTAGE_THRESHOLDS_MV = (0.5, 1.5)  # dense scar below the first, healthy above the second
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
    regions_chosen: bool = False  # whether the user picked the ventricles out
    imaging_scar: np.ndarray | None = None  # [node] 0 to 1, NaN where not imaged
    voltage_thresholds_mv: tuple[float, float] = VOLTAGE_THRESHOLDS_MV
    rejected_counts: Mapping[str, int] = field(default_factory=dict)  # by recording; those points are not in it
    declarations: Mapping[str, Declaration] = field(default_factory=dict)  # of the recordings still to be registered


def read_patient(folder: str | Path, state: str | None = None, cycle_length_ms: float | None = None) -> Patient:
    """`state` and `cycle_length_ms` choose among the maps, in place of the keys of patient.toml.

    Maps with a declared frame or surface stay as they were recorded until `cardiotwin.preparation.placed`.
    """
    from cardiotwin.files.recordings.reader import read_recording, read_shell
    from cardiotwin.files.recordings.recording_formats import shell_file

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
    pacing_file = find_entry(folder, "pacing.csv", "pacing.tsv") or _find_other_pacing(folder)
    pacing = read_pacing(pacing_file, files, vicinity) if pacing_file else None
    recordings, notes = [], [*mesh.notes, *fibre_notes(mesh)]
    state = settings.state if state is None else state
    cycle_length_ms = settings.cycle_length_ms if cycle_length_ms is None else cycle_length_ms
    files, left_out = choose_condition(pacing_file or folder, files, pacing or {}, state, cycle_length_ms)
    hashes = _hashes(folder, mesh_file, files, filter(None, [settings_file, pacing_file]))
    rejected_counts, declarations = {}, {}
    for file in files:
        recording, remarks, rejected_counts[file.stem] = read_recording(file, vicinity, pacing, settings.sample_rate_hz)
        recordings.append(recording)
        notes += remarks
        if pacing and file in pacing and (declared := pacing[file].declared):
            if declared.frame and (shell := shell_file(file)):
                declared, ignored = replace(declared, shell_mm=read_shell(shell)), ignored - {shell}
                hashes[f"{file.relative_to(folder).as_posix()} (shell)"] = _sha256([shell])
            if declared.frame and declared.frame.source and not declared.frame.is_automatic:
                hashes[f"{file.relative_to(folder).as_posix()} (alignment)"] = _sha256([declared.frame.source])
            declarations[file.stem] = declared
    if ignored:
        left_out.append(
            f"Ignored {len(ignored)} entries of recordings/ that are no recordings, or share a recording's name."
        )
    scar = imaging_scar(mesh, settings.scar, settings.scar_tags, settings.border_tags) if settings.scar else None
    if scar is not None:
        share = np.mean(scar[mesh.modelled] > BORDER_ZONE)
        notes.append(f"The mesh's scar from imaging marks {share:.0%} of its nodes.")
    low_mv, high_mv = settings.voltage_thresholds_mv or VOLTAGE_THRESHOLDS_MV
    return Patient(
        mesh,
        tuple(recordings),
        settings.surface,
        settings.wall_mm,
        tuple(dict.fromkeys(notes + left_out)),
        hashes,
        regions_chosen=bool(settings.regions),
        imaging_scar=scar,
        voltage_thresholds_mv=(float(low_mv), float(high_mv)),
        rejected_counts=rejected_counts,
        declarations=declarations,
    )


def write_patient(
    folder: str | Path,
    mesh: Mesh,
    recordings: Sequence[Recording],
    imaging_scar: np.ndarray | None = None,
    voltage_thresholds_mv: tuple[float, float] = VOLTAGE_THRESHOLDS_MV,
) -> None:
    """Writes heart.vtu, recordings/*.csv and pacing.csv, in the mesh file's unit; and patient.toml if it is needed."""
    names = [recording.name for recording in recordings]
    if len(set(map(folded, names))) < len(names) or any(Path(name).name != name or name[:1] in "." for name in names):
        raise InputError(f"{folder}: the recordings {listing(names)} cannot name files. Give plain, distinct names.")

    def coordinates(points_mm: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip("xyz", points_mm.T / mesh.mm_per_unit, strict=True))

    with atomic_folder(folder, _MARKER) as fresh:
        (fresh / _MARKER).touch()
        write_mesh(fresh / "heart.vtu", mesh, {} if imaging_scar is None else {"scar": np.asarray(imaging_scar, float)})
        settings = "" if imaging_scar is None else 'scar = "scar"\n'
        if tuple(voltage_thresholds_mv) != VOLTAGE_THRESHOLDS_MV:
            settings += f"voltage_thresholds_mv = {[float(value) for value in voltage_thresholds_mv]}\n"
        if settings:
            (fresh / "patient.toml").write_text(settings, "utf-8")
        for recording in recordings:
            optional = {"scar": recording.silent, "repolarization_ms": recording.repolarization_ms}
            optional["bipolar_mv"] = recording.bipolar_mv
            known = {name: values for name, values in optional.items() if np.isfinite(values).any()}
            columns = {**coordinates(recording.points_mm), "lat_ms": recording.lat_ms, **known}
            write_table(fresh / "recordings" / f"{recording.name}.csv", columns)
        write_table(fresh / "pacing.csv", pacing_columns(recordings, mesh.mm_per_unit))


def lay_out_patient(paths: Sequence[Path], folder: Path) -> list[str]:
    """Copies loose files, and those in folders, into a new or empty patient folder. Returns what each was taken for."""
    from cardiotwin.files.patients.layout import lay_out

    return lay_out(paths, Path(folder))


def _find_mesh(folder: Path) -> Path:
    from cardiotwin.files.meshes.mesh_formats import COMPLETING, READERS, holds_geometry

    # Half a mesh is still found, so that the message names the missing half.
    for suffixes in (READERS.keys() - COMPLETING, COMPLETING):
        found = [path for path in visible_entries(folder) if path.suffix.lower() in suffixes and path.is_file()]
        if len(found) > 1:
            found = [path for path in found if path.suffix.lower() != ".mat" or holds_geometry(path)]
        if len(found) == 1:
            return found[0]
        if found:
            names = listing(path.name for path in found)
            raise InputError(f"{folder}: holds several meshes ({names}). Name the heart's as `mesh` in patient.toml.")
    raise InputError(f"{folder}: holds no mesh ({', '.join(READERS)}). Add one, or name it as `mesh` in patient.toml.")


def _find_other_pacing(folder: Path) -> Path | None:
    """A table that is saved or named a little differently must not make way for estimated sites."""
    if workbook := find_entry(folder, "pacing.xlsx"):
        return workbook
    found = [path for path in visible_entries(folder) if "pacing" in folded(path.stem) and path.is_file()]
    for path in found:
        if path.suffix.lower() in (*TABLE_SUFFIXES, *OTHER_WORKBOOKS, ".txt"):
            raise InputError(f"{path}: looks like the pacing table. Save it as pacing.csv, or move it away.")
    return None


def _find_recordings(folder: Path) -> tuple[list[Path], set[Path]]:
    """The recordings' files by name, and any other entries beside them."""
    from cardiotwin.files.recordings.recording_formats import READERS, choose_recordings

    place = find_entry(folder, "recordings")
    files, spare = choose_recordings(visible_entries(place) if place and place.is_dir() else [])
    if not files:
        raise InputError(
            f"{folder}: has no recordings. Put a file for each mapped beat ({', '.join(READERS)}) into its folder "
            "recordings/, or let `cardiotwin init` lay the files out."
        )
    check_limit(place, len(files), MAX_RECORDINGS, "recordings")
    return files, set(spare)


def _hashes(folder: Path, mesh_file: Path, files: Sequence[Path], others: Iterable[Path]) -> dict[str, str]:
    """The mesh and a recording's companions go by neutral names: their own may hold the patient's."""
    from cardiotwin.files.meshes.mesh_formats import mesh_files, neutral_names
    from cardiotwin.files.recordings.recording_formats import companions

    groups = {name: [path] for path, name in neutral_names(mesh_files(mesh_file), "heart").items()}
    groups |= {path.relative_to(folder).as_posix(): [path] for path in (*others, *files)}
    for path in files:
        if parts := companions(path):
            groups[f"{path.relative_to(folder).as_posix()} (companions)"] = parts
    return {name: _sha256(paths) for name, paths in groups.items()}


def _sha256(paths: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
