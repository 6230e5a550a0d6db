"""Ranks pacing sites, alone or fused with what is already firing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import erf

from cardiotwin.errors import InputError
from cardiotwin.files.sites import MAX_DELAY_MS
from cardiotwin.planning.fusion import Fusion, OneMap, TimeMap, intrinsic_beat, mapped_beat, paced_beat
from cardiotwin.planning.measures import DYSSYNCHRONY, NORMAL_90, OBJECTIVES, TOTAL, Figure, Measures
from cardiotwin.planning.places import Columns, Places, Tabular, checked_points, living_muscle_mm, pacing_sites
from cardiotwin.twin.paced import Maps, Stimulator
from cardiotwin.twin.twin import Twin

DELAYS_MS = (-40.0, -30.0, -20.0, -10.0, 0.0, 10.0, 20.0, 30.0, 40.0)
MAX_DELAYS = 201
INTRINSIC_BEAT = "the intrinsic beat"
MUSCLE_POINTS = 6000  # the last hundredth of them then places a total to about 2 ms


@dataclass(frozen=True, eq=False)
class Estimate:
    """Figures with their 90% intervals, which are None for a method that has none."""

    value_ms: np.ndarray
    low_ms: np.ndarray | None
    high_ms: np.ndarray | None

    def columns(self, name: str) -> Columns:
        named = {f"{name}_ms": self.value_ms, f"{name}_low_ms": self.low_ms, f"{name}_high_ms": self.high_ms}
        return {title: values.astype(float).round(1) + 0.0 for title, values in named.items() if values is not None}


@dataclass(frozen=True, eq=False)
class Ranking(Tabular):
    """One row per site, best first. The dictionaries have a key for each of `objectives_of(twin)`."""

    objective: str
    places: Places
    candidate: np.ndarray | None  # each site's row among the given candidates, from 0
    delay_ms: np.ndarray | None  # the best delay after time zero; negative: before it
    first_leads: int  # paced at time zero
    intrinsic_ms: float | None  # when the intrinsic beat starts, if the sites are fused with it
    figures: dict[str, Estimate]  # dyssynchrony is positive where the left ventricle is later
    baseline: str  # in words; empty without one, like the next two
    baseline_ms: dict[str, float]
    changes: dict[str, Estimate]  # from the baseline, of the figure's size: negative is better
    reach_mm: float
    notes: tuple[str, ...]

    def map(self, objective: str | None = None) -> np.ndarray:
        """Per node of the mesh file, the size of the figure when pacing there. NaN where no site was tried."""
        sizes_ms = abs(self.figures[objective or self.objective].value_ms)
        return self.places.on_mesh(np.where(self.places.in_scar, np.nan, sizes_ms), self.reach_mm)

    def columns(self) -> Columns:
        columns = {"rank": np.arange(len(self.places)) + 1}
        if self.candidate is not None:
            columns["candidate"] = self.candidate + 1
        columns |= self.places.columns()
        if self.delay_ms is not None:
            columns["best_delay_ms"] = self.delay_ms
        if self.intrinsic_ms is not None:
            columns["intrinsic_ms"] = np.full(len(self.places), self.intrinsic_ms)
        for name, figure in self.figures.items():
            columns |= figure.columns(name) | (self.changes[name].columns(f"{name}_change") if self.changes else {})
        return columns


def objectives_of(twin: Twin) -> tuple[str, ...]:
    """A mesh without a right ventricle has no left-right figure."""
    return _muscle(twin)[1].names


def rank_sites(
    twin: Twin,
    objective: str = TOTAL,
    *,
    first_mm: ArrayLike | None = None,
    firing_ms: TimeMap | None = None,
    intrinsic_ms: float | None = None,
    delays_ms: Sequence[float] | None = None,
    baseline_mm: ArrayLike | None = None,
    baseline_ms: TimeMap | None = None,
    candidates_mm: ArrayLike | None = None,
    candidate_names: Sequence[str] = (),
    count: int = 500,
    surface: str | None = None,
) -> Ranking:
    """Ranks sites by "total" activation time or left-right "dyssynchrony".

    first_mm: fixed leads, paced at time zero. firing_ms: any other activation, as a map.
    intrinsic_ms: fuses each site with the twin's intrinsic beat, which starts at this time.
    delays_ms: each site is paced at the best of these times; `DELAYS_MS` with `first_mm` or `firing_ms`, else zero.
    baseline_mm, baseline_ms: the sites or the map of the beat to compare with; else `firing_ms`, else the twin's
        intrinsic beat, else `first_mm`.
    candidates_mm: the sites to rank, with those in scar last; else `count` nodes outside scar, on any or one `surface`.
    """
    muscle_mm, measures = _muscle(twin)
    if objective not in OBJECTIVES:
        raise InputError(f"there is no objective '{objective}'. Choose {' or '.join(OBJECTIVES)}.")
    if objective not in measures.names:
        raise InputError("the mesh has no right ventricle, so no left-right dyssynchrony. Rank by total instead.")
    if baseline_mm is not None and baseline_ms is not None:
        raise InputError("a baseline is either sites or a map. Give one of them.")
    if intrinsic_ms is not None:
        twin.intrinsic(onset_ms=intrinsic_ms)  # refuses a twin without one, and an impossible time
    if delays_ms is None and (first_mm is not None or firing_ms is not None):
        delays_ms = DELAYS_MS
    delays = _checked_delays((0.0,) if delays_ms is None else delays_ms)
    places, reach_mm = pacing_sites(twin, candidates_mm, count, surface, candidate_names)
    stimulator = Stimulator(twin.forecaster, muscle_mm)
    leads = {
        what: checked_points(twin, what, sites_mm)
        for what, sites_mm in (("first site", first_mm), ("baseline site", baseline_mm))
        if sites_mm is not None
    }
    paced = {what: paced_beat(stimulator, sites_mm) for what, sites_mm in leads.items()}
    first, given = paced.get("first site"), mapped_beat(twin, muscle_mm, "firing_ms", firing_ms)
    own = intrinsic_beat(stimulator, twin) if twin.study.intrinsic else None
    fronts = [*filter(None, [first, given, own.later(intrinsic_ms) if own and intrinsic_ms is not None else None])]
    firing = reduce(OneMap.fused, fronts) if fronts else None
    baselines = {
        "the given beat": paced.get("baseline site") or mapped_beat(twin, muscle_mm, "baseline_ms", baseline_ms),
        "the given map": given,
        INTRINSIC_BEAT: own,
        "the first lead alone": first,
    }
    baseline_name, baseline = next(((name, beat) for name, beat in baselines.items() if beat), ("", None))

    stalled, best_delays_ms, parts = zip(
        *(
            (maps.stalled, *_judge(maps, firing, delays, measures, objective))
            for maps in stimulator.batches(places.points_mm)
        ),
        strict=True,
    )
    places = replace(places, in_scar=places.in_scar | np.concatenate(stalled))
    figures = {name: Figure.join([part[name] for part in parts]) for name in measures.names}
    widening, target = twin.summary.interval_widening, figures[objective]
    cost_ms = _expected_size(target.value_ms, target.spread_ms(widening))
    order = np.lexsort((cost_ms, places.in_scar))
    before = measures.figures(baseline.lat_ms[None], baseline) if baseline else {}
    notes = _notes(twin, places, leads, measures, has_interval=target.spread_ms(widening) is not None)
    if any(given_ms is not None for given_ms in (firing_ms, baseline_ms)):
        notes.append("The given map of times is taken as exact.")
    if intrinsic_ms is not None or baseline_name == INTRINSIC_BEAT:
        notes.append("The intrinsic beat is the twin's fit to its map, and is assumed where that map has no points.")
    return Ranking(
        objective=objective,
        places=places[order],
        candidate=None if candidates_mm is None else order,
        delay_ms=np.concatenate(best_delays_ms)[order] if firing and delays_ms is not None else None,
        first_leads=len(leads.get("first site", ())),
        intrinsic_ms=intrinsic_ms,
        figures={name: _estimate(figure, widening, order) for name, figure in figures.items()},
        baseline=baseline_name,
        baseline_ms={name: float(figure.value_ms[0]) for name, figure in before.items()},
        changes={name: _estimate(figures[name].change_from(old), widening, order) for name, old in before.items()},
        reach_mm=reach_mm,
        notes=tuple(notes),
    )


def _muscle(twin: Twin) -> tuple[np.ndarray, Measures]:
    points_mm = living_muscle_mm(twin, MUSCLE_POINTS)
    return points_mm, Measures.at(twin, points_mm)


def _checked_delays(delays_ms: Sequence[float]) -> np.ndarray:
    """Shortest first, so that it wins a tie."""
    delays = np.ravel(np.asarray(delays_ms, np.float32))
    if not 1 <= len(delays) <= MAX_DELAYS or not (abs(delays) <= MAX_DELAY_MS).all():
        raise InputError(f"give 1 to {MAX_DELAYS} delays, each between -{MAX_DELAY_MS:g} and {MAX_DELAY_MS:g} ms.")
    return delays[np.argsort(abs(delays), kind="stable")]


def _judge(
    maps: Maps, firing: OneMap | None, delays_ms: np.ndarray, measures: Measures, objective: str
) -> tuple[np.ndarray, dict[str, Figure]]:
    """Each site's best delay, and its figures at that delay."""
    if firing is None:
        return np.zeros(len(maps.lat_ms)), measures.figures(maps.lat_ms, maps)
    costs_ms = [abs(measures.value_ms(objective, np.minimum(maps.lat_ms + d, firing.lat_ms))) for d in delays_ms]
    delay_ms = delays_ms[np.argmin(costs_ms, axis=0)]
    own_ms = maps.lat_ms + delay_ms[:, None]
    return delay_ms, measures.figures(np.minimum(own_ms, firing.lat_ms), Fusion(maps, firing, own_ms < firing.lat_ms))


