"""A cohort on disk: one file per patient, each with a heart of its own, so any split of files is a split by heart."""

import json
from concurrent.futures import as_completed
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from cardiotwin.cohort.patient import VirtualPatient, random_patient
from cardiotwin.errors import InputError
from cardiotwin.files import atomic_file
from cardiotwin.records import load_record, save_record
from cardiotwin.workers import open_workers

FORMAT_VERSION = 1
MANIFEST = "cohort.json"
VALIDATION_EVERY = 20


@dataclass(frozen=True)
class Cohort:
    seed: int
    training: list[Path]
    validation: list[Path]


def make_cohort(
    folder: Path, patients: int, seed: int = 0, workers: int | None = None, scheduler: str | None = None
) -> Cohort:
    """Simulates the patients that `folder` still lacks. Patient n depends on the seed and n alone."""
    if (folder / MANIFEST).exists():
        if (stored := open_cohort(folder).seed) != seed:
            raise InputError(f"{folder}: holds the cohort of seed {stored}. Pass that seed, or choose another folder.")
    elif folder.exists() and any(folder.glob("[!.]*")):
        raise InputError(f"{folder}: is not empty and holds no cohort. Choose a new or empty folder.")
    else:
        folder.mkdir(parents=True, exist_ok=True)
        with atomic_file(folder / MANIFEST) as path:
            path.write_text(json.dumps({"format_version": FORMAT_VERSION, "seed": seed}))
    missing = [index for index in range(patients) if not _path(folder, index).exists()]
    with open_workers(workers, scheduler) as executor:
        pending = {executor.submit(random_patient, seed, index): index for index in missing}
        for done in tqdm(as_completed(pending), "patients", patients, initial=patients - len(missing), disable=None):
            target = _path(folder, pending.pop(done))
            target.parent.mkdir(exist_ok=True)
            with atomic_file(target) as path:
                save_record(path, done.result())
    return open_cohort(folder)


def open_cohort(folder: Path) -> Cohort:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        version, seed = int(manifest["format_version"]), int(manifest["seed"])
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{folder}: has no readable {MANIFEST}. Make a cohort with `cardiotwin cohort`.") from error
    if version > FORMAT_VERSION:
        raise InputError(f"{folder}: is a cohort of format {version}, from a newer release. Upgrade cardiotwin.")
    return Cohort(seed, *(sorted((folder / split).glob("patient-*.npz")) for split in ("training", "validation")))


def load_patient(path: Path) -> VirtualPatient:
    return load_record(path, VirtualPatient)


def _path(folder: Path, index: int) -> Path:
    return folder / ("validation" if index % VALIDATION_EVERY == 1 else "training") / f"patient-{index:05}.npz"
