"""Click to pace, and look at the beat and the tissue."""

from dataclasses import replace

import numpy as np
import streamlit as st

from cardiotwin.anatomy.segments import SEGMENT_NAMES, segments_at
from cardiotwin.planning.measures import DYSSYNCHRONY, TOTAL
from cardiotwin.planning.reading import NamedPlaces
from cardiotwin.report import charts
from cardiotwin.report.firing import OWN_BEAT, Firing, Site
from cardiotwin.report.maps import ACTIVATION, BeatMaps, Map
from cardiotwin.report.panels import Panel, Pin, Point
from cardiotwin.twin.beat import pace
from cardiotwin.viewer import controls, stage, widgets
from cardiotwin.viewer.case import Case

PACE, ADD, INSPECT = "Pace", "Add site", "Inspect"
CHANGES = {TOTAL: "total", DYSSYNCHRONY: "dyssynchrony"}
HINT = "Click: pace · Shift-click: add a site · Alt-click: inspect"
TRACE_FRAME_MS, SHORTEST_TRACE_MS = 2.0, 500.0
MOST_CANDIDATES = 60


def show(case: Case) -> None:
    def on_click(click: stage.Click) -> None:
        tool = st.session_state.get("tool")
        if click.alt or tool == INSPECT:
            case.inspected_mm = click.point_mm
        else:
            controls.place_site(case, click, adding=tool == ADD)

    left, centre, right = widgets.columns()
    with left:
        with st.container():
            controls.choose_beat(case)
        firing = case.firing
        widgets.heading("Map")
        map_choice = st.container()
        style = controls.choose_style()
        scene = controls.choose_scene(case)
        beat = controls.maps_of(case.twin, scene.surface, firing, style)
        name = map_choice.radio("Map", beat.by_name, label_visibility="collapsed", **controls.kept("map"))
        widgets.heading("A click will")
        options = controls.ONE_OF | controls.kept("tool")
        st.segmented_control("A click will", (PACE, ADD, INSPECT), default=PACE, width="stretch", **options)
        if firing.pacing:
            controls.edit_pacing(case)
            if firing.intrinsic_ms is not None:
                controls.choose_onset(case)
        reachable_mm = case.candidates.points_mm[:MOST_CANDIDATES] if case.candidates else np.empty((0, 3))
        if case.candidates:
            _choose_candidate(case, case.candidates)
    drawn, pins = beat.drawn(name), [*(Pin(site_mm, "", "other") for site_mm in reachable_mm), *firing.pins(case.twin)]
    if case.inspected_mm:
        pins.append(Pin(case.inspected_mm, "", "inspected"))
    with centre:
        panel = Panel(drawn, pins, recovered_ms=beat.recovered_ms if name == ACTIVATION else None)
        stage.show(scene, [panel], [*beat.by_name.values()], on_click, HINT)
    with right:
        _show_beat(case, beat, drawn)
        widgets.heading("Action potential")
        if case.inspected_mm:
            _show_point(case, beat, case.inspected_mm)
        else:
            widgets.remark("Choose Inspect, then click a point.")


def _choose_candidate(case: Case, candidates: NamedPlaces) -> None:
    def move_lead() -> None:
        point_mm, pacing = tuple(candidates.points_mm[st.session_state.candidate]), case.firing.pacing
        st.session_state.candidate = None
        if pacing:
            case.pacing = (*pacing[:-1], replace(pacing[-1], point_mm=point_mm))
        else:
            case.fire(Firing((Site(point_mm),)))

    titles = [f"{row} {name}".strip() for row, name in enumerate(candidates.names[:MOST_CANDIDATES], 1)]
    label = "Move the last site to a candidate"
    st.selectbox(label, range(len(titles)), None, titles.__getitem__, key="candidate", on_change=move_lead)


def _show_beat(case: Case, beat: BeatMaps, drawn: Map) -> None:
    widgets.heading("This beat")
    names = {TOTAL: "Total activation", DYSSYNCHRONY: "LV after RV"}
    figures = {names[name]: widgets.milliseconds(value, 0) for name, value in beat.figures_ms.items()}
    widgets.figures(figures | {"Scar": f"{100 * beat.reading.scar_share:.0f}%"})
    with st.container():
        if case.twin.study.intrinsic and case.firing.pacing:
            own_ms = controls.maps_of(case.twin, beat.reading.surface, OWN_BEAT, controls.chosen_style()).figures_ms
            changes = {f"Change: {CHANGES[name]}": abs(ms) - abs(own_ms[name]) for name, ms in beat.figures_ms.items()}
            widgets.figures({name: f"{ms:+z.0f} ms" for name, ms in changes.items()})
            widgets.remark("From the intrinsic beat. Negative is better.")
        if case.twin.forecaster.probe(beat.sites.points_mm).silent.any():
            widgets.notice("A site is in probable scar, where it may not capture. The forecast assumes that it does.")
        if case.firing.pacing and not case.twin.summary.time_zero_known:
            widgets.remark("No recording gave its stimulus time, so all times share an unknown offset.")
    oriented = beat.reading.segments.oriented
    widgets.heading(f"{'AHA segments' if oriented else 'Apex to base'}: mean in {drawn.unit}")
    widgets.chart("bullseye", charts.bullseye(drawn, beat.reading.segments))


def _show_point(case: Case, beat: BeatMaps, point_mm: Point) -> None:
    twin, points_mm = case.twin, np.array([point_mm])
    here = pace(
        twin.forecaster.probe(points_mm), beat.sites.points_mm, beat.sites.delay_ms, twin.summary.interval_widening
    )
    potential_mv = np.vstack([*here.movie_mv(TRACE_FRAME_MS, max(here.end_ms, SHORTEST_TRACE_MS))])[:, 0]
    widgets.chart("trace", charts.action_potential(TRACE_FRAME_MS * np.arange(len(potential_mv)), potential_mv))
    timing = f"Activates at {here.lat_ms[0]:.0f} ms"
    if here.lat_low_ms is not None and here.lat_high_ms is not None:
        timing += f" (90%: {here.lat_low_ms[0]:.0f} to {here.lat_high_ms[0]:.0f})"
    segment = segments_at(case.heart.wall, case.heart.coordinates, points_mm).segment[0]
    place = case.mesh.place(point_mm) + (f", {SEGMENT_NAMES[segment - 1]}" if segment else "")
    widgets.remark(timing if np.isfinite(here.lat_ms[0]) else "Not expected to activate", place)
    if twin.summary.duration_assumed:
        widgets.remark("Its duration is assumed: no recovery was recorded.")
