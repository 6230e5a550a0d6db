"""Times from unipolar electrograms [frame, lead]: activation at the steepest fall of the QRS complex, and recovery at
the steepest rise of the T wave, whatever its sign (Wyatt's rule)."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from cardiotwin.files.recordings.waveforms import by_chunks, some_points

_MAX_STEP_MS = 5.0  # a downstroke lasts about this long
_SPIKE_MS = 5.0  # a median this wide removes a stimulus artefact and leaves a downstroke as it is
_QRS_BLUR_MS, _T_BLUR_MS = 1.0, 6.0
_HALF_QRS_MS = 160.0  # no lead activates further than this from the median lead
_QRS_TAIL_MS = 40.0  # before the first activation and after the last
_LONGEST_INTERVAL_MS = 650.0
_T_OVER, _T_TAIL_MS = 0.4, 25.0  # the T wave ends this long after it has sunk to this share of its height
_STRONG = 0.6  # of a lead's steepest fall
_MAX_STRONG_FALLS = 3  # within one beat; mains hum and noise have more
_SOUND_AMPLITUDES = (0.02, 15.0)  # of the median lead's
_CLIPPED_MS = 10.0


def fault(time_ms: np.ndarray, signals: np.ndarray) -> str | None:
    """Why these signals cannot be timed as electrograms, with the remedy."""
    sample = _sample(signals)
    span = np.ptp(sample, axis=0)
    if not span.any():
        return "its signals are all flat or NaN, so it has no valid activation time. Remove it."
    if np.mean((sample[0] - sample.min(axis=0) < 0.1 * span)[span > 0.1 * span.max()]) > 0.8:
        return "its signals only rise from rest, like action potentials, but do not rest near -80. Give them in mV."
    if (step_ms := _step_ms(time_ms)) > _MAX_STEP_MS or len(time_ms) < 10:
        return (
            f"{len(time_ms)} samples, {step_ms:g} ms apart, are too few to time electrograms. Give them at 200 Hz or "
            "more, and check `sample_rate_hz`."
        )
    return None


def activation_ms(time_ms: np.ndarray, signals: np.ndarray, qrs_ms: tuple[float, float]) -> np.ndarray:
    """In the marked QRS complex, or else in the first beat. NaN at bad leads."""
    step_ms, sample = _step_ms(time_ms), _sample(signals)
    window = (time_ms >= qrs_ms[0]) & (time_ms <= qrs_ms[1])
    if window.sum() < 5:
        window = abs(time_ms - _first_beat_ms(time_ms, _falls(sample, step_ms))) <= _HALF_QRS_MS
    amplitudes = np.ptp(sample[window], axis=0)
    low, high = np.multiply(_SOUND_AMPLITUDES, np.median(amplitudes[amplitudes > 0]))

    def times_ms(leads: np.ndarray) -> np.ndarray:
        falls, beat = _falls(leads, step_ms)[window], leads[window]
        strong = falls > _STRONG * falls.max(axis=0)
        amplitude = np.ptp(beat, axis=0)
        clipped = [(beat == end) & (abs(end - beat[0]) > 0.2 * amplitude) for end in (beat.min(0), beat.max(0))]
        sound = (amplitude > low) & (amplitude < high) & (np.sum(strong[1:] & ~strong[:-1], 0) <= _MAX_STRONG_FALLS)
        sound &= np.sum(clipped, axis=1).max(axis=0) * step_ms < max(_CLIPPED_MS, 4 * step_ms)
        return np.where(sound, _peak_ms(time_ms[window], falls), np.nan)

    return _per_lead(times_ms, signals)


def recovery_ms(time_ms: np.ndarray, signals: np.ndarray, lat_ms: np.ndarray) -> np.ndarray:
    """NaN throughout unless the recording holds the whole T wave."""
    unknown = np.full(len(lat_ms), np.nan)
    if np.isnan(lat_ms).all():
        return unknown
    first_ms, middle_ms, last_ms = np.nanquantile(lat_ms, [0.02, 0.5, 0.98])
    window = np.flatnonzero((time_ms > last_ms + _QRS_TAIL_MS) & (time_ms < middle_ms + _LONGEST_INTERVAL_MS))
    if len(window) < 5:
        return unknown
    step_ms, sample = _step_ms(time_ms), _sample(signals)
    baseline = sample[np.searchsorted(time_ms, first_ms - _QRS_TAIL_MS)]
    height = ndimage.gaussian_filter1d(np.median(abs(sample[window] - baseline), axis=1), _T_BLUR_MS / step_ms)
    highest = np.maximum.accumulate(height)
    over = (height < _T_OVER * highest) & (highest > 0.5 * np.quantile(height, 0.8))
    end = over.argmax() + round(_T_TAIL_MS / step_ms)
    if not over.any() or end > len(window):
        return unknown
    window = window[:end]

    def times_ms(leads: np.ndarray) -> np.ndarray:
        return _peak_ms(time_ms[window], _slopes(leads, _T_BLUR_MS / step_ms)[window])

    return np.where(np.isnan(lat_ms), np.nan, _per_lead(times_ms, signals))


def _step_ms(time_ms: np.ndarray) -> float:
    return float(np.median(np.diff(time_ms)))


def _usable(leads: np.ndarray) -> np.ndarray:
    """Leads with gaps become flat."""
    return np.where((abs(leads) < 1e15).all(axis=0), leads, 0)


def _sample(signals: np.ndarray) -> np.ndarray:
    return _usable(some_points(signals))


def _per_lead(function: Callable[[np.ndarray], np.ndarray], signals: np.ndarray) -> np.ndarray:
    return by_chunks(lambda leads: function(_usable(leads)), signals)


def _slopes(leads: np.ndarray, blur: float) -> np.ndarray:
    return ndimage.gaussian_filter1d(leads, np.clip(blur, 0.5, len(leads)), axis=0, order=1, mode="nearest")


def _falls(leads: np.ndarray, step_ms: float) -> np.ndarray:
    width = min(2 * round(_SPIKE_MS / step_ms / 2 - 0.01) + 1, len(leads) | 1)
    # SciPy's median is far quicker in one dimension, so the leads go through it end to end.
    padded = np.pad(leads.T, ((0, 0), (width, width)), mode="reflect")
    despiked = ndimage.median_filter(padded.ravel(), width).reshape(padded.shape)[:, width:-width].T
    return -_slopes(despiked, _QRS_BLUR_MS / step_ms)


def _first_beat_ms(time_ms: np.ndarray, falls: np.ndarray) -> float:
    strong = falls > _STRONG * falls.max(axis=0).clip(min=1e-30)
    return float(np.median(time_ms[strong.argmax(axis=0)[strong.any(axis=0)]])) if strong.any() else time_ms[0]


def _peak_ms(time_ms: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each column's maximum, on a parabola through three frames. NaN if it is not positive, or lies at either end."""
    frame = values.argmax(axis=0)
    inner = frame.clip(1, len(values) - 2)
    before, peak, after = (np.take_along_axis(values, inner[None] + shift, axis=0)[0] for shift in (-1, 0, 1))
    offset = 0.5 * (after - before) / np.maximum(2 * peak - before - after, 1e-30)
    return np.where((frame == inner) & (peak > 0), np.interp(inner + offset, np.arange(len(time_ms)), time_ms), np.nan)
