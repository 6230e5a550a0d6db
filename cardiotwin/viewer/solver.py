"""The viewer's use of the solver."""

import threading
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np

from cardiotwin.files import Sites
from cardiotwin.simulation import Outcome, Protocol, simulate, tissue_of
from cardiotwin.simulation.twin import volume_of
from cardiotwin.twin.beat import pace
from cardiotwin.twin.twin import Twin
from cardiotwin.viewer import scratch

MAX_COMPARED_NODES = 60_000

# Where numba has only its own thread pool, two threads that use it at once abort the process.
ONE_AT_A_TIME = threading.RLock()


def is_simulated(twin: Twin | None) -> bool:
    """Whether each of its forecasts is a run of the solver."""
    return twin is not None and twin.summary.forecaster == "solver"


def turn_for(twin: Twin | None) -> AbstractContextManager[object]:
    return ONE_AT_A_TIME if is_simulated(twin) else nullcontext()


@dataclass(frozen=True, eq=False)
class Check:
    """One beat at nodes throughout the wall, NaN where they do not activate."""

    points_mm: np.ndarray
    forecast_ms: np.ndarray
    solved_ms: np.ndarray
    outcome: Outcome


def check_against_solver(twin: Twin, sites: Sites) -> Check:
    """Runs the beat as `cardiotwin simulate --twin` does. Where time zero is unknown, it takes the forecast's."""
    volume = volume_of(twin)
    with scratch.folder() as folder, ONE_AT_A_TIME:
        outcome = simulate(volume, tissue_of(volume)[0], sites, folder / "beat.npz", Protocol(), frame_ms=None)
        with np.load(folder / "beat.npz") as stored:
            solved_ms = stored["lat_ms"][0]
    nodes = np.random.default_rng(0).permutation(np.flatnonzero(volume.modelled))[:MAX_COMPARED_NODES]
    points_mm = volume.points_mm[nodes]
    forecast = pace(twin.forecaster.probe(points_mm), sites.points_mm, sites.delay_ms, 1.0)
    later_ms = solved_ms[nodes] - forecast.lat_ms
    shift_ms = 0 if twin.summary.time_zero_known or np.isnan(later_ms).all() else np.nanmedian(later_ms)
    return Check(points_mm, forecast.lat_ms, solved_ms[nodes] - shift_ms, outcome)
