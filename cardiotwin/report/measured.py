"""What a recording measured, drawn as it is. None of this needs a twin."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cardiotwin.files import Mesh, Recording
from cardiotwin.files.recordings.recording import INTRINSIC, OPTIONAL_COLUMNS, PACED, REENTRANT
from cardiotwin.report import spreading
from cardiotwin.report.maps import Map
from cardiotwin.report.panels import DISC, MISSING, UNEXCITABLE, Dots, Panel, Pin
from cardiotwin.report.scales import CLINICAL, Scale, limits

RHYTHM_NAMES = {PACED: "paced", INTRINSIC: "intrinsic", REENTRANT: "re-entrant"}
MOST_POINTS = 20_000  # twice the nodes of a drawn surface
LEAST_MV = 1e-3
NOT_MAPPED = "not mapped"


@dataclass(frozen=True)
class Canvas:
    """The surface on show, which is all or part of the heart's `whole` one."""

    whole: Mesh
    shown: Mesh

    @property
    def bare(self) -> np.ndarray:
        return np.full(len(self.shown.points_mm), np.nan)

    def filled(self, points_mm: np.ndarray, values: np.ndarray, barrier: np.ndarray | bool = False) -> np.ndarray:
        """Per node. A point without a value is passed over, unless it is a `barrier`, which leaves a gap."""
        kept = np.isfinite(values) | barrier
        if not kept.any():
            return self.bare
        return spreading.over_surface(self.whole, self.shown, points_mm[kept], values[kept])


def thinned(recording: Recording) -> Recording:
    count = len(recording.lat_ms)
    return recording.at(np.random.default_rng(0).permutation(count)[:MOST_POINTS]) if count > MOST_POINTS else recording


def pooled(recordings: Sequence[Recording]) -> Recording:
    """Their points as one map. It has no times, as each has its own."""
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(r, name) for r in recordings]) for name in OPTIONAL_COLUMNS
    }
    points_mm = np.vstack([recording.points_mm for recording in recordings])
    name = recordings[0].name if len(recordings) == 1 else f"{len(recordings)} maps"
    return thinned(Recording(name, np.full(3, np.nan), points_mm, np.full(len(points_mm), np.nan), **columns))


def having(column: str, recordings: Sequence[Recording]) -> list[Recording]:
    return [recording for recording in recordings if np.isfinite(getattr(recording, column)).any()]


def stimulus_pins(recording: Recording, kind: str = "site") -> list[Pin]:
    sites_mm = recording.stimuli[0] if recording.rhythm == PACED else ()
    return [Pin(site_mm, "P" if kind == "site" else "", kind) for site_mm in sites_mm]


def electrodes(recording: Recording, values: np.ndarray) -> Dots:
    def label(row: int) -> str:
        readings = {
            "{:.0f} ms": recording.lat_ms[row],
            "{:.2f} mV": recording.bipolar_mv[row],
            "{:.1f} mm from its surface": recording.gap_mm[row],
        }
        words = ["unexcitable"] if recording.silent[row] == 1 else ["not measured"] * bool(np.isnan(values[row]))
        words += [form.format(value) for form, value in readings.items() if np.isfinite(value)]
        return f"Electrode: {', '.join(words)}"

    kinds = np.select([np.isfinite(values), recording.silent == 1], [DISC, UNEXCITABLE], MISSING)
    return Dots(recording.points_mm, values, label, kinds)


def activation(canvas: Canvas, recording: Recording, scale: Scale) -> Panel:
    values = canvas.filled(recording.points_mm, recording.lat_ms, barrier=recording.silent == 1)
    note = f"{recording.name}, {RHYTHM_NAMES[recording.rhythm]}"
    drawn = Map("Measured", "ms", values, scale, 0, note, NOT_MAPPED)
    return Panel(drawn, stimulus_pins(recording), electrodes(recording, recording.lat_ms))


def voltage(canvas: Canvas, recording: Recording, thresholds_mv: Sequence[float]) -> Panel:
    """Filled in on a logarithmic scale, or a healthy point would outweigh several in scar."""
    low_mv, high_mv = thresholds_mv
    values = np.exp(canvas.filled(recording.points_mm, np.log(np.maximum(recording.bipolar_mv, LEAST_MV))))
    note = f"{recording.name}; thresholds {low_mv:g} and {high_mv:g} mV"
    drawn = Map("Bipolar voltage", "mV", values, Scale.fixed(low_mv, high_mv, CLINICAL), 2, note, NOT_MAPPED)
    return Panel(drawn, dots=electrodes(recording, recording.bipolar_mv))


def residuals(canvas: Canvas, recording: Recording) -> Panel:
    """Filled in, so that a region that fits badly stands out from the noise of single points."""
    gap_mm = recording.gap_mm
    scale = Scale.fixed(0, max(limits(gap_mm, 1, 0)[1], 5), "viridis")
    median_mm, most_mm = np.nanquantile(gap_mm, [0.5, 0.95])
    note = f"{recording.name}: median {median_mm:.1f} mm from the surface, 95% within {most_mm:.1f} mm"
    drawn = Map("Registration residual", "mm", canvas.filled(recording.points_mm, gap_mm), scale, 1, note, NOT_MAPPED)
    return Panel(drawn, dots=electrodes(recording, gap_mm))
