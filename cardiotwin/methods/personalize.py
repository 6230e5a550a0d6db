"""From a patient to a twin, by any method."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.metadata import version
from itertools import count
from pathlib import Path

import numpy as np

from cardiotwin.anatomy import Heart
from cardiotwin.anatomy.description import describe, doubts
from cardiotwin.errors import InputError
from cardiotwin.files import Patient, Recording, read_patient
from cardiotwin.files.recordings.recording import PACED, REENTRANT
from cardiotwin.methods.background import Background
from cardiotwin.methods.held_out import expected_evaluations, interval_widening, mean_error_ms, site_groups
from cardiotwin.methods.registry import EVALUATIONS, Options, prepare_method
from cardiotwin.methods.rhythms import AnyRhythm
from cardiotwin.methods.screening import screen, sound_recordings
from cardiotwin.preparation import heart_of, placed
from cardiotwin.twin.forecasters import FORECASTERS
from cardiotwin.twin.study import Study
from cardiotwin.twin.summary import Summary
from cardiotwin.twin.tissue import data_arrays, tissue_arrays
from cardiotwin.twin.twin import Twin

Progress = Callable[[float], object]


def personalize(
    patient: Patient | str | Path,
    method: str = "meta",
    model: str | Path | None = None,
    *,
    evaluations: int = EVALUATIONS,
    journal: str | Path | None = None,
    progress: Progress | None = None,
) -> Twin:
    """Makes the twin of a patient or patient folder. `model` replaces the shipped weights.

    The rest is for `pvh`: its budget, a file from which it resumes, and a function that is given the share done after
    each evaluation, and may raise to cancel.
    """
    started = time.perf_counter()
    source = "patient" if isinstance(patient, Patient) else str(patient)
    patient = patient if isinstance(patient, Patient) else read_patient(patient)
    heart = heart_of(patient)
    patient = placed(replace(patient, notes=(*patient.notes, describe(heart))), heart)
    options = Options(Path(model) if model else None, evaluations, Path(journal) if journal else None)
    return _fit(source, patient, heart, method, options, progress, started)


def refit(
    twin: Twin,
    recordings: Sequence[Recording],
    method: str = "meta",
    *,
    evaluations: int = EVALUATIONS,
    progress: Progress | None = None,
) -> Twin:
    """A twin of the same heart, from other recordings or by another method."""
    started, summary = time.perf_counter(), twin.summary
    low_mv, high_mv = twin.study.voltage_thresholds_mv
    patient = Patient(
        twin.mesh,
        tuple(recordings),
        notes=tuple(summary.notes),
        hashes=summary.input_sha256,
        imaging_scar=twin.study.imaging_scar,
        voltage_thresholds_mv=(low_mv, high_mv),
    )
    return _fit("twin", patient, twin.heart, method, Options(evaluations=evaluations), progress, started)


def _fit(
    source: str,
    patient: Patient,
    heart: Heart,
    method: str,
    options: Options,
    progress: Progress | None,
    started: float,
) -> Twin:
    try:
        sound, faults = sound_recordings(patient.recordings)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    paced, background = [r for r in sound if r.rhythm == PACED], Background.of(patient, heart, sound)
    if progress:
        done, total = count(1), expected_evaluations(paced, options.evaluations)
        options = replace(options, on_evaluation=lambda: progress(min(next(done) / total, 1)))
    fitter, mesh = AnyRhythm(prepare_method(method, heart, options), heart, background), patient.mesh
    prepared = time.perf_counter()
    screened = screen(fitter.for_held_out(), paced, faults)
    checked = time.perf_counter()
    forecaster = fitter.fit(screened.recordings)
    intrinsic, used = fitter.intrinsic_beats(forecaster), [*screened.recordings, *background.unpaced]
    seconds = {"prepare": prepared - started, "adapt": time.perf_counter() - checked, "held_out": checked - prepared}

    warnings = doubts(heart, mesh.points_mm, mesh.triangles) + screened.warnings
    if not paced:
        warnings.append(
            "No beat is paced, and an intrinsic one cannot tell fast tissue from many onsets. So the speed is largely "
            "assumed, and the error of paced forecasts is unknown. Add a paced map."
        )
    if not fitter.weighs_clues and background.clues(heart, paced):
        warnings.append(f"This model ({method}) does not use voltage, imaging or re-entrant maps.")
    error_ms, several_sites = mean_error_ms(screened.held_out), site_groups(screened.recordings).any()
    zero_known = any(recording.timed_from_stimulus for recording in screened.recordings)
    widening = max(interval_widening(screened.held_out, zero_known), fitter.least_widening)
    summary = Summary(
        method=method,
        forecaster=next(name for name, kind in FORECASTERS.items() if isinstance(forecaster, kind)),
        held_out_lat_mae_ms=error_ms if several_sites else None,
        held_out_block_lat_mae_ms=None if several_sites else error_ms,
        recordings=[
            {
                "name": recording.name,
                "timed_points": int(np.isfinite(recording.lat_ms).sum()),
                "scar_points": int(np.sum(recording.silent == 1)),
                "used": any(kept.name == recording.name for kept in used),
                "rhythm": recording.rhythm,
                "held_out_lat_mae_ms": mean_error_ms([r for r in screened.held_out if r.name == recording.name]),
            }
            for recording in patient.recordings
        ],
        interval_widening=widening if fitter.adapts else 1.0,
        time_zero_known=zero_known,
        warnings=warnings,
        notes=[*patient.notes],
        seconds={name: round(value, 4) for name, value in seconds.items()},
        input_sha256=dict(patient.hashes),
        model_version=fitter.model_version,
        cardiotwin_version=version("cardiotwin"),
        solver_calls=fitter.solver_calls,
        duration_assumed=not any(np.isfinite(r.repolarization_ms).any() for r in used if r.rhythm != REENTRANT),
    )
    study = Study(
        coordinates=heart.coordinates,
        view_axes=heart.view_axes(),
        sites_mm=np.vstack([r.stimuli[0] for r in screened.recordings] or [intrinsic[0].sites_mm]),
        recordings=tuple(patient.recordings),
        held_out=tuple(screened.held_out),
        intrinsic=intrinsic,
        imaging_scar=patient.imaging_scar,
        voltage_thresholds_mv=patient.voltage_thresholds_mv,
    )
    tissue = tissue_arrays(mesh, heart.wall, heart.coordinates, forecaster) | data_arrays(mesh, used)
    return Twin(mesh, tissue, forecaster, summary, study)
