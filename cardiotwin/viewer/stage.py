"""The 3-D stage: linked hearts, each with a map. `static/stage.js` draws what this sends."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from zlib import crc32

import numpy as np
import streamlit as st
from scipy.spatial import KDTree

from cardiotwin.files import Mesh
from cardiotwin.report import charts
from cardiotwin.report.maps import Map
from cardiotwin.report.measured import Canvas
from cardiotwin.report.panels import Panel, Point
from cardiotwin.viewer.case import Case

KEY = "stage"
SIDE_VIEWS = 4  # the first of a case's views
# Streamlit would take a single line for a path.
LOADER = """
const address = new URL("/viewer/stage.js", location);
export default async (component) => (await import(address)).default(component);
"""
TURNING = "Drag to turn, scroll to zoom, right-drag to move"


@dataclass(frozen=True)
class Scene:
    """What of the heart is shown. The camera turns to the view named `facing` whenever that changes."""

    case: Case
    surface: Mesh
    facing: str
    is_cut: bool = False

    @property
    def canvas(self) -> Canvas:
        return Canvas(self.case.surface, self.surface)

    def turned_to(self, points_mm: np.ndarray) -> "Scene":
        """Seen from the side on which most of the points are. A cut keeps its own view."""
        if self.is_cut or not len(points_mm):
            return self
        outward_mm = np.median(points_mm, axis=0) - self.surface.points_mm.mean(axis=0)
        sides = dict([*self.case.views.items()][:SIDE_VIEWS])
        return replace(self, facing=min(sides, key=lambda name: sides[name][1] @ outward_mm))

    def cuts_away(self, points_mm: np.ndarray) -> np.ndarray:
        """Per point, whether it lies on a part that is not shown."""
        if self.surface is self.case.surface or not len(points_mm):
            return np.zeros(len(points_mm), bool)
        shown_mm, whole_mm = (
            KDTree(surface.points_mm, balanced_tree=False).query(points_mm)[0]
            for surface in (self.surface, self.case.surface)
        )
        return shown_mm > whole_mm + self.case.heart.wall.grid.spacing_mm


@dataclass(frozen=True)
class Click:
    point_mm: Point
    shift: bool
    alt: bool


def show(
    scene: Scene,
    panels: Sequence[Panel],
    readouts: Sequence[Map] | None = None,
    on_click: Callable[[Click], None] | None = None,
    hint: str = TURNING,
) -> None:
    """`readouts` are listed under the pointer; by default, the panels' maps."""

    def clicked() -> None:
        if on_click and (click := st.session_state[KEY].click):
            on_click(Click(tuple(click["point"]), click["shift"], click["alt"]))

    case, surface = scene.case, scene.surface
    whole_mm = case.surface.points_mm
    axes = next(iter(case.views.values()))
    centre_mm = ((whole_mm @ axes.T).min(axis=0) + (whole_mm @ axes.T).max(axis=0)) / 2 @ axes
    views = {name: {"name": name, "into": list(view[1]), "up": list(view[2])} for name, view in case.views.items()}
    data = {
        "surface": {
            "id": crc32(surface.points_mm.tobytes()),
            "points": _packed(surface.points_mm),
            "triangles": _packed(surface.triangles, "<u4"),
        },
        "centre": centre_mm.tolist(),
        "radius": 0.56 * np.ptp(whole_mm @ axes.T, axis=0).max(),
        "views": [*views.values()],
        "facing": views[scene.facing] | {"id": f"{case.token} {scene.facing}"},
        "panels": [_panel(scene, panel) for panel in panels],
        "readouts": [
            {"name": each.name, "unit": each.unit, "digits": each.digits, "values": _packed(each.values)}
            for each in ([panel.map for panel in panels] if readouts is None else readouts)
        ],
        "beat": _beat(panels[0]),
        "clickable": on_click is not None,
        "hint": hint,
    }
    st.components.v2.component("stage", js=LOADER, isolate_styles=False)(key=KEY, data=data, on_click_change=clicked)


def _panel(scene: Scene, panel: Panel) -> dict[str, object]:
    drawn, dots = panel.map, panel.dots
    rows = dots.drawn_rows
    rows = rows[~scene.cuts_away(dots.points_mm[rows])]
    gone = scene.cuts_away(np.reshape([pin.point_mm for pin in panel.pins], (-1, 3)))
    return {
        "title": drawn.name,
        "subtitle": drawn.note,
        "legend": charts.legend(drawn, dots),
        "scale": asdict(drawn.scale),
        "values": _packed(drawn.values),
        "zones": _packed(drawn.zones),
        "recovered": _packed(panel.recovered_ms),
        "dots": {
            "points": _packed(dots.points_mm[rows]),
            "values": _packed(dots.values[rows]),
            "kinds": _packed(dots.kinds[rows]),
            "labels": [dots.label(row) for row in rows],
        },
        "pins": [
            {"point": [*map(float, pin.point_mm)], "label": pin.label, "kind": pin.kind + " gone" * int(is_gone)}
            for pin, is_gone in zip(panel.pins, gone, strict=True)
        ],
    }


def _beat(panel: Panel) -> dict[str, float] | None:
    if panel.recovered_ms is None:
        return None
    return {"id": crc32(panel.map.values.tobytes()), "end": float(np.nanmax(panel.recovered_ms, initial=0))}


def _packed(array: np.ndarray | None, kind: str = "<f4") -> str | None:
    return None if array is None else b64encode(array.astype(kind).tobytes()).decode()
