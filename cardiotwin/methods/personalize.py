"""From a patient to a twin, by any method."""

import time
from importlib.metadata import version
from pathlib import Path

import numpy as np

from cardiotwin.anatomy import Heart
from cardiotwin.anatomy.description import describe, doubts
from cardiotwin.errors import InputError
from cardiotwin.files import Patient, read_patient
from cardiotwin.methods.held_out import interval_widening, mean_error_ms, site_groups
from cardiotwin.methods.registry import prepare_method
from cardiotwin.methods.screening import Screened, screen
from cardiotwin.preparation import heart_of
from cardiotwin.twin.forecasters import FORECASTERS
from cardiotwin.twin.summary import Study, Summary
from cardiotwin.twin.tissue import tissue_arrays
from cardiotwin.twin.twin import Twin


def personalize(patient: Patient | str | Path, method: str = "meta", model: str | Path | None = None) -> Twin:
    """Makes the twin of a patient or patient folder. `model` replaces the shipped weights."""
    started = time.perf_counter()
    source = "patient" if isinstance(patient, Patient) else patient
    patient = patient if isinstance(patient, Patient) else read_patient(patient)
    mesh = patient.mesh
    heart = heart_of(patient)
    fitter = prepare_method(method, heart, Path(model) if model else None)
    prepared = time.perf_counter()
    try:
        screened = screen(fitter, patient.recordings)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    checked = time.perf_counter()
    forecaster = fitter.fit(screened.recordings)
    seconds = {"prepare": prepared - started, "adapt": time.perf_counter() - checked, "held_out": checked - prepared}

    error_ms, several_sites = mean_error_ms(screened.held_out), site_groups(screened.recordings).any()
    zero_known = any(recording.timed_from_stimulus for recording in screened.recordings)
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
                "used": any(kept.name == recording.name for kept in screened.recordings),
                "held_out_lat_mae_ms": mean_error_ms([r for r in screened.held_out if r.name == recording.name]),
            }
            for recording in patient.recordings
        ],
        interval_widening=interval_widening(screened.held_out, zero_known) if fitter.adapts else 1.0,
        time_zero_known=zero_known,
        warnings=doubts(heart, mesh.points_mm, mesh.triangles) + screened.warnings,
        notes=[*patient.notes, describe(heart)],
        seconds={name: round(value, 4) for name, value in seconds.items()},
        input_sha256=dict(patient.hashes),
        model_version=fitter.model_version,
        cardiotwin_version=version("cardiotwin"),
    )
    tissue = tissue_arrays(mesh, heart.wall, heart.coordinates, forecaster)
    return Twin(mesh, tissue, forecaster, summary, _study(heart, screened))


def _study(heart: Heart, screened: Screened) -> Study:
    return Study(
        view_axes=heart.view_axes(),
        sites_mm=np.array([recording.site_mm for recording in screened.recordings]),
        measured_ms=np.concatenate([[], *(result.measured_ms for result in screened.held_out)]),
        held_out_ms=np.concatenate([[], *(result.forecast_ms for result in screened.held_out)]),
    )
