"""Activation and repolarisation times from transmembrane potentials."""

from collections.abc import Callable

import numpy as np

ACTIVATION_MV, REPOLARIZATION_MV = -30.0, -70.0
_REST_MV, _AMPLITUDE_MV = -80.0, 100.0
_EXCITABLE_MV = -45.0  # noise on the downstroke of an earlier beat is no upstroke: that starts from below this
_QUIET_MS = 30.0  # without a new activation for this long, the wave is over
_CHUNK_VALUES = 1 << 22


def by_chunks(function: Callable[[np.ndarray], np.ndarray], signals: np.ndarray) -> np.ndarray:
    """Applies a function of [time, point] to a few points at a time, so that a long movie may stay on disk."""
    step = max(1, _CHUNK_VALUES // len(signals))
    starts = range(0, signals.shape[1], step)
    return np.hstack([function(np.array(signals[:, start : start + step], np.float32)) for start in starts])


def some_points(signals: np.ndarray) -> np.ndarray:
    return np.array(signals[:, :: signals.shape[1] // 1000 + 1], np.float32)


def rests_like_a_cell(signals_mv: np.ndarray) -> bool:
    """Whether the signals are transmembrane potentials in mV."""
    sample_mv = some_points(signals_mv)
    lowest_mv = np.fmin.reduce(sample_mv, axis=0, initial=np.inf)
    resting = (lowest_mv > -130) & (lowest_mv < -55)
    if resting.sum() <= np.isfinite(lowest_mv).sum() / 2:
        return False
    # Electrograms in counts may dip as low, but each to its own depth and only in passing.
    alike = np.ptp(np.quantile(lowest_mv[resting], [0.25, 0.75])) < 5
    return bool(alike or np.mean(sample_mv[:, resting] < lowest_mv[resting] + 10) > 0.15)


def reduce_waveforms(time_ms: np.ndarray, potential_mv: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From potentials [time, point] to `lat_ms`, `repolarization_ms` and `silent`, each [point]."""
    lat_ms, repolarization_ms, silent = by_chunks(lambda chunk: _reduce(time_ms, chunk), potential_mv)
    if (lat_ms > time_ms[-1] - max(_QUIET_MS, time_ms[-1] - time_ms[-2])).any():
        silent[silent == 1] = np.nan  # the wave may yet have reached them
    return lat_ms, repolarization_ms, silent


def _reduce(time_ms: np.ndarray, potential_mv: np.ndarray) -> np.ndarray:
    potential_mv[np.isinf(potential_mv)] = np.nan
    excited = potential_mv >= ACTIVATION_MV
    activated = excited & np.logical_or.accumulate(potential_mv < _EXCITABLE_MV)
    recovered = (potential_mv <= REPOLARIZATION_MV) & np.logical_or.accumulate(activated)
    lat_ms = _crossing_ms(time_ms, potential_mv, activated, ACTIVATION_MV)
    repolarization_ms = _crossing_ms(time_ms, potential_mv, recovered, REPOLARIZATION_MV)
    silent = np.where(excited.any(axis=0), 0.0, np.where(np.isnan(potential_mv).any(axis=0), np.nan, 1.0))
    return np.stack([lat_ms, repolarization_ms, silent])


def _crossing_ms(time_ms: np.ndarray, potential_mv: np.ndarray, crossed: np.ndarray, level_mv: float) -> np.ndarray:
    """When each point passes the level, between its first `crossed` frame and the one before."""
    points = np.flatnonzero(crossed.any(axis=0))
    frame = crossed.argmax(axis=0)[points]
    before, after = _logit(potential_mv[frame - 1, points]), _logit(potential_mv[frame, points])
    share = (_logit(np.array(level_mv)) - before) / (after - before)
    crossing_ms = np.full(potential_mv.shape[1], np.nan)
    crossing_ms[points] = time_ms[frame - 1] + share * (time_ms[frame] - time_ms[frame - 1])
    return crossing_ms


def _logit(potential_mv: np.ndarray) -> np.ndarray:
    """The upstroke is a sigmoid, so this is nearly linear in time. Within 1 mV of either end there is only noise."""
    share = np.clip((potential_mv.astype(float) - _REST_MV) / _AMPLITUDE_MV, 0.01, 0.99)
    return np.log(share / (1 - share))
