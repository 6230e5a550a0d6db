"""From the example, a folder or uploaded files to a case."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Protocol

from cardiotwin.demo.example import example_patient
from cardiotwin.errors import InputError
from cardiotwin.files import Patient, lay_out_patient, read_patient
from cardiotwin.files.folders import find_entry
from cardiotwin.files.tables.writer import write_table
from cardiotwin.inspection import inspect_patient
from cardiotwin.preparation import heart_of, placed
from cardiotwin.storage import FORECASTER, SUMMARY, load_twin
from cardiotwin.viewer import scratch
from cardiotwin.viewer.case import Case
from cardiotwin.viewer.solver import ONE_AT_A_TIME

UPLOADED = "Uploaded files"


class Upload(Protocol):
    name: str  # with its folders, if a whole folder was chosen

    def getvalue(self) -> bytes: ...


def is_twin(folder: Path) -> bool:
    return (folder / FORECASTER).exists() or ((folder / SUMMARY).exists() and not find_entry(folder, "recordings"))


def open_example() -> Case:
    return _of_patient("Virtual patient", _example())


def open_folder(folder: Path, name: str | None = None) -> Case:
    if not folder.is_dir():
        raise InputError(f"{folder}: is not a folder. Give a twin's folder or a patient's.")
    name = name or folder.resolve().name
    if not is_twin(folder):
        return _of_patient(name, read_patient(folder))
    twin = load_twin(folder)
    case = Case(name, twin.mesh, twin.heart, twin.recordings, twin.summary.notes)
    case.adopt(twin)
    return case


def opener(folder: Path) -> Callable[[], Case]:
    """Gives each tab a case of its own. The first is opened at once, so that a bad folder is refused at the start."""
    ready, folder = [open_folder(folder)], folder.resolve()
    return lambda: ready.pop() if ready else open_folder(folder)


def open_uploads(uploads: Sequence[Upload], settings: Mapping[str, str], pacing: Mapping[str, list[object]]) -> Case:
    """Loose files, or a whole folder. `settings` are the TOML values of a patient.toml, `pacing` a pacing.csv."""
    with stored(uploads) as (root, paths):
        folder, name = Path(os.path.commonpath([path.parent for path in paths])), UPLOADED
        if folder != root / "loose":
            name = folder.name
        if is_twin(folder):
            return open_folder(folder, name)
        if settings:
            if find_entry(folder, "patient.toml"):
                raise InputError("patient.toml: is among the files, and settings are chosen too. Give one of them.")
            lines = (f"{key} = {value}\n" for key, value in settings.items())
            (folder / "patient.toml").write_text("".join(lines), "utf-8")
        if pacing:
            if table := find_entry(folder, "pacing.csv", "pacing.tsv", "pacing.xlsx"):
                raise InputError(f"{table.name}: is among the files, and maps are described too. Give one of them.")
            write_table(folder / "pacing.csv", pacing)
        if (recordings := find_entry(folder, "recordings")) and recordings.is_dir():
            return open_folder(folder, name)
        roles = lay_out_patient([folder], root / "patient")
        try:
            case = open_folder(root / "patient", name)
        except InputError as error:  # it names a copy, so say which of the user's files that is
            named = [role for role in roles if f"{Path(role.rpartition(': ')[2])}" in str(error).partition(": ")[0]]
            raise InputError(" ".join([str(error), *(f"({role})" for role in named)])) from error
        case.understood += [_without(root, role) for role in roles]
        return case


@contextmanager
def stored(uploads: Sequence[Upload]) -> Iterator[tuple[Path, list[Path]]]:
    """A private folder and the uploads in it, for as long as it takes to read them. Messages leave the folder out."""
    with scratch.folder() as root:
        try:
            yield root, [_store(upload, root / "loose") for upload in uploads]
        except (InputError, OSError) as error:
            raise InputError(_without(root, str(error))) from error


def _store(upload: Upload, folder: Path) -> Path:
    path = folder.joinpath(*PurePosixPath(upload.name.replace("\\", "/")).parts)
    if not upload.name.isprintable() or folder.resolve() not in path.resolve().parents:
        raise InputError(f"{upload.name!r}: is not a usable name for a file. Rename it.")
    if path.exists():
        raise InputError(f"{upload.name}: was given twice. Remove one, or rename it.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(upload.getvalue())
    return path


def _without(root: Path, message: str) -> str:
    for folder in (root / "loose", root / "patient", root):
        message = message.replace(f"{folder}{os.sep}", "").replace(str(folder), UPLOADED)
    return message


def _of_patient(name: str, patient: Patient) -> Case:
    heart = heart_of(patient)
    patient = placed(patient, heart)
    return Case(name, patient.mesh, heart, patient.recordings, inspect_patient(patient, heart), patient)


@cache
def _example() -> Patient:
    with ONE_AT_A_TIME:
        return example_patient()[0]
