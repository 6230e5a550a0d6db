"""Each recording beside its forecast by a twin that was not given it."""

import numpy as np
import streamlit as st

from cardiotwin.files.recordings.recording import PACED
from cardiotwin.report import charts, measured
from cardiotwin.report.maps import Map
from cardiotwin.report.panels import Dots, Panel
from cardiotwin.twin.study import HeldOut
from cardiotwin.viewer import controls, stage, widgets
from cardiotwin.viewer.case import Case

AXES = "Measured (ms)", "Forecast when held out (ms)"


def show(case: Case) -> None:
    left, centre, right = widgets.columns()
    twin, summary = case.twin, case.twin.summary
    checked = {part.name for part in twin.held_out}
    recordings = {recording.name: recording for recording in twin.recordings if recording.name in checked}
    with left:
        widgets.heading("Held-out error")
        widgets.table(("Recording", "Points", "Error"), map(_row, summary.recordings))
        widgets.remark(f"{summary.headline}.", "It includes the recordings' own noise.")
        for warning in summary.warnings:
            widgets.notice(warning)
    if not recordings:
        if twin.held_out:
            with centre:
                widgets.notice("This twin does not hold its recordings. Personalise its patient again to map them.")
            with right:
                widgets.chart("scatter", charts.scatter(twin.study.measured_ms, twin.study.held_out_ms, *AXES))
        else:
            with centre:
                widgets.notice(
                    "Only paced maps can be held out, and this twin has too few paced points. Add a paced map."
                )
        return
    with right:
        name = st.selectbox("Recording", recordings, **controls.kept("recording"))
        held = _joined([part for part in twin.held_out if part.name == name])
        figures = {"Mean error": f"{held.errors_ms.mean():.1f} ms", "Median": f"{np.median(held.errors_ms):.1f} ms"}
        if np.isfinite(held.half_width_ms).all():
            figures["In interval"] = f"{np.mean(held.errors_ms <= summary.interval_widening * held.half_width_ms):.0%}"
        widgets.figures(figures)
        widgets.chart("scatter", charts.scatter(held.measured_ms, held.forecast_ms, *AXES))
        scene = controls.choose_scene(case, held.points_mm)
        widgets.remark("Both hearts are filled in between the same electrodes, in the same way.")
        if not recordings[name].timed_from_stimulus:
            widgets.remark("This recording's time zero is unknown, so its times are shifted onto the forecast's.")

    def label(row: int) -> str:
        return f"Electrode: measured {held.measured_ms[row]:.0f} ms, forecast {held.forecast_ms[row]:.0f} ms"

    def panel(title: str, times_ms: np.ndarray) -> Panel:
        points_mm, with_scar_ms = np.vstack([held.points_mm, scar_mm]), np.r_[times_ms, [np.nan] * len(scar_mm)]
        values = scene.canvas.filled(points_mm, with_scar_ms, barrier=True)
        drawn = Map(title, "ms", values, scale, note=name, grey="tagged as scar, or far from the electrodes")
        return Panel(drawn, measured.stimulus_pins(recordings[name]), Dots(held.points_mm, times_ms, label))

    scar_mm = recordings[name].points_mm[recordings[name].silent == 1]
    scale = controls.chosen_style().scale(np.r_[held.measured_ms, held.forecast_ms])
    with centre:
        stage.show(scene, [panel("Measured", held.measured_ms), panel("Forecast when held out", held.forecast_ms)])


def _row(recording: dict) -> tuple[object, ...]:
    rhythm = recording.get("rhythm", PACED)
    error = widgets.milliseconds(recording["held_out_lat_mae_ms"]) if rhythm == PACED else measured.RHYTHM_NAMES[rhythm]
    return recording["name"], recording["timed_points"], error if recording["used"] else "left out"


def _joined(parts: list[HeldOut]) -> HeldOut:
    """With one pacing site, a recording is held out a block at a time."""
    arrays = zip(*((p.points_mm, p.measured_ms, p.forecast_ms, p.half_width_ms) for p in parts), strict=True)
    return HeldOut(parts[0].name, *map(np.concatenate, arrays))
