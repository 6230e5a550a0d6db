"""Open a patient or a twin, see what was understood, and personalise."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import streamlit as st
from markupsafe import Markup

from cardiotwin.errors import InputError
from cardiotwin.files import MM_PER_UNIT, Recording
from cardiotwin.files.folders import visible_entries
from cardiotwin.files.settings import SURFACES
from cardiotwin.methods.personalize import personalize
from cardiotwin.report.maps import Map
from cardiotwin.report.page import RESEARCH_USE
from cardiotwin.viewer import controls, opening, stage, uploads, widgets
from cardiotwin.viewer.case import Case, replace_case

INFER = "Work it out"
WELCOME = """<div class='welcome'><h2>From paced recordings to a digital twin</h2><ol>
<li><b>Open a patient.</b> That is a mesh of the ventricles, a file of activation times for each paced beat, and a table
of where each was paced.</li>
<li><b>Personalise.</b> Check what was understood, then make the twin with one button.</li>
<li><b>Pace.</b> Click anywhere on the heart for that beat's forecast, see how far to trust it, and plan.</li>
</ol><table class='table'><tr><th>File</th><th>Columns</th></tr>
<tr><td>Each recording, such as beat1.csv</td><td>x, y, z, lat_ms</td></tr>
<tr><td>pacing.csv</td><td>recording, x, y, z, and stimulus_ms if known</td></tr></table>
<p class='remark'>Nothing leaves this computer. {}</p></div>"""


def show(case: Case | None) -> None:
    left, centre, right = widgets.columns(300, 340 if case else 0)
    with left:
        _choose_source()
    if not case:
        with centre:
            widgets.html(WELCOME, RESEARCH_USE)
        return
    with right:
        widgets.heading("Twin")
        _show_twin(case)
        widgets.heading("View")
        names = [recording.name for recording in case.recordings]
        with st.container(horizontal=True, wrap=False):
            name = st.selectbox("Recording", names, **controls.kept("recording"))
            with st.container():
                scene = controls.choose_scene(case)
        widgets.heading("What was understood")
        widgets.html("<div class='understood'>{}</div>", Markup().join(map(_paragraph, case.understood)))
    with centre:
        shown = case.recordings[names.index(name)] if name else None
        stage.show(scene, [_electrodes(scene, shown)], readouts=[])


def _paragraph(line: str) -> Markup:
    topic, colon, rest = line.partition(": ")
    if colon and not line.startswith(" "):
        return Markup("<p><b>{}:</b> {}</p>").format(topic, rest)
    return Markup("<p>{}</p>").format(line)


def _choose_source() -> None:
    widgets.heading("Try it")
    if st.button("Open the example", width="stretch"):
        _open("Simulating a patient. The first time takes longest.", opening.open_example)
    widgets.heading("Open a patient or a twin")
    sources = {"Files": _upload_files, "Folder": _upload_folder, "By path": _browse}
    options = controls.ONE_OF | controls.kept("source")
    sources[st.segmented_control("Source", sources, default="Files", width="stretch", **options)]()


def _upload_files() -> None:
    label = "The mesh, the recordings and pacing.csv"
    _open_uploads(st.file_uploader(label, accept_multiple_files=True, key=uploads.box_key("files")))


def _upload_folder() -> None:
    label = "A patient's folder or a twin's"
    _open_uploads(st.file_uploader(label, accept_multiple_files="directory", key=uploads.box_key("folder")))


def _open_uploads(files: list) -> None:
    with st.expander("Mesh settings (patient.toml)"):
        unit = st.selectbox("unit", [INFER, *MM_PER_UNIT])
        surface = st.selectbox("surface", [INFER, *SURFACES])
        regions = st.text_input("regions", placeholder="Tags of ventricular muscle: 30, 31")

    def read() -> Case:
        settings = {key: f'"{value}"' for key, value in (("unit", unit), ("surface", surface)) if value != INFER}
        if tags := regions.replace(",", " ").split():
            if not all(tag.isdecimal() for tag in tags):
                raise InputError(f"regions: '{regions}' is not a list of tags. Give whole numbers, such as 30, 31.")
            settings["regions"] = str([*map(int, tags)])
        return opening.open_uploads(files, settings)

    if st.button("Read the files", width="stretch", disabled=not files, type="primary" if files else "secondary"):
        _open("Reading", read)


def _browse() -> None:
    state = st.session_state
    state.setdefault("path", str(Path.cwd()))

    def typed() -> Path:
        return Path(state.path.strip().strip("\"'")).expanduser()  # Windows copies a path with its quotes

    def enter() -> None:
        state.path, state.inside = str((typed() / state.inside).resolve()), None

    st.text_input("A folder on this computer", **controls.kept("path"))
    with widgets.plain_errors():
        inside = [entry.name for entry in visible_entries(typed()) if entry.is_dir()] if typed().is_dir() else []
        st.selectbox("Go to", ["..", *inside], None, key="inside", on_change=enter, placeholder="A folder inside it")
    if st.button("Open this folder", width="stretch", type="primary"):
        _open("Reading", lambda: opening.open_folder(typed()))


def _open(doing: str, read: Callable[[], Case]) -> None:
    """A failure leaves the open patient as it was."""
    with widgets.plain_errors():
        with st.spinner(doing, show_time=True):
            replace_case(read())
        uploads.discard()
        controls.go_to("Pace")
        st.rerun()


def _show_twin(case: Case) -> None:
    if case.whole_twin:
        summary = case.twin.summary
        widgets.remark(f"Made by the method {summary.method}. {summary.headline}.")
        for warning in summary.warnings:
            widgets.notice(warning)
        return
    for line in case.understood:
        if line.startswith("Warning"):
            widgets.notice(line)
    if case.patient and st.button("Personalise", type="primary", width="stretch"):
        with widgets.plain_errors():
            with st.spinner("Fitting, and holding out each recording in turn", show_time=True):
                case.adopt(personalize(case.patient))
            controls.go_to("Pace")
            st.rerun()


def _electrodes(scene: stage.Scene, shown: Recording | None) -> stage.Panel:
    bare = np.full(len(scene.surface.points_mm), np.nan)
    if not shown:  # a twin of format 1
        scale = controls.chosen_style().scale(bare)
        pins = [stage.Pin(site_mm, "", "other") for site_mm in scene.case.twin.study.sites_mm]
        return stage.Panel(Map("Pacing sites", "ms", bare, scale, note="this twin does not hold its recordings"), pins)

    def label(row: int) -> str:
        if shown.silent[row] == 1:
            return "Electrode: tagged as scar"
        return f"Electrode: {shown.lat_ms[row]:.0f} ms" if np.isfinite(shown.lat_ms[row]) else "Electrode: no time"

    pins = [stage.Pin(other.site_mm, "", "other") for other in scene.case.recordings[:50] if other is not shown]
    note = "activation at the electrodes; dark ones have no time; P is the pacing site, rings are the other recordings'"
    drawn = Map(shown.name, "ms", bare, controls.chosen_style().scale(shown.lat_ms), note=note)
    return stage.Panel(drawn, [*pins, stage.Pin(shown.site_mm, "P")], stage.Dots(shown.points_mm, shown.lat_ms, label))