def _expected_size(mean_ms: np.ndarray, spread_ms: np.ndarray | None) -> np.ndarray:
    """Of a normal variable. Among sites forecast to be synchronous, it prefers those that surely are."""
    if spread_ms is None:
        return abs(mean_ms)
    ratio = mean_ms / (np.sqrt(2) * spread_ms)
    return spread_ms * np.sqrt(2 / np.pi) * np.exp(-(ratio**2)) + mean_ms * erf(ratio)


def _estimate(figure: Figure, widening: float, order: np.ndarray) -> Estimate:
    value_ms, spread_ms = figure.value_ms[order], figure.spread_ms(widening)
    if spread_ms is None:
        return Estimate(value_ms, None, None)
    return Estimate(value_ms, value_ms - NORMAL_90 * spread_ms[order], value_ms + NORMAL_90 * spread_ms[order])


def _notes(
    twin: Twin, places: Places, leads: dict[str, np.ndarray], measures: Measures, has_interval: bool
) -> list[str]:
    notes = [
        f"The {what} is in probable scar, where a stimulus may not capture. The figures assume that it does."
        for what, sites_mm in leads.items()
        if Places.at(twin, sites_mm).in_scar.any()
    ]
    notes += places.scar_notes()
    if twin.forecaster.wall.source != "wall":
        notes.append("The mesh is a single surface, so the figures are for the wall assumed behind it.")
    if DYSSYNCHRONY not in measures.names:
        notes.append("The mesh shows no right ventricle, so there is no left-right figure.")
    if not has_interval:
        notes.append(f"The method '{twin.summary.method}' gives no intervals.")
    return notes
