"""Lets any method learn from beats with several sources, and from maps that give no timing.

A method knows beats from one site. A point fires with the first front to reach it, so a beat with several sources is
cut into one part per source. The cut depends on the tissue, and so the two are found in turn.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from cardiotwin.anatomy import Heart
from cardiotwin.anatomy.graph import spread_evenly
from cardiotwin.errors import InputError
from cardiotwin.files import Recording
from cardiotwin.files.recordings.recording import INTRINSIC, PACED
from cardiotwin.methods.background import Background
from cardiotwin.methods.onsets import FEW, MANY, Thoroughness, find_onsets
from cardiotwin.methods.registry import Method, Options, prepare_method
from cardiotwin.twin.forecasters import Forecaster
from cardiotwin.twin.paced import Stimulator
from cardiotwin.twin.study import IntrinsicBeat

ROUNDS = 2
CANDIDATES, MOST_POINTS = 256, 400
COLLISION_MS = 3.0  # where two fronts arrive closer together than this, a point is given to neither
LEAST_POINTS = 6  # of a part
# Of measured on expected times. On virtual patients it is above 0.9 with a few onsets, and under 0.85 with twenty.
DOUBTED_SLOPES = (0.75, 0.9)
# Doubted times only repeat what was assumed, yet narrow the interval. These factors restore its coverage on virtual
# patients, for a map that is believed and one that is not.
WIDENING_WITH_PACED, WIDENING_ALONE = (0.9, 1.4), (1.4, 3.5)


class AnyRhythm(Method):
    """`fit` takes the paced recordings, and sets the `least_widening` of the interval that its result needs."""

    def __init__(self, method: Method, heart: Heart, background: Background) -> None:
        self._method, self._heart, self._background = method, heart, background
        self._intrinsic = [recording for recording in background.unpaced if recording.rhythm == INTRINSIC]
        self.weighs_clues, self.least_widening = method.weighs_clues, 0.0
        self.model_version, self.adapts = method.model_version, method.adapts

    def for_held_out(self) -> Method:
        quicker = copy(self)
        quicker._method = self._method.for_held_out()
        return quicker

    def fit(self, recordings: Sequence[Recording]) -> Forecaster:
        method = self._method.informed(self._background.clues(self._heart, recordings))
        simple = [_timing(r) for r in recordings if not len(r.other_sites_mm)]
        fused = [_timing(r) for r in (*recordings, *self._intrinsic) if r.rhythm != PACED or len(r.other_sites_mm)]
        parts = simple
        for _ in range(ROUNDS if fused else 0):
            tissue = method.for_held_out().fit(parts) if parts else self._population.fit([])
            cuts, doubts = zip(*(self._parts(tissue, recording) for recording in fused), strict=True)
            parts = simple + [part for cut in cuts for part in cut]
            if self._intrinsic:
                widening = WIDENING_WITH_PACED if recordings else WIDENING_ALONE
                self.least_widening = round(float(np.interp(max(doubts), (0, 1), widening)), 3)
        if not parts:
            raise InputError("its maps have too few timed points to tell their fronts apart. Add a denser map.")
        before = method.solver_calls
        forecaster = method.fit(parts)
        self.solver_calls += method.solver_calls - before
        return forecaster

    def intrinsic_beats(self, forecaster: Forecaster) -> tuple[IntrinsicBeat, ...]:
        """The best mapped first."""
        by_size = sorted(self._intrinsic, key=lambda recording: -np.isfinite(recording.lat_ms).sum())
        return tuple(self._onsets(forecaster, recording, MANY) for recording in by_size)

    @cached_property
    def _population(self) -> Method:
        """Until a beat from one site says otherwise, the tissue is as fast as is usual."""
        return prepare_method("population", self._heart, Options())

    def _onsets(self, forecaster: Forecaster, recording: Recording, how: Thoroughness) -> IntrinsicBeat:
        graph = self._heart.graph
        inner = graph.feature("endocardial")
        candidates_mm = graph.points_mm[inner >= min(0.4, np.quantile(inner, 0.8))]
        alive = ~forecaster.probe(candidates_mm).silent
        candidates_mm = candidates_mm[alive] if alive.any() else candidates_mm
        candidates_mm = candidates_mm[spread_evenly(candidates_mm, CANDIDATES)]
        timed = recording.at(np.isfinite(recording.lat_ms))
        timed = timed.at(spread_evenly(timed.points_mm, MOST_POINTS))
        travel_ms = Stimulator(forecaster, timed.points_mm).lat_ms(candidates_mm)
        onsets = find_onsets(travel_ms, timed.lat_ms, how)
        fitted_ms = (travel_ms[onsets.source] + onsets.delay_ms[:, None]).min(axis=0)
        order, zero_ms = onsets.delay_ms.argsort(), onsets.delay_ms.min()
        return IntrinsicBeat(
            name=recording.name,
            sites_mm=candidates_mm[onsets.source[order]],
            delay_ms=onsets.delay_ms[order] - zero_ms,
            zero_ms=float(zero_ms),
            misfit_ms=float(abs(fitted_ms - timed.lat_ms).mean()),
        )

    def _parts(self, forecaster: Forecaster, recording: Recording) -> tuple[list[Recording], float]:
        """And how far, from 0 to 1, the times were doubted and drawn towards what the forecaster expects."""
        if recording.rhythm == PACED:
            sites_mm, delay_ms = recording.stimuli
        else:
            beat = self._onsets(forecaster, recording, FEW)
            sites_mm, delay_ms = beat.sites_mm, beat.delay_ms
        arrival_ms = Stimulator(forecaster, recording.points_mm).lat_ms(sites_mm) + delay_ms[:, None]
        timed, source = np.isfinite(recording.lat_ms), arrival_ms.argmin(axis=0)
        clear = timed & (np.sum(arrival_ms < arrival_ms.min(axis=0) + COLLISION_MS, axis=0) == 1)
        kept = np.flatnonzero(np.bincount(source[clear], minlength=len(sites_mm)) >= LEAST_POINTS)
        if not len(kept):
            return [], 0.0
        measured, expected = (_about_own_source(ms, source, clear) for ms in (recording.lat_ms, arrival_ms.min(axis=0)))
        # Onsets that were not found, as in a Purkinje network, make the fronts look fast.
        slope = measured[clear] @ expected[clear] / (expected[clear] @ expected[clear] + 1e-9)
        doubt = float(np.interp(slope, DOUBTED_SLOPES, (1, 0))) if recording.rhythm != PACED else 0.0
        shift_ms = delay_ms[source] + doubt * (measured - expected)
        source[~timed] = kept[KDTree(sites_mm[kept]).query(recording.points_mm[~timed])[1]]
        return [
            replace(
                recording,
                site_mm=sites_mm[index],
                lat_ms=recording.lat_ms - shift_ms,
                repolarization_ms=recording.repolarization_ms - shift_ms,
                rhythm=PACED,
                other_sites_mm=sites_mm[:0],
                other_delays_ms=delay_ms[:0],
            ).at((source == index) & (clear | ~timed))
            for index in kept
        ], doubt


def _about_own_source(times_ms: np.ndarray, source: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Less the mean of the `counted` points that have the same source."""
    means_ms = np.bincount(source, np.where(counted, times_ms, 0)) / np.bincount(source, counted).clip(min=1)
    return times_ms - means_ms[source]


def _timing(recording: Recording) -> Recording:
    """A point with no time is weak evidence of scar, unless its voltage is there to say."""
    spoken_for = np.isnan(recording.lat_ms) & (recording.silent != 1) & np.isfinite(recording.bipolar_mv)
    return recording.at(~spoken_for) if spoken_for.any() else recording
