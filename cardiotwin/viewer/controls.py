"""Controls that several screens share. Their choices hold from one screen to the next."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import streamlit as st

from cardiotwin.files import Mesh
from cardiotwin.report import cutting
from cardiotwin.report.firing import Firing, Site
from cardiotwin.report.maps import BeatMaps, Reading, Style
from cardiotwin.report.scales import CLINICAL, COLOUR_BLIND_SAFE
from cardiotwin.twin.twin import Twin
from cardiotwin.viewer import widgets
from cardiotwin.viewer.case import BEATS, INTRINSIC, PACED, Case, remembered
from cardiotwin.viewer.solver import turn_for
from cardiotwin.viewer.stage import Click, Scene

WHOLE, MAPPED = "Whole heart", "Where the points are"
CUTS = {"Cut: long axis": 0, "Cut: from the side": 3, "Cut: short axis": 5}  # the view in which each is made
PALETTES = {"Red to purple": CLINICAL, "Colour-blind safe": COLOUR_BLIND_SAFE}
BANDS_MS = {"Auto": None, "5 ms": 5, "10 ms": 10, "20 ms": 20}
ONE_OF: dict[str, Any] = {"required": True, "label_visibility": "collapsed", "wrap": False}  # for a row of buttons
MAX_SITES, LONGEST_DELAY_MS = 4, 300


def kept(key: str) -> dict[str, Any]:
    """Arguments that keep a widget's value while another screen is open."""
    return {"key": key, "persist_state": "session"}


def go_to(screen: str) -> None:
    """From the next run on."""
    st.session_state.next_screen = screen


def choose_scene(case: Case, points_mm: np.ndarray | None = None) -> Scene:
    """If the wall would hide the points, their endocardium is shown at first."""
    wall, coordinates, views = case.heart.wall, case.heart.coordinates, [*case.views]
    linings = [*cutting.LININGS] if coordinates.chambers == 2 else [*cutting.LININGS][:1]
    parts = [WHOLE, *CUTS, *(linings if wall.source == "wall" else ())]
    if points_mm is not None and (mapped := cutting.mapped_lining(wall, coordinates, points_mm)):
        part = st.selectbox("Show", [MAPPED, *parts], **kept("mapped part"))
        part = mapped if part == MAPPED else part
    else:
        part = st.selectbox("Show", parts, **kept("part"))
    if part in CUTS:
        percent = st.slider("Depth of the cut", 5, 90, 50, format="%d%%", **kept("depth"))
        return Scene(case, _cut(case, views[CUTS[part]], percent), views[CUTS[part]], is_cut=True)
    if part in linings and (surface := _lining(case, part)):
        return Scene(case, surface, views[0])
    return Scene(case, case.surface, views[0])


def choose_style() -> Style:
    with st.container(horizontal=True, wrap=False):
        palette = st.selectbox("Colours of time", PALETTES, **kept("palette"))
        band = st.selectbox("Isochrones", BANDS_MS, width=78, **kept("band"))
    return Style(PALETTES[palette], BANDS_MS[band])


def chosen_style() -> Style:
    state = st.session_state
    return Style(PALETTES.get(state.get("palette", ""), CLINICAL), BANDS_MS.get(state.get("band", "")))


def choose_beat(case: Case) -> None:
    """Where the twin has an intrinsic beat."""

    def set_beat() -> None:
        case.beat = st.session_state.beat

    if case.twin.study.intrinsic:
        widgets.heading("Beat")
        st.session_state.beat = case.beat
        st.segmented_control("Beat", BEATS, key="beat", on_change=set_beat, width="stretch", **ONE_OF)


def choose_onset(case: Case) -> float:
    def set_onset() -> None:
        case.onset_ms = float(st.session_state.onset)

    st.session_state.onset = round(case.onset_ms)
    span = -2 * LONGEST_DELAY_MS, 2 * LONGEST_DELAY_MS
    st.number_input("Intrinsic beat after site 1 (ms)", *span, step=10, key="onset", on_change=set_onset)
    return case.onset_ms


def edit_pacing(case: Case) -> None:
    """Lists the beat's sites, with a delay for each after the first."""

    def set_delay(index: int, key: str) -> None:
        site = replace(case.pacing[index], delay_ms=st.session_state[key])
        case.pacing = (*case.pacing[:index], site, *case.pacing[index + 1 :])

    def remove(index: int) -> None:
        case.pacing = case.pacing[:index] + case.pacing[index + 1 :]

    widgets.remark(f"Site 1 at {case.mesh.place(case.pacing[0].point_mm)}")
    for index, site in enumerate(case.pacing[1:], 1):
        key = f"delay {index}"
        st.session_state[key] = round(site.delay_ms)
        with st.container(horizontal=True, wrap=False, vertical_alignment="bottom"):
            label, span = f"Site {index + 1} after site 1 (ms)", (-LONGEST_DELAY_MS, LONGEST_DELAY_MS)
            st.number_input(label, *span, step=10, key=key, on_change=set_delay, args=(index, key))
            st.button("Remove", key=f"remove {index}", on_click=remove, args=(index,), type="tertiary")


def place_site(case: Case, click: Click, adding: bool = False) -> None:
    """Paces from the click alone, or adds it to the beat's sites, of which it replaces the last if they are full."""
    others = case.firing.pacing[: MAX_SITES - 1] if adding or click.shift else ()
    case.pacing = (*others, Site(click.point_mm))
    if case.beat == INTRINSIC:
        case.beat = PACED


@remembered
def reading_of(twin: Twin, surface: Mesh) -> Reading:
    return Reading(twin, surface)


@remembered
def maps_of(twin: Twin, surface: Mesh, firing: Firing, style: Style) -> BeatMaps:
    with turn_for(twin):
        return BeatMaps(reading_of(twin, surface), firing.sites(twin), style)


def choose_map(names: Sequence[str]) -> str:
    return st.selectbox("Map", names, **kept("compared map"))


@remembered
def _cut(case: Case, view: str, percent: int) -> Mesh:
    return cutting.cut(case.surface, case.heart.wall, case.views[view], percent / 100)


@remembered
def _lining(case: Case, title: str) -> Mesh | None:
    return cutting.lining(case.surface, case.heart.wall, case.heart.coordinates, title)
