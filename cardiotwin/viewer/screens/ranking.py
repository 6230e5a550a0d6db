"""Where to pace: single sites, or a second one for a fixed first."""

import streamlit as st

from cardiotwin.planning import Estimate, Ranking, rank_sites
from cardiotwin.planning.measures import DYSSYNCHRONY, TOTAL
from cardiotwin.report.maps import Map
from cardiotwin.report.scales import Scale
from cardiotwin.twin.twin import Twin
from cardiotwin.viewer import controls, downloads, places, stage, widgets
from cardiotwin.viewer.case import Case, Point, Site, remembered

TITLES = {TOTAL: "Total activation time", DYSSYNCHRONY: "Left-right dyssynchrony"}
HEADERS = {TOTAL: "Total", DYSSYNCHRONY: "LV after RV"}
WITH_INTERVALS = "In ms, with 90% intervals. Sites whose intervals overlap may be equally good."
ALONE, SECOND = "A single site", "A second site, with site 1"


def show(case: Case) -> None:
    left, centre, right = widgets.columns(right_px=410)
    with left:
        if not places.worth_the_wait(case):
            return
        widgets.heading("Find")
        second = st.radio("Find", (ALONE, SECOND), label_visibility="collapsed", **controls.kept("leads")) == SECOND
        first = case.pacing[:1] if second else ()
        objectives = controls.reading_of(case.twin, case.surface).measures.names
        objective = st.radio("With the least", objectives, format_func=TITLES.__getitem__, **controls.kept("objective"))
        surface = places.choose_surface(case)
        widgets.heading("View")
        scene = controls.choose_scene(case)
        with st.spinner("Pacing each site", show_time=True):
            ranking = _ranking(case.twin, objective, first[0].point_mm if first else None, surface)
    maps = {name: _map(scene, ranking, name) for name in ranking.figures}
    with centre:
        panel = stage.Panel(maps[objective], places.best_pins(ranking.places) + controls.site_pins(first))
        if second:
            stage.show(scene, [panel], [*maps.values()], lambda c: controls.place_site(case, c), "Click to move site 1")
        else:
            stage.show(scene, [panel], [*maps.values()])

    def pace_from(row: int) -> None:
        delay_ms = 0.0 if ranking.delay_ms is None else float(ranking.delay_ms[row])
        case.pacing = (*first, Site(tuple(ranking.places.points_mm[row]), delay_ms))
        controls.go_to("Pace")

    with right:
        widgets.heading(f"The best of {len(ranking.places)} sites outside scar")
        rows = range(min(places.LISTED, len(ranking.places)))
        header = ("", "Place", *(["Delay"] if second else []), *(HEADERS[name] for name in ranking.figures))
        widgets.table(header, (_row(case, ranking, row) for row in rows))
        alone = ", ".join(f"{HEADERS[name]} {value:.0f} ms" for name, value in ranking.baseline_ms.items())
        widgets.remark(
            "In ms." if ranking.figures[objective].low_ms is None else WITH_INTERVALS,
            *([f"A negative delay paces before site 1. Site 1 alone: {alone}."] if second else []),
            *ranking.notes,
        )
        with st.container(horizontal=True, gap="xsmall"):
            for row in rows:
                st.button(f"Pace {places.letter(row)}", on_click=pace_from, args=(row,), width="stretch")
        downloads.button("Download all as plan.csv", "plan.csv", ranking.write_csv)


@remembered
def _ranking(twin: Twin, objective: str, first_mm: Point | None, surface: str | None) -> Ranking:
    return rank_sites(twin, objective, first_mm=first_mm, surface=surface)


def _map(scene: stage.Scene, ranking: Ranking, name: str) -> Map:
    sizes_ms = abs(ranking.figures[name].value_ms)
    values = places.drawn(scene, ranking.places, sizes_ms)
    scale = Scale.over(sizes_ms, "viridis_r", 5, low=5 * float(sizes_ms.min() // 5))
    return Map(TITLES[name], "ms", values, scale, 0, "when paced from each place; yellow is best", "scar, or not tried")


def _row(case: Case, ranking: Ranking, row: int) -> tuple[str, ...]:
    delay = [] if ranking.delay_ms is None else [f"{ranking.delay_ms[row]:.0f}"]
    figures = (_with_interval(figure, row) for figure in ranking.figures.values())
    return places.letter(row), places.in_words(case, ranking.places, row), *delay, *figures


def _with_interval(figure: Estimate, row: int) -> str:
    if figure.low_ms is None or figure.high_ms is None:
        return f"{figure.value_ms[row]:z.0f}"
    return f"{figure.value_ms[row]:z.0f}\n({figure.low_ms[row]:z.0f}\N{NBSP}to\N{NBSP}{figure.high_ms[row]:z.0f})"
