"""Take the report, the maps, the forecast and the twin away."""

from collections.abc import Callable
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import streamlit as st

from cardiotwin.files import Sites, write_mesh, write_sites
from cardiotwin.files.tables.writer import write_table
from cardiotwin.report.firing import Firing
from cardiotwin.report.maps import ACTIVATION, Style
from cardiotwin.report.page import render_report
from cardiotwin.report.panels import Panel
from cardiotwin.report.pictures import Pictures
from cardiotwin.storage import save_twin
from cardiotwin.twin.twin import Twin
from cardiotwin.viewer import controls, downloads, stage, widgets
from cardiotwin.viewer.case import Case


def show(case: Case) -> None:
    left, centre, _ = widgets.columns(480, 0)
    twin, firing, style = case.twin, case.firing, controls.chosen_style()
    sites = firing.sites(twin)
    groups: dict[str, dict[str, tuple[str, Callable[[Path], object]]]] = {
        "To read": {
            "report.html": (
                "One offline page with the maps, held-out error, inputs and versions.",
                lambda path: path.write_text(render_report(twin, firing, style), "utf-8", "replace"),
            ),
            "pictures.zip": ("Each map as a PNG, with its legend.", lambda path: _pictures(twin, firing, style, path)),
        },
        "Maps, on every node of your mesh": {
            "maps.vtu": ("For ParaView.", lambda path: write_mesh(path, twin.mesh, _arrays(twin, sites))),
            "maps.csv": ("For a spreadsheet.", lambda path: _table(twin, sites, path)),
        },
        "The forecast beat": {
            "forecast.npz": (
                "Activation, its interval, and the potentials every 5 ms.",
                lambda path: twin.write_forecast(sites, path),
            ),
            "sites.csv": (
                "Its pacing sites or onsets, and their delays.",
                lambda path: write_sites(path, twin.mesh, sites),
            ),
        },
        "To come back to": {
            "twin.zip": ("The twin's folder. Unpack it to open it again.", lambda path: _twin(twin, path)),
        },
    }
    with left:
        for title, files in groups.items():
            widgets.heading(title)
            for name, (meaning, write) in files.items():
                with st.container(horizontal=True, wrap=False, vertical_alignment="center"):
                    with st.container(width=130):
                        downloads.button(name, name, write, primary=name == "report.html")
                    widgets.remark(meaning)
    with centre:
        drawn = controls.maps_of(twin, case.surface, firing, style).by_name[ACTIVATION]
        scene = stage.Scene(case, case.surface, next(iter(case.views)))
        stage.show(scene, [Panel(drawn, firing.pins(twin))], hint="The beat that the files hold")


def _arrays(twin: Twin, sites: Sites) -> dict[str, np.ndarray]:
    beat = twin.forecast(sites, lat_only=True)
    times = {"lat_ms": beat.lat_ms, "lat_low_ms": beat.lat_low_ms, "lat_high_ms": beat.lat_high_ms}
    return {name: maps[0] for name, maps in times.items() if maps is not None} | dict(twin.tissue)


def _table(twin: Twin, sites: Sites, path: Path) -> None:
    mesh = twin.mesh
    places = dict(zip("xyz", mesh.points_mm.T / mesh.mm_per_unit, strict=True))
    scalars = {name: values for name, values in _arrays(twin, sites).items() if values.ndim == 1}
    write_table(path, {"node": range(len(mesh.points_mm)), **places, **scalars})


def _pictures(twin: Twin, firing: Firing, style: Style, path: Path) -> None:
    pictures, folder = Pictures(twin, firing, style), path.with_suffix("")
    folder.mkdir()
    for drawn in pictures.maps:
        pictures.write_png(drawn, folder / f"{drawn.name.lower().replace(' ', '_')}.png")
    _pack(folder)


def _twin(twin: Twin, path: Path) -> None:
    save_twin(twin, path.with_suffix(""))
    _pack(path.with_suffix(""))


def _pack(folder: Path) -> None:
    """The default level takes several times as long, for a file hardly smaller."""
    with ZipFile(folder.with_suffix(".zip"), "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for path in sorted(folder.iterdir()):
            archive.write(path, path.relative_to(folder.parent))
