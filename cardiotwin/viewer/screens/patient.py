"""Open a patient or a twin, see what was understood, and personalise."""

from collections.abc import Callable
from pathlib import Path

import streamlit as st
from markupsafe import Markup

from cardiotwin.files import Recording
from cardiotwin.files.folders import visible_entries
from cardiotwin.methods.personalize import personalize
from cardiotwin.report import measured
from cardiotwin.report.maps import Map
from cardiotwin.report.page import RESEARCH_USE
from cardiotwin.report.panels import Panel, Pin
from cardiotwin.viewer import controls, forms, opening, stage, uploads, widgets
from cardiotwin.viewer.case import Case, replace_case

ACTIVATION, VOLTAGE, RESIDUAL = "Activation", "Voltage", "Residual"
COLUMNS = {ACTIVATION: "lat_ms", VOLTAGE: "bipolar_mv", RESIDUAL: "gap_mm"}
WELCOME = """<div class='welcome'><h2>From mapped beats to a digital twin</h2><ol>
<li><b>Open a patient.</b> That is a mesh of the ventricles and a file for each map. Say what each map is under
<i>Describe the maps</i>, or in a table named pacing.csv.</li>
<li><b>Personalise.</b> Check what was understood, then make the twin with one button.</li>
<li><b>Pace.</b> Click anywhere on the heart for that beat's forecast, see how far to trust it, and plan.</li>
</ol><table class='table'><tr><th>File</th><th>Columns</th></tr>
<tr><td>Each map, such as beat1.csv</td><td>x, y, z, lat_ms, and bipolar_mv if known</td></tr>
<tr><td>pacing.csv: a row for each map</td><td>recording; x, y, z of its pacing site; stimulus_ms if known</td></tr>
<tr><td>… in sinus rhythm or re-entry</td><td>rhythm: intrinsic or reentrant</td></tr>
<tr><td>… in another frame than the mesh</td><td>chamber: lv, rv or both; surface: endocardium or epicardium; \
align: auto, or a file's name</td></tr>
<tr><td>… not at baseline</td><td>state, such as ischaemia; cycle_length_ms</td></tr>
<tr><td>A file of landmarks to align by</td><td>x, y, z on the mesh; map_x, map_y, map_z in the map</td></tr></table>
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
            shown = case.recordings[names.index(name)] if name else None
            with st.container():
                scene = controls.choose_scene(case, shown.points_mm if shown else None)
        with st.container():
            quantity = _choose_quantity(shown)
        widgets.heading("What was understood")
        widgets.html("<div class='understood'>{}</div>", Markup().join(map(_paragraph, case.understood)))
    with centre:
        stage.show(scene, [_electrodes(scene, shown, quantity)], readouts=[])


def _choose_quantity(shown: Recording | None) -> str:
    known = [title for title, column in COLUMNS.items() if shown and measured.having(column, [shown])]
    if len(known) > 1:
        return st.selectbox("Colour by", known, **controls.kept("quantity"))
    return known[0] if known else ACTIVATION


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
    label = "The mesh, the maps and any pacing.csv"
    _open_uploads(st.file_uploader(label, accept_multiple_files=True, key=uploads.box_key("files")))


def _upload_folder() -> None:
    label = "A patient's folder or a twin's"
    _open_uploads(st.file_uploader(label, accept_multiple_files="directory", key=uploads.box_key("folder")))


def _open_uploads(files: list) -> None:
    maps, settings = forms.ask_maps([file.name for file in files]), forms.ask_settings()

    def read() -> Case:
        return opening.open_uploads(files, forms.toml_values(settings), forms.pacing_columns(maps))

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
    widgets.remark("Its pacing.csv says what each map is. To be asked instead, open the folder under Folder.")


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


def _electrodes(scene: stage.Scene, shown: Recording | None, quantity: str) -> Panel:
    case, canvas, style = scene.case, scene.canvas, controls.chosen_style()
    if not shown:  # a twin of format 1
        pins = [Pin(site_mm, "", "other") for site_mm in case.twin.study.sites_mm]
        note = "this twin does not hold its recordings"
        return Panel(Map("Pacing sites", "ms", canvas.bare, style.scale(canvas.bare), note=note), pins)
    points = measured.thinned(shown)
    if quantity == VOLTAGE:
        source = case.twin.study if case.whole_twin or not case.patient else case.patient
        return measured.voltage(canvas, points, source.voltage_thresholds_mv)
    if quantity == RESIDUAL:
        return measured.residuals(canvas, points)
    others = (
        pin for other in case.recordings[:50] if other is not shown for pin in measured.stimulus_pins(other, "other")
    )
    note = f"{measured.RHYTHM_NAMES[shown.rhythm]}; P is a pacing site, and large rings are the other recordings'"
    drawn = Map(shown.name, "ms", canvas.bare, style.scale(shown.lat_ms), note=note)
    return Panel(drawn, [*others, *measured.stimulus_pins(shown)], measured.electrodes(points, points.lat_ms))
