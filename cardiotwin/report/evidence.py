"""What was measured, beside what the twin made of it."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from cardiotwin.files import Recording
from cardiotwin.files.recordings.recording import PACED
from cardiotwin.planning.measures import TAIL_SHARE
from cardiotwin.report import measured
from cardiotwin.report.deceleration import BANDS, crowding
from cardiotwin.report.firing import onset_pins
from cardiotwin.report.maps import Map, Reading, Style, probed_map, scar_map
from cardiotwin.report.panels import LATE, Dots, Panel
from cardiotwin.twin.beat import pace
from cardiotwin.twin.study import IntrinsicBeat
from cardiotwin.twin.twin import Twin


def onsets_of(twin: Twin, recording: Recording) -> IntrinsicBeat | None:
    return next((beat for beat in twin.study.intrinsic if beat.name == recording.name), None)


def can_be_replayed(twin: Twin, recording: Recording) -> bool:
    """A re-entrant beat cannot, nor an intrinsic one that was left out."""
    has_sources = recording.rhythm == PACED or onsets_of(twin, recording)
    return bool(has_sources and np.isfinite(recording.lat_ms).any())


class Replay:
    """A recorded beat and the twin's own, both on the twin's clock. The twin was fitted to it, so this is no test."""

    def __init__(self, twin: Twin, canvas: measured.Canvas, recording: Recording, style: Style) -> None:
        recording, onsets, nodes = measured.thinned(recording), onsets_of(twin, recording), len(canvas.shown.points_mm)
        sites_mm, delay_ms = (onsets.sites_mm, onsets.delay_ms) if onsets else recording.stimuli
        probe = twin.forecaster.probe(np.vstack([canvas.shown.points_mm, recording.points_mm]))
        on_surface_ms, at_points_ms = np.split(pace(probe, sites_mm, delay_ms, 1.0).lat_ms, [nodes])
        self.fitted_ms = np.where(np.isfinite(recording.lat_ms), at_points_ms, np.nan)
        later_ms = (recording.lat_ms - at_points_ms)[np.isfinite(self.fitted_ms)]
        known_zero = (recording.timed_from_stimulus and not onsets) or not len(later_ms)
        shift_ms = 0.0 if known_zero else float(np.median(later_ms))
        self.misfit_ms = float(abs(later_ms - shift_ms).mean()) if len(later_ms) else None
        self.measured_ms = recording.lat_ms - shift_ms
        scale = style.scale(np.r_[self.measured_ms, on_surface_ms])
        self.measured = measured.activation(canvas, replace(recording, lat_ms=self.measured_ms), scale)
        note = "from its fitted onsets" if onsets else "from the same stimuli"
        pins = onset_pins(sites_mm) if onsets else measured.stimulus_pins(recording)
        self.fitted = Panel(Map("Fitted", "ms", on_surface_ms, scale, 0, note, "not activated"), pins)

        self._canvas, self._points_mm = canvas, recording.points_mm
        self._radius_mm = twin.forecaster.wall.grid.radius_mm
        first_ms, last_ms = np.nanquantile(self.measured_ms, [TAIL_SHARE, 1 - TAIL_SHARE])
        self._span_ms = last_ms - first_ms
        self.late_from_ms = float(last_ms - self._span_ms / BANDS)  # the last of the measured map's eight isochrones

    @property
    def late_counts(self) -> dict[str, int]:
        seen, fitted = self.measured_ms > self.late_from_ms, self.fitted_ms > self.late_from_ms
        return {"Measured": int(seen.sum()), "Fitted": int(fitted.sum()), "In both": int(np.sum(seen & fitted))}

    def late_panels(self) -> list[Panel]:
        """With deceleration zones. Both are judged by the measured map's span, and at its electrodes."""
        return [self._late(self.measured, self.measured_ms), self._late(self.fitted, self.fitted_ms)]

    def _late(self, panel: Panel, times_ms: np.ndarray) -> Panel:
        rows = np.flatnonzero(times_ms > self.late_from_ms)

        def label(row: int) -> str:
            fitted = f"{ms:.0f} ms" if np.isfinite(ms := self.fitted_ms[rows[row]]) else "as scar"
            return f"Late point: measured {self.measured_ms[rows[row]]:.0f} ms, fitted {fitted}"

        zones = crowding(self._canvas.shown, panel.map.values, self._span_ms, self._radius_mm)
        return Panel(
            replace(panel.map, zones=zones), panel.pins, Dots(self._points_mm[rows], times_ms[rows], label, LATE)
        )


def fitted_scar(reading: Reading) -> Map:
    return replace(scar_map(reading), name="Fitted scar", note="probability of being unexcitable")


def imaging_scar(reading: Reading) -> Map | None:
    """Read at the mesh's nearest node."""
    mesh, given = reading.twin.mesh, reading.twin.study.imaging_scar
    if given is None:
        return None
    nearest = KDTree(mesh.points_mm[mesh.modelled], balanced_tree=False).query(reading.points_mm)[1]
    percent, scale = 100.0 * given[mesh.modelled][nearest], scar_map(reading).scale
    grey = "not imaged" if np.isnan(percent).any() else ""
    return probed_map("Imaging scar", "%", percent, scale, 0, "as given on the mesh", grey)


def scar_shares(imaged: Map, fitted: Map) -> dict[str, float]:
    """Of the muscle that was imaged."""
    assert imaged.in_muscle is not None and fitted.in_muscle is not None
    known = np.isfinite(imaged.in_muscle)
    seen, found = imaged.in_muscle[known] > 50, fitted.in_muscle[known] > 50
    parts = {"In both": seen & found, "Image only": seen & ~found, "Twin only": found & ~seen}
    return {name: float(part.sum() / max(known.sum(), 1)) for name, part in parts.items()}
