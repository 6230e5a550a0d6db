"""The twin folder. It stands alone, holds no pickle, and appears whole or not at all."""

import json
from dataclasses import asdict, replace
from pathlib import Path

from cardiotwin.errors import InputError
from cardiotwin.files import atomic_folder, check_output_folder, read_mesh, write_mesh
from cardiotwin.records import load_record, save_record
from cardiotwin.twin.forecasters import FORECASTERS
from cardiotwin.twin.migration import StudyOfFormat1
from cardiotwin.twin.study import Study
from cardiotwin.twin.summary import FORMAT_VERSION, Summary
from cardiotwin.twin.twin import Twin

FILES = "summary.json", "tissue.vtu", "forecaster.npz", "study.npz", "report.html"
SUMMARY, TISSUE, FORECASTER, STUDY, REPORT = FILES


def twin_files(folder: Path) -> list[Path]:
    return [folder / name for name in FILES]


def check_twin_folder(folder: Path) -> None:
    """Refuses, before any work, a folder that `save_twin` would not replace."""
    check_output_folder(folder, FORECASTER)


def save_twin(twin: Twin, folder: str | Path) -> None:
    from cardiotwin.report.page import render_report  # forecasting from a stored twin needs no plotting library

    with atomic_folder(folder, FORECASTER) as fresh:
        write_mesh(fresh / TISSUE, twin.mesh, twin.tissue)
        save_record(fresh / FORECASTER, twin.forecaster)
        save_record(fresh / STUDY, twin.study)
        (fresh / SUMMARY).write_text(json.dumps(asdict(twin.summary), indent=2, allow_nan=False) + "\n")
        (fresh / REPORT).write_text(render_report(twin), "utf-8", "replace")


def load_twin(folder: str | Path) -> Twin:
    folder = Path(folder)
    try:
        stored = json.loads((folder / SUMMARY).read_bytes())
        newer = stored["format_version"] > FORMAT_VERSION
        if not newer:
            summary = Summary(**stored)
            kind = FORECASTERS[summary.forecaster]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{folder}: is not a twin, as it has no sound {SUMMARY}. Give the --out folder of `cardiotwin personalize`."
        ) from error
    if newer:
        raise InputError(
            f"{folder}: is a twin of format {stored['format_version']}, from a newer release. Upgrade cardiotwin."
        )
    mesh, forecaster = read_mesh(folder / TISSUE), load_record(folder / FORECASTER, kind)
    if summary.format_version == 1:
        study = load_record(folder / STUDY, StudyOfFormat1).upgraded(forecaster.wall)
    else:
        study = load_record(folder / STUDY, Study)
    return Twin(mesh, mesh.point_data, forecaster, replace(summary, format_version=FORMAT_VERSION), study)
