"""The meta-model beside a personalised virtual heart (PVH), which is fitted by running the solver many times."""

import time

import streamlit as st

from cardiotwin.methods.personalize import refit
from cardiotwin.methods.registry import EVALUATIONS
from cardiotwin.twin.twin import Twin
from cardiotwin.viewer import controls, widgets
from cardiotwin.viewer.case import Case, remembered
from cardiotwin.viewer.job import Job, Progress
from cardiotwin.viewer.screens.switches import NO_RECORDINGS
from cardiotwin.viewer.side_by_side import show_twins
from cardiotwin.viewer.solver import ONE_AT_A_TIME

POLL_SECONDS = 1.0
EVALUATION_RANGE = (8, 1000)


def show(case: Case) -> None:
    left, centre, _ = widgets.columns(260, 0)
    twin = case.twin
    with left:
        widgets.heading("Two methods")
        if not twin.recordings:
            widgets.notice(NO_RECORDINGS)
            twins = {twin.summary.method: twin}
        else:
            twins = {"Meta": twin if twin.summary.method == "meta" else _by_meta(twin)}
            with st.container():
                if pvh := twin if twin.summary.method == "pvh" else _run_pvh(case):
                    twins["PVH"] = pvh
        summaries = [each.summary for each in twins.values()]
        widgets.table(
            ("", *twins),
            [
                ("Held-out error", *(widgets.milliseconds(summary.held_out_lat_mae_ms) for summary in summaries)),
                ("Time to fit", *(f"{summary.seconds['adapt']:.2f} s" for summary in summaries)),
                ("Time to hold out", *(f"{summary.seconds['held_out']:.2f} s" for summary in summaries)),
                ("Beats simulated", *(summary.solver_calls for summary in summaries)),
            ],
        )
    show_twins(case, left, centre, twins)


def _run_pvh(case: Case) -> Twin | None:
    job, twin = case.pvh, case.twin
    if job and job.running and not job.cancelled:
        _show_progress(job)
        return None

    def start() -> None:
        evaluations = st.session_state.evaluations

        def fit(progress: Progress) -> Twin:
            with ONE_AT_A_TIME:
                return refit(twin, twin.recordings, "pvh", evaluations=evaluations, progress=progress)

        case.pvh = Job(fit)

    with st.container(horizontal=True, wrap=False, vertical_alignment="bottom"):
        st.number_input("Evaluations", *EVALUATION_RANGE, EVALUATIONS, 10, **controls.kept("evaluations"))
        st.button("Run PVH", type="primary", on_click=start)
    if job and job.cancelled:
        widgets.remark("PVH was cancelled.")
        return None
    if job and job.error:
        with widgets.plain_errors():
            raise job.error
    if not job:
        widgets.remark("PVH searches for the tissue by simulating each guess. It runs in the background.")
    return job.result if job else None


@st.fragment(run_every=POLL_SECONDS)
def _show_progress(job: Job[Twin]) -> None:
    if not job.running:
        st.rerun()
    st.progress(job.share, f"PVH: {job.share:.0%} after {time.monotonic() - job.started:.0f} s")
    if st.button("Cancel"):
        job.cancel()
        st.rerun()


@remembered
def _by_meta(twin: Twin) -> Twin:
    return refit(twin, twin.recordings)
