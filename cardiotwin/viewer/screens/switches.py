"""Switch recordings off, and see how the twin changes. Every other screen then uses that twin."""

import streamlit as st

from cardiotwin.errors import InputError
from cardiotwin.methods.personalize import refit
from cardiotwin.viewer import widgets
from cardiotwin.viewer.case import Case
from cardiotwin.viewer.side_by_side import show_twins
from cardiotwin.viewer.solver import ONE_AT_A_TIME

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
                _refit(case, off)
                st.rerun()
        twins = {"All recordings": case.whole_twin}
        if case.reduced_twin:
            twins[f"Without {len(case.switched_off)} of them"] = case.reduced_twin
        rows = [(title, widgets.milliseconds(twin.summary.held_out_lat_mae_ms)) for title, twin in twins.items()]
        widgets.table(("Twin", "Held-out error"), rows)
        widgets.remark("Switch one off to see the twin without it. The other screens and the export follow.")
    show_twins(case, left, centre, twins)


def _switch(case: Case, name: str) -> bool:
    with st.container(horizontal=True, wrap=False, vertical_alignment="center"):
        key = f"use {name}"
        st.session_state.setdefault(key, name not in case.switched_off)
        on = st.toggle("Use this recording", key=key, label_visibility="collapsed")
        widgets.html("<span>{}</span>", name)
    return on


def _refit(case: Case, off: frozenset[str]) -> None:
    assert case.whole_twin
    method, kept = case.whole_twin.summary.method, [each for each in case.recordings if each.name not in off]
    if not kept:
        raise InputError("A twin needs a recording. Switch one back on; until then the twin stays as it was.")
    with st.spinner("Fitting again", show_time=True):
        if method != "pvh":
            twin = refit(case.whole_twin, kept, method) if off else None
        else:
            with ONE_AT_A_TIME:  # any click ends the fit, as the bar's next step then raises
                twin = refit(case.whole_twin, kept, method, progress=st.progress(0.0).progress) if off else None
        case.reduced_twin, case.switched_off = twin, off
        if case.pvh:  # it was fitted to other recordings
            case.pvh.cancel()
            case.pvh = None
