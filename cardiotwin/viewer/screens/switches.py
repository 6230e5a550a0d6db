"""Switch recordings off, and see how the twin changes. Every other screen then uses that twin."""

import streamlit as st

from cardiotwin.viewer import refitting, widgets
from cardiotwin.viewer.case import Case
from cardiotwin.viewer.side_by_side import show_twins

NO_RECORDINGS = "This twin does not hold its recordings, so it cannot be fitted again. Personalise its patient again."


def show(case: Case) -> None:
    left, centre, _ = widgets.columns(260, 0)
    assert case.whole_twin
    with left:
        widgets.heading("Recordings in use")
        if not case.recordings:
            widgets.notice(NO_RECORDINGS)
        off = frozenset(recording.name for recording in case.recordings if not _switch(case, recording.name))
        with st.container(), widgets.plain_errors():
            if off != case.switched_off:
                refitting.switch_off(case, off)
                st.rerun()
        twins = {"All recordings": case.whole_twin}
        if case.reduced_twin:
            twins[f"With {len(case.switched_off)} off"] = case.reduced_twin
        rows = [(title, widgets.milliseconds(twin.summary.held_out_lat_mae_ms)) for title, twin in twins.items()]
        widgets.table(("Twin", "Held-out error"), rows)
        for warning in case.reduced_twin.summary.warnings if case.reduced_twin else ():
            widgets.notice(warning)
        widgets.remark("Switch one off to see the twin without it. The other screens and the export follow.")
    show_twins(case, left, centre, twins)


def _switch(case: Case, name: str) -> bool:
    with st.container(horizontal=True, wrap=False, vertical_alignment="center"):
        key = f"use {name}"
        st.session_state.setdefault(key, name not in case.switched_off)
        on = st.toggle("Use this recording", key=key, label_visibility="collapsed")
        widgets.html("<span>{}</span>", name)
    return on
