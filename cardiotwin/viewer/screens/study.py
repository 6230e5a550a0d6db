"""What was measured, beside what the twin made of it: beats, late points, scar and alignment."""

from collections.abc import Sequence

import numpy as np
import streamlit as st

from cardiotwin.files import Recording
from cardiotwin.files.recordings.recording import INTRINSIC, REENTRANT
from cardiotwin.report import charts, evidence, measured
from cardiotwin.report.maps import Style, used_recordings
from cardiotwin.report.panels import Panel
from cardiotwin.twin.twin import Twin
from cardiotwin.viewer import controls, refitting, stage, widgets
from cardiotwin.viewer.case import Case, remembered

NO_RECORDINGS = "This twin does not hold its recordings. Personalise its patient again to see them."
THRESHOLD_RANGE_MV = (0.001, 20.0)
ALL_MAPS = "All maps together"


def show_beats(case: Case) -> None:
    left, centre, _ = widgets.columns(260, 0)
    twin = case.twin
    with left:
        if not (recording := _choose(twin.recordings, NO_RECORDINGS)):
            return
        scene, style = controls.choose_scene(case, recording.points_mm), controls.chosen_style()
        if evidence.can_be_replayed(twin, recording):
            replay = _replay(twin, scene.canvas, recording, style)
            panels = [replay.measured, replay.fitted]
            _show_fit(twin, recording, replay)
        else:
            panels = [measured.activation(scene.canvas, measured.thinned(recording), style.scale(recording.lat_ms))]
            if recording.rhythm == REENTRANT:
                widgets.remark("A re-entrant map gives the twin its voltage and scar tags. Its times are not fitted.")
        if recording not in used_recordings(twin):
            widgets.notice("This map was left out of the fit. The Patient screen says why.")
    with centre:
        stage.show(scene, panels)


def show_late_points(case: Case) -> None:
    left, centre, _ = widgets.columns(260, 0)
    twin = case.twin
    with left:
        if not (recording := _choose([r for r in twin.recordings if evidence.can_be_replayed(twin, r)], NO_RECORDINGS)):
            return
        scene = controls.choose_scene(case, recording.points_mm)
        replay = _replay(twin, scene.canvas, recording, controls.chosen_style())
        widgets.heading("Late points")
        widgets.figures({name: str(count) for name, count in replay.late_counts.items()})
        widgets.remark(
            f"These are the electrodes in the last eighth of the measured map, after {replay.late_from_ms:.0f} ms.",
            "Hatching marks where three such eighths pass within 1 cm. A sparse map hides narrow zones, and a "
            "wrongly annotated point can make a false one.",
            "The twin is smoother than real tissue. What is measured but not fitted may well be real.",
        )
    with centre:
        seen, fitted = replay.late_panels()
        stage.show(scene.turned_to(seen.dots.points_mm), [seen, fitted])


def show_scar(case: Case) -> None:
    left, centre, _ = widgets.columns(260, 0)
    twin = case.twin
    with_voltage = {recording.name: (recording,) for recording in measured.having("bipolar_mv", twin.recordings)}
    with left:
        widgets.heading("Bipolar voltage")
        points = None
        if with_voltage:
            choices = {ALL_MAPS: sum(with_voltage.values(), ())} | with_voltage
            points = _pooled(choices[st.selectbox("Voltage of", choices, **controls.kept("voltage of"))])
            thresholds_mv = _choose_thresholds(case)
        else:
            widgets.remark("No map has a voltage. Give it as the column bipolar_mv of a recording.")
        widgets.heading("View")
        scene = controls.choose_scene(case, points.points_mm if points else None)
        reading = controls.reading_of(twin, scene.surface)
        imaged, fitted = _imaging_scar(reading), evidence.fitted_scar(reading)
        widgets.heading("Imaged and fitted scar")
        if imaged:
            widgets.figures({name: f"{share:.0%}" for name, share in evidence.scar_shares(imaged, fitted).items()})
            widgets.remark("Each is a share of the muscle. The image is evidence, which the times can overrule.")
        else:
            widgets.remark("The patient has no scar from imaging. Name the mesh's array as scar in patient.toml.")
    panels = [measured.voltage(scene.canvas, points, thresholds_mv)] if points else []
    with centre:
        scar_mm = scene.surface.points_mm[fitted.values > 50]
        stage.show(scene.turned_to(scar_mm), panels + [Panel(drawn) for drawn in (imaged, fitted) if drawn])


