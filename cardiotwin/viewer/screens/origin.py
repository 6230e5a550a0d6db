"""Where an unpaced beat began, from a few of its mapped points."""

from dataclasses import dataclass

import numpy as np
import streamlit as st

from cardiotwin.anatomy.graph import spread_evenly
from cardiotwin.files import Recording
from cardiotwin.files.recordings.recording import PACED
from cardiotwin.planning import Origin, locate_origin
from cardiotwin.planning.reading import read_beat
from cardiotwin.report import spreading
from cardiotwin.report.firing import Firing, Site
from cardiotwin.report.maps import Map
from cardiotwin.report.panels import Dots, Panel, Pin
from cardiotwin.report.scales import Scale
from cardiotwin.twin.twin import Twin
from cardiotwin.viewer import controls, downloads, opening, places, stage, uploads, widgets
from cardiotwin.viewer.case import Case, remembered

TRIAL_POINTS = 15


@dataclass(frozen=True, eq=False)
class MappedBeat:
    name: str
    points_mm: np.ndarray
    lat_ms: np.ndarray
    notes: list[str]
    true_site_mm: np.ndarray | None = None  # of a recording on which the search is tried


def show(case: Case) -> None:
    left, centre, right = widgets.columns(260, 320)
    with left:
        with st.container(), widgets.plain_errors():
            _choose_beat(case)
        widgets.heading("View")
        scene = controls.choose_scene(case)
    beat: MappedBeat | None = st.session_state.get("mapped beat")
    if not beat:
        with right:
            widgets.heading("Origin")
            widgets.remark("Give a beat's mapped points, such as a premature beat's. Its times may be on any clock.")
        with centre:
            bare = np.full(len(scene.surface.points_mm), np.nan)
            stage.show(scene, [Panel(Map("No beat yet", "ms", bare, controls.chosen_style().scale(bare)))], [])
        return
    with right:
        with st.spinner("Pacing from each place"):
            origin = _origin(case.twin, beat)
        _show_result(case, beat, origin)

    def label(row: int) -> str:
        return f"Mapped point: {beat.lat_ms[row]:.0f} ms, {origin.residual_ms[row]:+.0f} ms from the fit"

    share = 100 * origin.probability / origin.probability.max()
    values = spreading.through_wall(scene.surface, origin.places.points_mm, share)
    note = "of the origin, relative to the likeliest place; dots are the mapped points"
    pins = [] if beat.true_site_mm is None else [Pin(beat.true_site_mm, "P")]
    dots = Dots(beat.points_mm, np.full(len(beat.lat_ms), np.nan), label)
    with centre:
        drawn = Map("Probability", "%", values, Scale.fixed(0, 100, "plasma"), note=note)
        stage.show(scene, [Panel(drawn, [*pins, Pin(origin.point_mm, "O", "ranked")], dots)])


def _choose_beat(case: Case) -> None:
    state, trial = st.session_state, f"trial {case.token}"
    widgets.heading("An unpaced beat")
    if upload := st.file_uploader("A table of x, y, z, lat_ms", key=uploads.box_key("beat")):
        with opening.stored([upload]) as (_, (path,)):
            beat = MappedBeat(upload.name, *read_beat(path, case.twin))
        _origin(case.twin, beat)  # points that it refuses must not replace the beat on show
        state["mapped beat"], state[trial] = beat, None
        uploads.discard()
        st.rerun()
    recordings = {r.name: r for r in case.recordings if r.rhythm == PACED and not len(r.other_sites_mm)}

    def try_recording() -> None:
        state["mapped beat"] = _thinned(recordings[state[trial]]) if state[trial] else None

    label = f"Or try {TRIAL_POINTS} points of a paced map"
    st.selectbox(label, recordings, None, on_change=try_recording, **controls.kept(trial))


def _thinned(recording: Recording) -> MappedBeat:
    timed = recording.at(np.isfinite(recording.lat_ms))
    few = timed.at(spread_evenly(timed.points_mm, TRIAL_POINTS))
    return MappedBeat(recording.name, few.points_mm, few.lat_ms, [], recording.site_mm)


def _show_result(case: Case, beat: MappedBeat, origin: Origin) -> None:
    def pace_from_origin() -> None:
        case.fire(Firing((Site(tuple(origin.point_mm)),)))
        controls.go_to("Pace")

    widgets.heading(f"Origin of {beat.name}")
    widgets.html("<b>{}</b><br>{}", *places.in_words(case, origin.places, 0).splitlines())
    figures = {"90% within": f"{origin.radius_mm:.0f} mm", "Misfit": f"{np.nanmedian(abs(origin.residual_ms)):.1f} ms"}
    remarks = [f"Mapped points: {np.isfinite(beat.lat_ms).sum()}. Taken for gross errors: {origin.outlier.sum()}."]
    if beat.true_site_mm is not None:
        figures["From true site"] = f"{np.linalg.norm(origin.point_mm - beat.true_site_mm):.0f} mm"
        if beat.name not in case.switched_off:
            remarks.append("The twin was fitted to this recording. For a fair trial, switch it off under Trust.")
    widgets.figures(figures)
    widgets.remark(*remarks, *beat.notes, *origin.notes)
    st.button("Pace from the origin", on_click=pace_from_origin, width="stretch")
    downloads.button("Download origin.csv", "origin.csv", origin.write_csv)


@remembered
def _origin(twin: Twin, beat: MappedBeat) -> Origin:
    return locate_origin(twin, beat.points_mm, beat.lat_ms)
