"""A twin's maps on a surface. The viewer and the report draw the same ones."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from cardiotwin.anatomy.segments import segments_at
from cardiotwin.files import Mesh, Recording, Sites
from cardiotwin.files.recordings.recording import PACED, REENTRANT
from cardiotwin.planning.measures import TOTAL, Measures
from cardiotwin.planning.places import is_living, muscle_points_mm
from cardiotwin.planning.ranking import MUSCLE_POINTS
from cardiotwin.report.deceleration import crowding
from cardiotwin.report.scales import CLINICAL, Scale, limits
from cardiotwin.twin.beat import pace
from cardiotwin.twin.twin import Twin
from pde_sim.cell import DURATIONS_MS

ACTIVATION, UNCERTAINTY, SCAR = "Activation", "Uncertainty", "Scar probability"
VELOCITY, DURATION, DATA = "Conduction velocity", "Action potential duration", "Distance to data"
DURATION_NOTES = {
    True: "assumed: no recovery was recorded",
    False: "from activation to -70 mV",
    None: "perhaps assumed: this twin does not say if recovery was recorded",
}
FAR_PER_RADIUS = 0.6  # 25 mm in an adult


@dataclass(frozen=True, eq=False)
class Map:
    name: str
    unit: str
    values: np.ndarray  # per node of the surface; NaN is drawn grey
    scale: Scale
    digits: int = 0
    note: str = ""
    grey: str = ""  # what NaN means
    in_muscle: np.ndarray | None = None  # the same quantity at `Reading.muscle_mm`
    zones: np.ndarray | None = None  # per node; hatched where above 0


@dataclass(frozen=True)
class Style:
    """Of maps of time."""

    palette: str = CLINICAL
    band_ms: float | None = None  # None: as suits the beat

    def scale(self, times_ms: np.ndarray) -> Scale:
        return Scale.isochrones(times_ms, self.palette, self.band_ms)


class Reading:
    """A twin read on a surface, and at points throughout the muscle. Those set the scales, so no cut changes them."""

    def __init__(self, twin: Twin, surface: Mesh) -> None:
        self.twin, self.surface = twin, surface
        self.muscle_mm = muscle_points_mm(twin, MUSCLE_POINTS)
        self.points_mm = np.vstack([self.muscle_mm, surface.points_mm])
        self.probe = twin.forecaster.probe(self.points_mm)
        self.segments = segments_at(twin.forecaster.wall, twin.study.coordinates, self.muscle_mm)
        self.living = is_living(self.probe)[:MUSCLE_POINTS]
        self.measures = Measures.at(twin, self.muscle_mm[self.living])

    @cached_property
    def data_map(self) -> Map | None:
        """As the twin's `distance_to_data_mm`, but also between the nodes of a coarse mesh. None in format 1."""
        timed_mm = [r.points_mm[np.isfinite(r.lat_ms)] for r in used_recordings(self.twin) if r.rhythm != REENTRANT]
        if not timed_mm:
            return None
        distance_mm = KDTree(np.vstack(timed_mm), balanced_tree=False).query(self.points_mm)[0]
        scale = Scale.fixed(0, np.ceil(FAR_PER_RADIUS * self.twin.forecaster.wall.grid.radius_mm), "cividis_r")
        return probed_map(DATA, "mm", distance_mm, scale, 0, "to the nearest fitted time; dark is inferred", "")

    @property
    def scar_share(self) -> float:
        return float(np.mean(self.probe.scar_probability[:MUSCLE_POINTS] > 0.5))