def show_alignment(case: Case) -> None:
    left, centre, _ = widgets.columns(300, 0)
    registered = measured.having("gap_mm", case.twin.recordings)
    with left:
        absent = "No map was registered: each was taken to lie on the mesh. Columns of pacing.csv say otherwise."
        if not (recording := _choose(registered, absent)):
            return
        scene = controls.choose_scene(case, recording.points_mm)
        rows = ((r.name, *(f"{mm:.1f} mm" for mm in np.nanquantile(r.gap_mm, [0.5, 0.95]))) for r in registered)
        widgets.heading("Distance from the surface")
        widgets.table(("Map", "Median", "95% within"), rows)
        widgets.remark(
            *(note for note in case.twin.summary.notes if note.startswith(f"{recording.name}: ")),
            "Scattered residuals are noise and breathing. A patch of large ones is a wrong alignment, or a wall "
            "that the catheter pushed out.",
            "Small ones do not prove an alignment: a round chamber fits in several poses.",
        )
    with centre:
        stage.show(scene, [measured.residuals(scene.canvas, measured.thinned(recording))])


def _choose(recordings: Sequence[Recording], if_none: str) -> Recording | None:
    widgets.heading("Map")
    if not recordings:
        widgets.notice(if_none)
        return None
    by_name = {r.name: r for r in sorted(recordings, key=lambda recording: recording.rhythm != INTRINSIC)}
    return by_name[st.selectbox("Recording", by_name, **controls.kept("studied map"))]


def _show_fit(twin: Twin, recording: Recording, replay: evidence.Replay) -> None:
    widgets.figures({"Mean misfit": widgets.milliseconds(replay.misfit_ms)})
    widgets.remark("A misfit is no test of the twin. Trust has the errors of beats that it was not given.")
    widgets.chart("scatter", charts.scatter(replay.measured_ms, replay.fitted_ms, "Measured (ms)", "Fitted (ms)"))
    if onsets := evidence.onsets_of(twin, recording):
        widgets.heading("Onsets")
        timed = zip(replay.fitted.pins, onsets.delay_ms, strict=True)
        rows = [(pin.label, twin.mesh.place(pin.point_mm), f"{ms:.0f}") for pin, ms in timed if pin.label]
        widgets.table(("", "Place", "ms"), rows)
        widgets.remark(f"The first {len(rows)} of {len(onsets.sites_mm)}. They need not be the true ones.")


def _choose_thresholds(case: Case) -> tuple[float, ...]:
    """The map follows at once, and the twin on request."""
    fitted_mv = tuple(case.twin.study.voltage_thresholds_mv)
    with st.container(horizontal=True, wrap=False):
        low_mv, high_mv = map(_ask_mv, ("Scar below (mV)", "Healthy above"), fitted_mv)
    with st.container():
        if low_mv >= high_mv:
            widgets.notice("The first threshold must be the lower. Until then the twin's own are used.", "error")
            return fitted_mv
        if (low_mv, high_mv) != fitted_mv:
            widgets.remark("The twin was fitted with {:g} and {:g} mV.".format(*fitted_mv))
            if st.button("Fit again with these", type="primary", width="stretch"):
                with widgets.plain_errors():
                    refitting.set_thresholds(case, low_mv, high_mv)
                    st.rerun()
    return low_mv, high_mv


def _ask_mv(label: str, usual_mv: float) -> float:
    first_mv = max(float(usual_mv), THRESHOLD_RANGE_MV[0])
    return round(st.number_input(label, *THRESHOLD_RANGE_MV, first_mv, 0.1, "%g", **controls.kept(label)), 3)


@remembered
def _replay(twin: Twin, canvas: measured.Canvas, recording: Recording, style: Style) -> evidence.Replay:
    return evidence.Replay(twin, canvas, recording, style)


_pooled, _imaging_scar = remembered(measured.pooled), remembered(evidence.imaging_scar)
