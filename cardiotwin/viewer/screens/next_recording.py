"""Where to pace next, so that the twin learns most."""

import streamlit as st

from cardiotwin.planning import Suggestion, suggest_recording
from cardiotwin.report.maps import Map
from cardiotwin.report.scales import Scale
from cardiotwin.twin.twin import Twin
from cardiotwin.viewer import controls, downloads, places, stage, widgets
from cardiotwin.viewer.case import Case, remembered


def show(case: Case) -> None:
    left, centre, right = widgets.columns(right_px=380)
    with left:
        widgets.heading("Find")
        widgets.remark("The pacing site whose recording would reduce the twin's uncertainty most.")
        surface = places.choose_surface(case)
        widgets.heading("View")
        scene = controls.choose_scene(case)
        with st.spinner("Trying each site", show_time=True):
            suggestion = _suggestion(case.twin, surface)
    found, percent = suggestion.places, 100 * suggestion.score
    note = "of recording a beat paced from each place; rings were paced already"
    scale = Scale.over(percent, "viridis", 1)
    drawn = Map("Score", "%", places.drawn(scene, found, percent), scale, 1, note, "scar, or not tried")
    with centre:
        paced = [stage.Pin(site_mm, "", "other") for site_mm in case.twin.study.sites_mm[:50]]
        stage.show(scene, [stage.Panel(drawn, paced + places.best_pins(found))])
    with right:
        widgets.heading(f"The best of {len(found)} sites outside scar")
        rows = [
            (places.letter(row), f"{places.in_words(found, row)}\n{case.mesh.place(point_mm)}", f"{percent[row]:.1f}%")
            for row, point_mm in enumerate(found.points_mm[: places.LISTED])
        ]
        widgets.table(("", "Place", "Score"), rows)
        widgets.remark(f"The score is {suggestion.basis}.", *suggestion.notes)
        downloads.button("Download all as next.csv", "next.csv", suggestion.write_csv)


@remembered
def _suggestion(twin: Twin, surface: str | None) -> Suggestion:
    return suggest_recording(twin, surface=surface)