class BeatMaps:
    """Every map of one beat. `by_name` lacks the uncertainty where the method has no interval."""

    def __init__(self, reading: Reading, sites: Sites, style: Style) -> None:
        self.reading, self.sites = reading, sites
        probe, twin = reading.probe, reading.twin
        self._beat = beat = pace(probe, sites.points_mm, sites.delay_ms, twin.summary.interval_widening)
        times = style.scale(beat.lat_ms[:MUSCLE_POINTS][reading.living])
        maps = [
            probed_map(ACTIVATION, "ms", beat.lat_ms, times, 0, f"isochrones every {times.band:g} ms", "not activated")
        ]
        if beat.lat_low_ms is not None and beat.lat_high_ms is not None:
            half_ms = (beat.lat_high_ms - beat.lat_low_ms) / 2
            scale = Scale.over(half_ms[:MUSCLE_POINTS], "plasma_r", 5, low=0)
            maps.append(probed_map(UNCERTAINTY, "ms", half_ms, scale, 1, "± of the 90% interval", "not activated"))
        speed = np.where(probe.speed_m_s > 0, probe.speed_m_s, np.nan)
        duration_ms = np.where(probe.silent, np.nan, probe.duration_ms.clip(*DURATIONS_MS))
        shortest_ms, longest_ms = limits(duration_ms[:MUSCLE_POINTS], 10)
        maps += [
            scar_map(reading),
            probed_map(
                VELOCITY,
                "m/s",
                speed,
                Scale.over(speed[:MUSCLE_POINTS], "viridis", 0.1, low=0),
                2,
                "mean of along and across the fibres",
                "probable scar",
            ),
            probed_map(
                DURATION,
                "ms",
                duration_ms,
                Scale.fixed(shortest_ms - 10, longest_ms + 10, "plasma"),  # or an even heart would look patchy
                0,
                DURATION_NOTES[twin.summary.duration_assumed],
                "not activated",
            ),
        ]
        self.by_name = {each.name: each for each in (*maps, reading.data_map) if each}

    def drawn(self, name: str) -> Map:
        """With what only the map on show needs."""
        if name != VELOCITY:
            return self.by_name[name]
        lat_ms, radius_mm = self.by_name[ACTIVATION].values, self.reading.twin.forecaster.wall.grid.radius_mm
        zones = crowding(self.reading.surface, lat_ms, self.figures_ms.get(TOTAL, np.inf), radius_mm)
        return replace(self.by_name[name], zones=zones)

    @cached_property
    def figures_ms(self) -> dict[str, float]:
        """Total activation time and dyssynchrony, as `cardiotwin.planning` has them. Empty if all is scar."""
        measures, lat_ms = self.reading.measures, self._beat.lat_ms[:MUSCLE_POINTS][self.reading.living]
        return {name: float(measures.value_ms(name, lat_ms)) for name in measures.names} if len(lat_ms) else {}

    @property
    def recovered_ms(self) -> np.ndarray:
        """Per node of the surface."""
        return (self._beat.lat_ms + self._beat.duration_ms.numpy())[MUSCLE_POINTS:]


def used_recordings(twin: Twin) -> list[Recording]:
    used = {row["name"] for row in twin.summary.recordings if row["used"]}
    return [recording for recording in twin.recordings if recording.name in used]


def paced_sites_mm(twin: Twin) -> np.ndarray:
    """Of the recordings that were used."""
    is_paced = any(row["used"] and row.get("rhythm", PACED) == PACED for row in twin.summary.recordings)
    return twin.study.sites_mm if is_paced else twin.study.sites_mm[:0]


def scar_map(reading: Reading) -> Map:
    percent = 100 * reading.probe.scar_probability
    return probed_map(SCAR, "%", percent, Scale.fixed(0, 100, "OrRd"), 0, "of being unexcitable", "")


def difference(first: Map, second: Map) -> Map:
    """The second less the first."""
    assert first.in_muscle is not None and second.in_muscle is not None
    in_muscle = second.in_muscle - first.in_muscle
    scale = Scale.differences(in_muscle, 5 * 10.0**-first.digits)
    return Map("Difference", first.unit, second.values - first.values, scale, first.digits, "", "", in_muscle)


def probed_map(name: str, unit: str, probed: np.ndarray, scale: Scale, digits: int, note: str, grey: str) -> Map:
    return Map(name, unit, probed[MUSCLE_POINTS:], scale, digits, note, grey, probed[:MUSCLE_POINTS])
