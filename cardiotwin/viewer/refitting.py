"""Fits a case's twin again, from fewer recordings or with other voltage thresholds."""

from collections.abc import Sequence
from dataclasses import replace

import streamlit as st

from cardiotwin.errors import InputError
from cardiotwin.files import Recording
from cardiotwin.methods.personalize import refit
from cardiotwin.twin.twin import Twin
from cardiotwin.viewer.case import Case
from cardiotwin.viewer.solver import is_simulated

THRESHOLDS_NOTE = "Voltage thresholds set in the viewer"


def switch_off(case: Case, off: frozenset[str]) -> None:
    assert case.whole_twin
    with st.spinner("Fitting again", show_time=True):
        _adopt(case, case.whole_twin, off)


def set_thresholds(case: Case, low_mv: float, high_mv: float) -> None:
    old = case.whole_twin
    assert old
    notes = [note for note in old.summary.notes if not note.startswith(THRESHOLDS_NOTE)]
    changed = replace(
        old,
        study=replace(old.study, voltage_thresholds_mv=(low_mv, high_mv)),
        summary=replace(old.summary, notes=notes),
    )
    with st.spinner("Fitting again", show_time=True):
        whole = _refit(changed, old.recordings, f"{THRESHOLDS_NOTE}: {low_mv:g} and {high_mv:g} mV.")
        _adopt(case, whole, case.switched_off)


def _adopt(case: Case, whole: Twin, off: frozenset[str]) -> None:
    """A failure leaves the case as it was."""
    kept = [recording for recording in whole.recordings if recording.name not in off]
    if off and not kept:
        raise InputError("A twin needs a recording. Switch one back on; until then the twin stays as it was.")
    reduced = _refit(whole, kept, f"Switched off in the viewer: {', '.join(sorted(off))}.") if off else None
    case.whole_twin, case.reduced_twin, case.switched_off = whole, reduced, off
    if case.pvh:  # it was fitted to something else
        case.pvh.cancel()
        case.pvh = None


def _refit(old: Twin, recordings: Sequence[Recording], note: str) -> Twin:
    # Any click ends a long fit, as the bar's next step then raises.
    twin = refit(old, recordings, old.summary.method, progress=st.progress(0.0).progress if is_simulated(old) else None)
    warnings = [*twin.summary.warnings]
    if twin.summary.model_version != old.summary.model_version:
        warnings.append("This twin has the installed model's weights, which are not those that made the first.")
    return replace(twin, summary=replace(twin.summary, notes=[*twin.summary.notes, note], warnings=warnings))
