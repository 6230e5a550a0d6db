"""Where to pace next, so that the twin learns most."""

import streamlit as st

from cardiotwin.planning import Suggestion, suggest_recording
from cardiotwin.report.maps import Map, paced_sites_mm
from cardiotwin.report.panels import Panel, Pin
from cardiotwin.report.scales import Scale
from cardiotwin.twin.twin import Twin
from cardiotwin.viewer import controls, downloads, places, stage, widgets
from cardiotwin.viewer.case import Case, remembered


def show(case: Case) -> None:
    left, centre, right = widgets.columns(right_px=410)
    with left:
        if not places.worth_the_wait(case):
            return
        widgets.heading("Find")
        widgets.remark("The pacing site whose recording would reduce the twin's uncertainty most.")
        surface = places.choose_surface(case)
        widgets.heading("View")
        scene = controls.choose_scene(case)
        with st.spinner("Trying each site", show_time=True):
            suggestion = _suggestion(case.twin, surface)
    found, percent = suggestion.places, 100 * suggestion.score
    note = "paced from each place, relative to the best; rings were paced already"
    scale = Scale.over(percent, "viridis", 10)
    drawn = Map(
        "Value of a new recording", "%", places.drawn(scene, found, percent), scale, 0, note, "scar, or not tried"
    )
    with centre:
        paced = [Pin(site_mm, "", "other") for site_mm in paced_sites_mm(case.twin)[:50]]
        stage.show(scene, [Panel(drawn, paced + places.best_pins(found))])
    with right:
        widgets.heading(f"The best of {len(found)} sites outside scar")
        rows = [
            (places.letter(row), places.in_words(case, found, row), f"{score:.0f}%")
            for row, score in enumerate(percent[: places.LISTED])
        ]
        widgets.table(("", "Place", "Score"), rows)
        widgets.remark(f"The score is {suggestion.basis}.", *suggestion.notes)
        downloads.button("Download all as next.csv", "next.csv", suggestion.write_csv)


@remembered
def _suggestion(twin: Twin, surface: str | None) -> Suggestion:
    return suggest_recording(twin, surface=surface)
