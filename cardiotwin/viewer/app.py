"""The frame around every screen."""

from collections.abc import Callable
from pathlib import Path

import streamlit as st

from cardiotwin.viewer import widgets
from cardiotwin.viewer.case import Case, current_case, replace_case
from cardiotwin.viewer.controls import ONE_OF, kept
from cardiotwin.viewer.screens import (
    export,
    held_out,
    methods,
    next_recording,
    origin,
    pace,
    patient,
    ranking,
    solver_check,
    study,
    switches,
)
from cardiotwin.viewer.solver import turn_for

STATIC = Path(__file__).with_name("static")
# Streamlit would fetch an emoji or a named icon from outside.
ICON = """<svg viewBox="0 0 16 16" fill="none" stroke="red" stroke-width="2"><path d="M0 10h4l2-8 3 12 2-4h5"/></svg>"""
PATIENT = "Patient"
# The screens that need a twin. A group of several has a second row of buttons.
SCREENS: dict[str, dict[str, Callable[[Case], None]]] = {
    "Pace": {"Pace": pace.show},
    "Study": {
        "Beats": study.show_beats,
        "Late points": study.show_late_points,
        "Voltage and scar": study.show_scar,
        "Alignment": study.show_alignment,
    },
    "Trust": {
        "Held out": held_out.show,
        "Switch off": switches.show,
        "Meta and PVH": methods.show,
        "Solver": solver_check.show,
    },
    "Plan": {"Pacing site": ranking.show, "Next recording": next_recording.show, "Origin": origin.show},
    "Export": {"Export": export.show},
}


def show_app(open_first: Callable[[], Case] | None) -> None:
    st.set_page_config("cardiotwin", ICON, "wide")
    st.html(STATIC / "viewer.css")
    header = st.container(horizontal=True, wrap=False, vertical_alignment="center", key="header")
    with widgets.plain_errors():
        if "case" not in st.session_state:
            replace_case(None)
            if open_first:
                with st.spinner("Opening"):
                    replace_case(open_first())
    case = current_case()
    with header:
        widgets.html("<h1 class='brand'>cardio<b>twin</b></h1>")
        screen = _choose_screen(has_twin=bool(case and case.whole_twin))
        _show_status(case)
    with widgets.plain_errors(), turn_for(case.whole_twin if case else None):
        screen(case) if screen and case else patient.show(case)


def _choose_screen(has_twin: bool) -> Callable[[Case], None] | None:
    state = st.session_state
    state.screen = state.pop("next_screen", state.get("screen", "Pace")) if has_twin else PATIENT
    group = st.segmented_control("Screen", [PATIENT, *SCREENS], key="screen", disabled=not has_twin, **ONE_OF)
    if group not in SCREENS:
        return None
    first, *others = screens = SCREENS[group]
    if not others:
        return screens[first]
    return screens[st.pills(group, screens, default=first, **kept(f"in {group}"), **ONE_OF)]


def _show_status(case: Case | None) -> None:
    facts = []
    if case and case.whole_twin:
        summary = case.twin.summary
        if summary.held_out_lat_mae_ms is not None:
            facts.append(f"held-out error {summary.held_out_lat_mae_ms:.1f} ms")
        elif summary.held_out_block_lat_mae_ms is not None:
            facts.append(f"held-out error {summary.held_out_block_lat_mae_ms:.1f} ms at one site")
        else:
            facts.append("no held-out error")
        if case.switched_off:
            facts.append(f"{len(case.switched_off)} switched off")
        if summary.warnings:
            facts.append(f"{len(summary.warnings)} warning{'s' * (len(summary.warnings) > 1)}")
    widgets.html(
        "<p class='status'><b>{}</b><span>{}</span><em>Research use only</em></p>",
        case.name if case else "",
        " · ".join(facts),
    )
