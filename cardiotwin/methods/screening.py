"""Finds recordings that cannot be what they claim, so that they are named and do not bend the twin."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from cardiotwin.errors import InputError
from cardiotwin.files import Recording
from cardiotwin.files.recordings.recording import INTRINSIC, REENTRANT, RHYTHMS
from cardiotwin.methods.held_out import check, hold_out, site_groups
from cardiotwin.methods.registry import Method
from cardiotwin.twin.study import HeldOut

SPEED_RANGE_M_S = (0.02, 20.0)  # far beyond any muscle, so that only a wrong unit lies outside
DURATION_RANGE_MS = (20.0, 1000.0)
MIN_POINTS, MIN_REACH_MM = 8, 15.0  # with less, a recording is too slight to judge
MIN_INTRINSIC_POINTS, INTRINSIC_SPREAD_MS = 20, (2.0, 1000.0)
TYPICAL_SPEED_M_S = 0.5
SUSPECT_FROM = 0.3  # unexplained share from which a recording is tested against the others
SURPRISE_FROM = 1.5  # its typical error, in half-widths of the interval, or else in the others' errors
GROSS_SURPRISE_FROM = 3.5  # from here on, a tissue that explains it is likelier invented than found
IRRECONCILABLE_FROM = 0.2  # its unexplained share even when the fit includes it
CONTRADICTION_RATIO = 3.0  # of its unexplained share to theirs
POOR_FROM = 0.55


@dataclass(frozen=True)
class Screened:
    recordings: list[Recording]
    held_out: list[HeldOut]
    warnings: list[str]


def screen(method: Method, paced: Sequence[Recording], faults: dict[str, str]) -> Screened:
    """Tests the sound, paced recordings against each other. `faults` are those already found."""
    # An order that depends on the data alone, so that neither names nor the order of rows change the result.
    kept, faults = sorted(paced, key=lambda r: (*r.site_mm, np.nansum(r.lat_ms))), dict(faults)
    results = hold_out(method, kept) if kept else []
    while method.adapts and len(set(site_groups(kept))) >= 3:
        worst = max(results, key=lambda result: result.unexplained * (len(result.errors_ms) >= MIN_POINTS))
        if worst.unexplained < SUSPECT_FROM:
            break
        suspect = next(recording for recording in kept if recording.name == worst.name)
        others = [recording for recording in kept if recording is not suspect]
        # A sound recording may surprise, as by showing hidden scar, but then some tissue explains it with the rest.
        usual_ms = np.quantile(np.concatenate([r.errors_ms for r in results if r is not worst]), 0.75)
        surprise = np.median(worst.errors_ms / np.nan_to_num(worst.half_width_ms, nan=usual_ms + 1e-3))
        if surprise < SURPRISE_FROM or (
            surprise < GROSS_SURPRISE_FROM
            and check(method.fit(kept), suspect, zero_known=True).unexplained < IRRECONCILABLE_FROM
        ):
            break
        # The suspect spoils the others' forecasts too, so they are judged again without it.
        other_results = hold_out(method, others)
        if worst.unexplained < CONTRADICTION_RATIO * np.median([result.unexplained for result in other_results]):
            break
        faults[worst.name] = (
            f"it contradicts the other recordings, which forecast it {worst.errors_ms.mean():.0f} ms wrong. "
            "Check its pacing site, its stimulus_ms, and that it is this patient's."
        )
        kept, results = others, other_results
    warnings = [f"Left out recording '{name}': {fault}" for name, fault in faults.items()]
    poor = sorted({r.name for r in results if r.unexplained > POOR_FROM and len(r.errors_ms) >= MIN_POINTS})
    if poor and method.adapts:
        warnings.append(
            f"Poorly forecast when held out: {', '.join(map(repr, poor))}. Check the pacing sites. If they are right, "
            "the twin rests on too little to be relied on there: add recordings."
        )
    return Screened(kept, results, warnings)


def sound_recordings(recordings: Sequence[Recording]) -> tuple[list[Recording], dict[str, str]]:
    """Those that are plausible on their own, tidied; and the fault of each other one by name."""
    if not 0 < len(recordings) == len({recording.name for recording in recordings}):
        raise InputError("has no recordings, or two of one name. Give at least one, each with a name of its own.")
    recordings = [_canonical(recording) for recording in recordings]
    faults = {recording.name: fault for recording in recordings if (fault := _own_fault(recording))}
    sound = [recording for recording in recordings if recording.name not in faults]
    if all(recording.rhythm == REENTRANT for recording in sound):
        causes = [f"recording '{name}': {fault}" for name, fault in faults.items()]
        raise InputError(
            " ".join(causes) or "has only re-entrant maps, which give no timing. Add a paced or sinus map."
        )
    return sound, faults


def _canonical(recording: Recording) -> Recording:
    """Rows sorted, with no time where scar is tagged and no repolarisation that is not one."""
    lat_ms = np.where(recording.silent == 1, np.nan, recording.lat_ms)
    duration_ms = recording.repolarization_ms - lat_ms
    sound = (duration_ms >= DURATION_RANGE_MS[0]) & (duration_ms <= DURATION_RANGE_MS[1])
    tidy = replace(recording, lat_ms=lat_ms, repolarization_ms=np.where(sound, recording.repolarization_ms, np.nan))
    return tidy.at(np.lexsort([lat_ms, *recording.points_mm.T]))


def _own_fault(recording: Recording) -> str | None:
    if recording.rhythm not in RHYTHMS:
        return f"its rhythm is '{recording.rhythm}'. Give one of {', '.join(RHYTHMS)}."
    if recording.rhythm == REENTRANT:
        return None
    timed = np.isfinite(recording.lat_ms)
    if not timed.any():
        return "it has no activation time outside scar. Give at least one."
    lat_ms = recording.lat_ms[timed]
    if recording.rhythm == INTRINSIC:
        return _intrinsic_fault(lat_ms)
    sites_mm, delay_ms = recording.stimuli
    distance_mm = (cdist(recording.points_mm[timed], sites_mm) + TYPICAL_SPEED_M_S * delay_ms).min(axis=1)
    if recording.timed_from_stimulus and not 0 <= (middle_ms := np.median(lat_ms)) <= 1000:
        return f"its times lie about {middle_ms:.0f} ms after its stimulus. Correct stimulus_ms, or leave it empty."
    reach_mm, spread_ms = (np.ptp(np.quantile(values, [0.1, 0.9])) for values in (distance_mm, lat_ms))
    if len(lat_ms) < MIN_POINTS or reach_mm < MIN_REACH_MM:
        return None
    if not SPEED_RANGE_M_S[0] * spread_ms <= reach_mm <= SPEED_RANGE_M_S[1] * spread_ms:
        return (
            f"its times differ by {spread_ms:.3g} over {reach_mm:.0f} mm, which no heart does in ms. Give them in ms."
        )
    if np.corrcoef(lat_ms.argsort().argsort(), distance_mm.argsort().argsort())[0, 1] < -1 / np.sqrt(len(lat_ms)):
        return "its times are earliest far from its pacing site. Check the site in pacing.csv."
    return None


def _intrinsic_fault(lat_ms: np.ndarray) -> str | None:
    if len(lat_ms) < MIN_INTRINSIC_POINTS:
        return f"its {len(lat_ms)} times cannot place an intrinsic beat's onsets. Map {MIN_INTRINSIC_POINTS} or more."
    if not INTRINSIC_SPREAD_MS[0] <= (spread_ms := np.ptp(np.quantile(lat_ms, [0.1, 0.9]))) <= INTRINSIC_SPREAD_MS[1]:
        return f"its times differ by {spread_ms:.3g}, which no heart does in ms. Give them in ms."
    return None
