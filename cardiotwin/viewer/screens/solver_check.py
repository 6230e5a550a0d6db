"""The forecast beside the solver's beat in the twin's own tissue."""

from dataclasses import replace
from functools import partial

import numpy as np
import streamlit as st

from cardiotwin.report import charts, spreading
from cardiotwin.report.maps import ACTIVATION, Map
from cardiotwin.report.panels import Panel
from cardiotwin.report.scales import Scale
from cardiotwin.viewer import controls, stage, widgets
from cardiotwin.viewer.case import Case
from cardiotwin.viewer.solver import Check, check_against_solver

MEANING = (
    "The solver is given the twin's scar and speeds, with typical anisotropy and stimulus. "
    "Agreement shows that the forecast obeys the physics, not that the tissue is the patient's."
)


def show(case: Case) -> None:
    left, centre, _ = widgets.columns(260, 0)
    asked = case.twin, case.firing
    with left:
        widgets.heading("Check this beat")
        if st.button("Run the solver", type="primary", width="stretch"):
            with widgets.plain_errors(), st.spinner("Solving", show_time=True):
                st.session_state.check = asked, check_against_solver(case.twin, case.firing.sites(case.twin))
        answered, check = st.session_state.get("check", (None, None))
        if answered == asked:
            _show_agreement(check)
            if not case.twin.summary.time_zero_known:
                widgets.remark("The twin's time zero is unknown, so the solver's times are shifted onto it.")
        widgets.remark(MEANING)
        scene = controls.choose_scene(case)
    beat = controls.maps_of(case.twin, scene.surface, case.firing, controls.chosen_style())
    maps = [forecast := replace(beat.by_name[ACTIVATION], name="Forecast")]
    if answered == asked:
        solved_ms = spreading.through_wall(scene.surface, check.points_mm, check.solved_ms)
        scale = Scale.differences(check.solved_ms - check.forecast_ms, 5)
        maps.append(replace(forecast, name="Solver", values=solved_ms))
        maps.append(
            Map("Difference", "ms", solved_ms - forecast.values, scale, 0, "Solver minus Forecast", "not in both")
        )
    with centre:
        panels = [Panel(drawn, case.firing.pins(case.twin)) for drawn in maps]
        stage.show(scene, panels, on_click=partial(controls.place_site, case), hint="Click to pace from there")


def _show_agreement(check: Check) -> None:
    for warning in check.outcome.warnings:
        widgets.notice(warning)
    later_ms = check.solved_ms - check.forecast_ms
    if not len(later_ms := later_ms[np.isfinite(later_ms)]):
        return
    offset_ms = np.median(later_ms)
    widgets.figures(
        {
            "Mean difference": f"{abs(later_ms).mean():.1f} ms",
            "Without offset": f"{abs(later_ms - offset_ms).mean():.1f} ms",
        }
    )
    widgets.chart("scatter", charts.scatter(check.solved_ms, check.forecast_ms, "Solver (ms)", "Forecast (ms)"))
    share = len(later_ms) / np.isfinite(check.forecast_ms).sum()
    widgets.remark(
        f"Solved in {check.outcome.solve_seconds:.1f} s. It activates {share:.0%} of what the forecast does."
    )
