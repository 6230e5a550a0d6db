"""Switch recordings off, and see how the twin changes. Every other screen then uses that twin."""

from dataclasses import replace

import streamlit as st

from cardiotwin.errors import InputError
from cardiotwin.methods.personalize import refit
from cardiotwin.twin.twin import Twin
from cardiotwin.viewer import widgets
from cardiotwin.viewer.case import Case
from cardiotwin.viewer.side_by_side import show_twins
from cardiotwin.viewer.solver import is_simulated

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


def _refit(case: Case, off: frozenset[str]) -> None:
    assert case.whole_twin
    with st.spinner("Fitting again", show_time=True):
        case.reduced_twin, case.switched_off = _without(case.whole_twin, off) if off else None, off
        if case.pvh:  # it was fitted to other recordings
            case.pvh.cancel()
            case.pvh = None


def _without(whole: Twin, off: frozenset[str]) -> Twin:
    method, kept = whole.summary.method, [recording for recording in whole.recordings if recording.name not in off]
    if not kept:
        raise InputError("A twin needs a recording. Switch one back on; until then the twin stays as it was.")
    # Any click ends a long fit, as the bar's next step then raises.
    twin = refit(whole, kept, method, progress=st.progress(0.0).progress if is_simulated(whole) else None)
    notes = [*twin.summary.notes, f"Switched off in the viewer: {', '.join(sorted(off))}."]
    warnings = [*twin.summary.warnings]
    if twin.summary.model_version != whole.summary.model_version:
        warnings.append("This twin has the installed model's weights, which are not those that made the first.")
    return replace(twin, summary=replace(twin.summary, notes=notes, warnings=warnings))
