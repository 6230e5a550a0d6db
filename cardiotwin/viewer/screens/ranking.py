"""Where to pace: single sites or a second lead, alone or fused with the intrinsic beat."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import streamlit as st

from cardiotwin.planning import Estimate, Ranking, rank_sites, wording
from cardiotwin.planning.measures import DYSSYNCHRONY, TOTAL
from cardiotwin.planning.reading import NamedPlaces, read_places, typed_site_mm
from cardiotwin.report.firing import Firing, Site
from cardiotwin.report.maps import Map
from cardiotwin.report.panels import Panel, Pin, Point
from cardiotwin.report.scales import Scale
from cardiotwin.twin.twin import Twin
from cardiotwin.viewer import controls, downloads, opening, places, stage, uploads, widgets
from cardiotwin.viewer.case import Case, remembered

TITLES = {TOTAL: "Total activation time", DYSSYNCHRONY: "Left-right dyssynchrony"}
HEADERS = {TOTAL: "Total", DYSSYNCHRONY: "LV after RV"}
WITH_INTERVALS = "In ms, with 90% intervals. Sites whose intervals overlap may be equally good."
ALONE, SECOND = "A single site", "A second site, with site 1"
DELAY_STEP_MS, LONGEST_DELAY_MS = 10, 100
MOST_RINGS = 60


@dataclass(frozen=True)
class Question:
    objective: str
    fixed: Firing  # what fires besides the site
    delays_ms: tuple[int, ...] | None
    candidates: NamedPlaces | None
    surface: str | None


def show(case: Case) -> None:
    left, centre, right = widgets.columns(right_px=470)
    with left:
        if not places.worth_the_wait(case):
            return
        question = _ask(case)
        widgets.heading("View")
        scene = controls.choose_scene(case, question.candidates.points_mm if question.candidates else None)
        with st.spinner("Pacing each site", show_time=True):
            ranking = _ranking(case.twin, question)
    maps, first = {name: _map(scene, ranking, name) for name in ranking.figures}, question.fixed.pacing
    with centre:
        others_mm = ranking.places.points_mm[places.LISTED : MOST_RINGS if question.candidates else 0]
        pins = [*(Pin(site_mm, "", "other") for site_mm in others_mm), *places.best_pins(ranking.places)]
        panel = Panel(maps[question.objective], pins + Firing(first).pins(case.twin))  # onsets would hide the sites
        if question.candidates:
            scene = scene.turned_to(question.candidates.points_mm)
        if first:
            stage.show(scene, [panel], [*maps.values()], partial(controls.place_site, case), "Click to move site 1")
        else:
            stage.show(scene, [panel], [*maps.values()])

    def pace_from(row: int) -> None:
        site_mm, onset_ms = tuple(ranking.places.points_mm[row]), question.fixed.intrinsic_ms
        delay_ms = 0.0 if ranking.delay_ms is None else float(ranking.delay_ms[row])
        if not first and onset_ms is not None:  # this site becomes site 1, from which times count
            onset_ms, delay_ms = onset_ms - delay_ms, 0.0
        case.fire(Firing((*first, Site(site_mm, delay_ms)), onset_ms))
        controls.go_to("Pace")

    with right:
        tried = "candidates" if question.candidates else "sites outside scar"
        widgets.heading(f"The best of {len(ranking.places)} {tried}")
        rows = range(min(places.LISTED, len(ranking.places)))
        cells = [_cells(case, ranking, row) for row in rows]
        widgets.table([*cells[0]], ([*row.values()] for row in cells))
        with st.container(horizontal=True, gap="xsmall"):
            for row in rows:
                st.button(f"Pace {places.letter(row)}", on_click=pace_from, args=(row,), width="stretch")
        change = f"Change is of the {wording.TITLES[ranking.objective]}; negative is better."
        widgets.remark(
            *([f"{wording.baseline(ranking)} {change}"] if ranking.changes else []),
            "In ms." if ranking.figures[ranking.objective].low_ms is None else WITH_INTERVALS,
            *wording.timing(ranking),
            *ranking.notes,
        )
        downloads.button("Download all as plan.csv", "plan.csv", ranking.write_csv)


def _ask(case: Case) -> Question:
    widgets.heading("Find")
    second = st.radio("Find", (ALONE, SECOND), label_visibility="collapsed", **controls.kept("leads")) == SECOND
    if second:
        with st.container():
            _type_first_site(case)
    onset_ms, delays_ms = None, None
    if case.twin.study.intrinsic and st.toggle("Fuse with the intrinsic beat", **controls.kept("fuse")):
        onset_ms = controls.choose_onset(case)
    if second or onset_ms is not None:
        span, usual = (-LONGEST_DELAY_MS, LONGEST_DELAY_MS), (-40, 40) if second else (0, 0)
        least, most = st.slider("Delays to try (ms)", *span, usual, DELAY_STEP_MS, **controls.kept(f"delays {second}"))
        delays_ms = tuple(range(least, most + 1, DELAY_STEP_MS)) if second or least or most else None
    objectives = controls.reading_of(case.twin, case.surface).measures.names
    objective = st.radio("With the least", objectives, format_func=TITLES.__getitem__, **controls.kept("objective"))
    with st.container(), widgets.plain_errors():
        _choose_candidates(case)
    surface = None if case.candidates else places.choose_surface(case)
    return Question(objective, Firing(case.pacing[:1] if second else (), onset_ms), delays_ms, case.candidates, surface)


def _type_first_site(case: Case) -> None:
    state, label = st.session_state, "Site 1: click, or type it"
    typed = state.pop("typed site", "")
    with widgets.plain_errors():
        if typed.strip():
            point_mm: Point = tuple(typed_site_mm("Site 1", typed, case.twin))
            case.pacing = (Site(point_mm),)
    state["typed site"] = ""
    st.text_input(label, key="typed site", placeholder="A node, or X Y Z")
    widgets.remark(f"Site 1 at {case.mesh.place(case.pacing[0].point_mm)}")


def _choose_candidates(case: Case) -> None:
    if case.candidates:
        widgets.remark(f"Only the {len(case.candidates.points_mm)} sites of your table.")
        st.button("Try all sites instead", on_click=setattr, args=(case, "candidates", None), width="stretch")
    elif upload := st.file_uploader(
        "Sites that a lead can reach: x, y, z or node; name", key=uploads.box_key("candidates")
    ):
        with opening.stored([upload]) as (_, (path,)):
            case.candidates = read_places(path, case.mesh)
        uploads.discard()
        st.rerun()


@remembered
def _ranking(twin: Twin, question: Question) -> Ranking:
    return rank_sites(
        twin,
        question.objective,
        first_mm=[site.point_mm for site in question.fixed.pacing] or None,
        intrinsic_ms=question.fixed.intrinsic_ms,
        delays_ms=question.delays_ms,
        candidates_mm=question.candidates.points_mm if question.candidates else None,
        candidate_names=question.candidates.names if question.candidates else (),
        surface=question.surface,
    )


def _map(scene: stage.Scene, ranking: Ranking, name: str) -> Map:
    sizes_ms, title, note = abs(ranking.figures[name].value_ms), TITLES[name], "when paced from each place"
    if ranking.changes:
        sizes_ms, note = ranking.changes[name].value_ms, f"{note}, less that of {ranking.baseline}"
    sizes_ms = np.where(ranking.places.in_scar, np.nan, sizes_ms)
    values = places.drawn(scene, ranking.places, sizes_ms)
    scale = Scale.over(sizes_ms, "viridis_r", 5, low=5 * float(min(sizes_ms[np.isfinite(sizes_ms)], default=0) // 5))
    return Map(title, "ms", values, scale, 0, f"{note}; yellow is best", "scar, or not tried")


def _cells(case: Case, ranking: Ranking, row: int) -> dict[str, str]:
    place = places.in_words(case, ranking.places, row)
    if ranking.candidate is not None:
        place = f"{ranking.places.name[row] or ranking.candidate[row] + 1}: {place}"
    if ranking.places.in_scar[row]:
        place += "\nIn scar: may not capture"
    cells = {"": places.letter(row), "Place": place}
    if ranking.delay_ms is not None:
        cells["Delay"] = f"{ranking.delay_ms[row]:.0f}"
    cells |= {HEADERS[name]: _with_interval(figure, row) for name, figure in ranking.figures.items()}
    return cells | ({"Change": _with_interval(ranking.changes[ranking.objective], row)} if ranking.changes else {})


def _with_interval(figure: Estimate, row: int) -> str:
    if figure.low_ms is None or figure.high_ms is None:
        return f"{figure.value_ms[row]:z.0f}"
    return f"{figure.value_ms[row]:z.0f}\n({figure.low_ms[row]:z.0f}\N{NBSP}to\N{NBSP}{figure.high_ms[row]:z.0f})"
