"""Fits one method to one case, and scores its forecasts."""

import time
from dataclasses import dataclass, replace

import numpy as np
import torch

from cardiotwin.comparison.cases import Case, Waveforms
from cardiotwin.files import Recording
from cardiotwin.methods.background import Background
from cardiotwin.methods.held_out import check, hold_out, interval_widening
from cardiotwin.methods.registry import Options, prepare_method
from cardiotwin.methods.rhythms import AnyRhythm
from cardiotwin.twin.beat import pace
from cardiotwin.twin.forecasters import Forecaster
from cardiotwin.twin.recurrent import RecurrentForecaster
from pde_sim.cell import AMPLITUDE_MV, REST_MV

FLAT_BELOW = 0.05  # standard deviation, on the scale 0 to 1, of a frame or a trace that holds no wave
_warm: set[str] = set()


@dataclass(frozen=True)
class Scores:
    """Means over the queries. NaN where the data or the method give none."""

    lat_mae_ms: float
    lat_cc: float
    coverage: float
    mse: float
    spatial_cc: float
    temporal_cc: float
    scar_dice: float
    false_scar: float
    adapt_seconds: float
    forecast_seconds: float  # per beat
    solver_calls: int


@dataclass(frozen=True)
class Outcome:
    scores: Scores
    example_ms: np.ndarray  # the first query's forecast at its timed points, on its clock


def run_case(case: Case, name: str, size: int, options: Options) -> Outcome:
    supports = case.supports[:size]
    if name not in _warm:  # the first fit in a process loads compiled code, which is not the method's cost
        brief = prepare_method(name, case.heart, replace(options, evaluations=1))
        AnyRhythm(brief, case.heart, Background()).fit(supports)
        _warm.add(name)
    method = AnyRhythm(prepare_method(name, case.heart, options), case.heart, case.background)
    started = time.perf_counter()
    forecaster = method.fit(supports)
    adapted = time.perf_counter()
    if case.shows_first_frames and isinstance(forecaster, RecurrentForecaster):
        forecaster = forecaster.shown(case.queries)
    zero_known = any(support.timed_from_stimulus for support in supports)
    beats = [check(forecaster, query, zero_known) for query in case.queries]
    forecast_seconds = (time.perf_counter() - adapted) / len(beats)

    coverage = np.nan
    if np.isfinite(beats[0].half_width_ms).all():  # widened as a twin's interval is
        least = method.least_widening  # of the fit above, before the held-out fits set theirs
        widening = max(least, interval_widening(hold_out(method, supports), zero_known)) if method.adapts else 1.0
        coverage = float(np.mean([np.mean(beat.errors_ms <= widening * beat.half_width_ms) for beat in beats]))
    shifts_ms = [
        beat.measured_ms[0] - query.lat_ms[np.isfinite(query.lat_ms)][0]
        for beat, query in zip(beats, case.queries, strict=True)
    ]
    movies = [_movie_scores(forecaster, *beat) for beat in zip(case.queries, case.waveforms, shifts_ms, strict=False)]
    mse, spatial_cc, temporal_cc = np.mean(movies or [(np.nan, np.nan, np.nan)], axis=0).tolist()
    found = forecaster.probe(case.scar_points_mm).scar_probability > 0.5
    scores = Scores(
        lat_mae_ms=float(np.mean([beat.errors_ms.mean() for beat in beats])),
        lat_cc=float(np.mean([correlation(beat.forecast_ms, beat.measured_ms) for beat in beats])),
        coverage=coverage,
        mse=mse,
        spatial_cc=spatial_cc,
        temporal_cc=temporal_cc,
        scar_dice=2 * np.sum(found & case.scar) / (found.sum() + case.scar.sum()) if case.scar.any() else np.nan,
        false_scar=float(found[~case.scar].mean()),
        adapt_seconds=adapted - started,
        forecast_seconds=forecast_seconds,
        solver_calls=method.solver_calls,
    )
    return Outcome(scores, beats[0].forecast_ms - shifts_ms[0])


def correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Pearson's r along the last axis; zero if either is constant."""
    first, second = (values - values.mean(-1, keepdims=True) for values in (first, second))
    return (first * second).sum(-1) / (np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1) + 1e-9)


def movie_scores(forecast: np.ndarray, truth: np.ndarray) -> tuple[float, float, float]:
    """MSE, and correlation across points and across time, for (time, point) on the scale 0 to 1."""
    spatial, temporal = (
        correlation(f, t)[t.std(-1) > FLAT_BELOW] for f, t in ((forecast, truth), (forecast.T, truth.T))
    )
    return float(np.mean((forecast - truth) ** 2)), _mean(spatial), _mean(temporal)


def _movie_scores(
    forecaster: Forecaster, query: Recording, waveforms: Waveforms, shift_ms: float
) -> tuple[float, float, float]:
    beat = pace(forecaster.probe(waveforms.points_mm), query.site_mm[None], np.zeros(1), widening=1)
    forecast_mv = beat.at_mv(torch.tensor(waveforms.time_ms + shift_ms, dtype=torch.float32))
    return movie_scores(*((mv.astype(float) - REST_MV) / AMPLITUDE_MV for mv in (forecast_mv, waveforms.potential_mv)))


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan
