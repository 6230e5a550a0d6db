"""Planning results as the screens show them."""

import numpy as np
import streamlit as st

from cardiotwin.anatomy.segments import SEGMENT_NAMES
from cardiotwin.planning import Places
from cardiotwin.planning.places import AVOIDED_SCAR_PROBABILITY, EPICARDIUM, INTRAMURAL
from cardiotwin.planning.ranking import MUSCLE_POINTS
from cardiotwin.report import spreading
from cardiotwin.report.cutting import LINING_NAMES
from cardiotwin.report.panels import Pin
from cardiotwin.viewer import controls, stage, widgets
from cardiotwin.viewer.case import Case
from cardiotwin.viewer.solver import is_simulated

LISTED = 5
SURFACE_NAMES = {EPICARDIUM: "Epicardium", **LINING_NAMES, INTRAMURAL: "Inside the wall"}


def worth_the_wait(case: Case) -> bool:
    """Asks first where each site costs a run of the solver."""
    if not is_simulated(case.twin):
        return True
    widgets.notice("This twin runs the solver for every site, so planning takes minutes. A meta twin takes seconds.")
    return st.toggle("Plan all the same", **controls.kept(f"slow plans {case.token}"))


def choose_surface(case: Case) -> str | None:
    """None for any."""
    if case.heart.wall.source != "wall":
        return None
    surfaces = [*SURFACE_NAMES][: 1 + case.heart.coordinates.chambers]
    choices = {"Any surface": None} | {SURFACE_NAMES[surface]: surface for surface in surfaces}
    return choices[st.selectbox("Sites on", choices, **controls.kept("reachable"))]


def in_words(case: Case, places: Places, row: int) -> str:
    """With its coordinates on a second line."""
    words, segment = [SURFACE_NAMES[places.surface[row]]], places.segment[row]
    if segment or case.heart.coordinates.chambers == 2:
        words.append(SEGMENT_NAMES[segment - 1] if segment else "RV free wall")
    return f"{', '.join(words)}\n{case.mesh.place(places.points_mm[row])}"


def best_pins(places: Places) -> list[Pin]:
    """Lettered, as numbers mark pacing sites. The best comes last, so that it is drawn on top."""
    return [Pin(point_mm, letter(row), "ranked") for row, point_mm in enumerate(places.points_mm[:LISTED])][::-1]


def letter(row: int) -> str:
    return chr(ord("A") + row)


def drawn(scene: stage.Scene, places: Places, values: np.ndarray) -> np.ndarray:
    """Per node of the scene's surface; NaN in scar, and far from the sites that were tried."""
    probe = controls.reading_of(scene.case.twin, scene.surface).probe
    in_scar = (probe.silent | (probe.scar_probability > AVOIDED_SCAR_PROBABILITY))[MUSCLE_POINTS:]
    return np.where(
        in_scar, np.nan, spreading.over_surface(scene.case.surface, scene.surface, places.points_mm, values)
    )
