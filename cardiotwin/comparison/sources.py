"""The patients of a comparison: patient folders, folders of them, and cohorts."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from cardiotwin.cohort.recordings import STANDARD_PROTOCOLS
from cardiotwin.cohort.store import MANIFEST, load_patient, open_cohort
from cardiotwin.comparison.cases import Case, folder_cases, virtual_case
from cardiotwin.comparison.runner import Source
from cardiotwin.errors import InputError
from cardiotwin.files.folders import find_entry, visible_entries


def find_sources(folders: Sequence[Path], largest_size: int, splits: int, setting: str, seed: int) -> list[Source]:
    """A cohort gives its validation patients, on which no model trains, recorded in the `setting`."""
    loaders = {}
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"{folder}: is not a folder. Give patient folders, a folder of them, or a cohort.")
        if (folder / MANIFEST).exists():
            for path in open_cohort(folder).validation:
                name = Path(os.path.abspath(folder), path.stem)  # noqa: PTH100 - a link keeps its own name
                loaders[name] = partial(_cohort_cases, path, largest_size, setting, seed)
            continue
        inner = [path for path in visible_entries(folder) if path.is_dir()]
        is_study = not find_entry(folder, "recordings") and any(find_entry(path, "recordings") for path in inner)
        for patient in inner if is_study else [folder]:
            name = Path(os.path.abspath(patient))  # noqa: PTH100
            loaders[name] = partial(folder_cases, patient, largest_size, splits, seed)
    if not loaders:
        raise InputError(f"{folders[0]}: has no validation patients. Add more with `cardiotwin cohort`.")
    shared = os.path.commonpath([path.parent for path in loaders])
    return [Source(path.relative_to(shared).as_posix(), load) for path, load in loaders.items()]


def _cohort_cases(path: Path, largest_size: int, setting: str, seed: int) -> tuple[list[Case], list[str]]:
    rng = np.random.default_rng([seed, *path.stem.encode()])
    return [virtual_case(rng, load_patient(path), replace(STANDARD_PROTOCOLS[setting], beats=largest_size))], []
