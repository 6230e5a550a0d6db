"""A clinical study in the viewer and the report. Streamlit's own test harness runs the screens, with no browser."""

import html
import json
import re
import sys
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from streamlit.testing.v1 import AppTest

from cardiotwin.demo.clinical import write_clinical_demo
from cardiotwin.methods.personalize import refit
from cardiotwin.planning import rank_sites
from cardiotwin.report import evidence, measured
from cardiotwin.report.maps import Reading, Style
from cardiotwin.report.page import render_report
from cardiotwin.report.panels import DISC, MISSING, UNEXCITABLE
from cardiotwin.report.surface import drawn_surface
from cardiotwin.viewer.app import SCREENS
from cardiotwin.viewer.case import Case


@pytest.fixture(scope="module", autouse=True)
def main_module_restored():
    """The harness leaves its script as `__main__`, which processes that later tests spawn would run."""
    main = sys.modules["__main__"]
    yield
    sys.modules["__main__"] = main


def application():
    from cardiotwin.viewer.app import show_app

    show_app(None)


class Tab:
    def __init__(self, twin=None):
        self.app = AppTest.from_function(application, default_timeout=600)
        if twin:
            case = self.app.session_state["case"] = Case("case", twin.mesh, twin.heart, twin.recordings, [])
            case.adopt(twin)
        self.run()

    @property
    def case(self):
        return self.app.session_state["case"]

    def run(self):
        assert not [error.stack_trace for error in self.app.run().exception]

    def widget(self, kind, label, index=0):
        return [each for each in self.app.get(kind) if each.label.startswith(label)][index]

    def set(self, kind, label, value, index=0):
        self.widget(kind, label, index).set_value(value)
        self.run()

    def press(self, label):
        self.set("button", label, True)

    def open(self, group, screen=None):
        self.set("button_group", "Screen", group)
        if screen and len(SCREENS[group]) > 1:
            self.set("button_group", group, screen)

    @property
    def text(self):
        return html.unescape(re.sub(r"<[^>]+>", " ", " ".join(each.proto.body for each in self.app.get("html"))))

    @property
    def panels(self):
        """As they are sent to the browser, which can parse no NaN."""
        sent = [each.proto.json for each in self.app.get("bidi_component") if '"panels"' in each.proto.json]
        return {
            panel["title"]: panel for text in sent for panel in json.loads(text, parse_constant=pytest.fail)["panels"]
        }

    def figure(self, name):
        return float(re.search(rf"([-+\d.]+)(?: ms|%)? +{name}", self.text)[1])


def upload(path):
    return path.name, path.read_bytes(), "application/octet-stream"


def unpacked(text):
    return np.frombuffer(b64decode(text), "<f4")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clinic") / "study"
    return folder, write_clinical_demo(folder)


@pytest.fixture(scope="module")
def described(study):
    """The study's loose files, described on the start screen in place of pacing.csv and patient.toml."""
    patient, tab = study[0] / "patient", Tab()
    tab.set("file_uploader", "The mesh", [*map(upload, [patient / "heart.vtu", *patient.glob("recordings/*")])])
    tab.press("Read the files")
    assert "`align`" in tab.text and not tab.case
    tab.set("multiselect", "The files that are maps", ["sinus.csv", "rv-paced.csv"])
    tab.press("Read the files")
    assert "sinus.csv: its rhythm is not said" in tab.text
    tab.widget("selectbox", "Rhythm").set_value("Sinus or other intrinsic")
    tab.set("selectbox", "Rhythm", "Paced", 1)
    for index, chamber in enumerate(["Both", "LV"]):
        for label, value in {
            "Chamber": chamber,
            "Surface": "Endocardium",
            "Align": "Automatically, by its shape",
        }.items():
            tab.widget("selectbox", label, index).set_value(value)
    tab.widget("checkbox", "Those not on the mesh").check()
    tab.widget("text_input", "scar").set_value("scar")
    tab.widget("text_input", "Pacing site").set_value("apex")
    tab.press("Read the files")
    assert "rv-paced.csv, pacing site: 'apex' is no site" in tab.text
    tab.widget("text_input", "Pacing site").set_value(
        "{x} {y} {z}".format(**pd.read_csv(patient / "pacing.csv").loc[1])
    )
    tab.press("Read the files")
    before = {}
    for quantity in ("Voltage", "Residual", "Activation"):
        tab.set("selectbox", "Colour by", quantity)
        before |= tab.panels
    tab.press("Personalise")
    return tab.case.twin, before


@pytest.fixture(scope="module")
def twin(described):
    return described[0]


@pytest.fixture(scope="module")
def canvas(twin):
    surface = drawn_surface(twin.mesh, twin.heart.wall.grid.radius_mm, 6000)
    return measured.Canvas(surface, surface)


def test_maps_described_in_the_form_are_registered_before_they_are_shown(described, study):
    twin, before = described
    assert [r.rhythm for r in twin.recordings] == ["paced", "intrinsic"] and twin.study.imaging_scar is not None
    true = study[1].patient.recordings[0]
    dots = before[twin.recordings[0].name]["dots"]
    shown_mm = unpacked(dots["points"]).reshape(-1, 3)
    assert np.median(np.linalg.norm(shown_mm[:, None] - true.points_mm, axis=2).min(axis=1)) < 2
    assert np.linalg.norm(twin.recordings[0].site_mm - study[1].lead_mm) < 2
    assert set(unpacked(dots["kinds"])) == {DISC, MISSING, UNEXCITABLE}
    assert 0.3 < np.median(unpacked(before["Registration residual"]["dots"]["values"])) < 2
    assert "Bipolar voltage" in before


def test_a_crt_plan_is_made_and_paced_as_a_change_from_the_intrinsic_beat(twin, study):
    tab, lead_mm = Tab(twin), study[1].lead_mm
    assert {pin["kind"] for pin in tab.panels["Activation"]["pins"]} == {"onset"}
    own_ms = tab.figure("Total activation")
    tab.open("Plan")
    tab.set("file_uploader", "Sites that a lead", ("veins.csv", b"x,y,z\n900,0,0\n", "text/csv"))
    assert "veins.csv: the pacing site (900, 0, 0) of line 2" in tab.text and not tab.case.candidates
    tab.set("file_uploader", "Sites that a lead", upload(study[0] / "candidates.csv"))
    tab.set("radio", "Find", "A second site, with site 1")
    tab.set("text_input", "Site 1", "{} {} {}".format(*lead_mm))
    tab.set("toggle", "Fuse", True)
    tab.set("number_input", "Intrinsic beat after", 30)
    assert "PLV2: Epicardium, mid inferolateral" in tab.text and "starts 30 ms after the first lead" in tab.text
    tab.press("Pace A")
    plan = rank_sites(twin, first_mm=lead_mm, candidates_mm=study[1].candidates_mm, intrinsic_ms=30)
    assert own_ms == pytest.approx(plan.baseline_ms["total"], abs=1)
    assert tab.figure("Total activation") == pytest.approx(plan.figures["total"].value_ms[0], abs=1)
    assert tab.figure("Change: total") == pytest.approx(plan.changes["total"].value_ms[0], abs=1)
    tab.set("selectbox", "Move the last site", int(plan.candidate[3]))
    np.testing.assert_allclose([site.point_mm for site in tab.case.pacing], [lead_mm, plan.places.points_mm[3]])
    tab.set("button_group", "Beat", "Intrinsic")
    assert tab.figure("Total activation") == own_ms


def test_voltage_thresholds_change_the_map_at_once_and_the_twin_on_request(twin):
    tab = Tab(twin)
    tab.open("Study", "Voltage and scar")
    assert [*tab.panels] == ["Bipolar voltage", "Imaging scar", "Fitted scar"]
    tab.set("number_input", "Scar below", 2.0)
    assert "must be the lower" in tab.text
    tab.set("number_input", "Healthy above", 4.0)
    assert tab.panels["Bipolar voltage"]["scale"]["high"] == 4 and tab.case.twin is twin
    tab.press("Fit again")
    assert (
        tuple(tab.case.twin.study.voltage_thresholds_mv) == (2, 4) and "2 and 4 mV" in tab.case.twin.summary.notes[-1]
    )


@pytest.mark.parametrize("kind", ["no paced beat", "two sites"])
def test_every_screen_and_the_report_take_other_rhythms(twin, study, kind):
    paced, sinus = twin.recordings
    circuit = replace(sinus, name="<b>vt", rhythm="reentrant")
    both = replace(paced, other_sites_mm=study[1].candidates_mm[:1], other_delays_ms=np.array([200.0]))
    other = refit(twin, [circuit, sinus if kind == "no paced beat" else both], "distance")
    tab, seen = Tab(other), {}
    for group, screen in [("Patient", None), *((name, title) for name in SCREENS for title in SCREENS[name])]:
        if screen != "Meta and PVH":  # it would only add the cost of another fit
            tab.open(group, screen)
            seen[screen] = tab.text, tab.panels
            assert not re.search(r"\bnan\b", tab.text)
    held_out_text, held_out = seen["Held out"]
    if kind == "no paced beat":
        assert "Only paced maps can be held out" in held_out_text and "no held-out error" in held_out_text
        assert {pin["kind"] for pin in seen["Beats"][1]["Fitted"]["pins"]} == {"onset"}
    else:
        assert len(held_out["Measured"]["pins"]) == 2 and "Its times are not fitted" in seen["Beats"][0]
    page = re.sub(r'src="[^"]*"', "", render_report(other))
    assert "re-entrant" in page and "<b>vt" not in page and not re.search(r"\bnan\b", page)


def test_the_report_shows_each_measurement_beside_its_fit(twin):
    page = render_report(twin)
    titles = ["The intrinsic beat", "Late points and deceleration zones", "Voltage", "Imaging", "Registration"]
    assert re.findall("<h3>(.*?)</h3>", page) == titles and "The beat shown is the intrinsic one" in page
    for words in ("assumed: no recovery", "Distance to data", ">not measured<", ">unexcitable<", "Both endocardia"):
        assert words in page
    assert twin.mesh.place(twin.study.intrinsic[0].sites_mm[0]) in page


def test_a_late_patch_that_the_twin_lacks_is_shown_as_measured_only(twin, canvas):
    sinus = twin.recordings[1]
    plain = evidence.Replay(twin, canvas, sinus, Style())
    assert plain.misfit_ms < 8 and plain.late_counts["In both"] > plain.late_counts["Measured"] / 3
    centre_mm = sinus.points_mm[np.nanargmin(sinus.lat_ms)]
    patch = (np.linalg.norm(sinus.points_mm - centre_mm, axis=1) < 12) & np.isfinite(sinus.lat_ms)
    slowed = replace(sinus, lat_ms=np.where(patch, np.nanmax(sinus.lat_ms), sinus.lat_ms) + 500)
    seen, fitted = evidence.Replay(twin, canvas, slowed, Style()).late_panels()
    distances_mm = [np.linalg.norm(panel.dots.points_mm - centre_mm, axis=1) for panel in (seen, fitted)]
    assert [np.sum(mm < 12) for mm in distances_mm] == [patch.sum(), 0] and patch.sum() > 3
    near = np.linalg.norm(canvas.shown.points_mm - centre_mm, axis=1) < 15
    assert np.mean(seen.map.zones[near] > 0) > 0.2 and not (fitted.map.zones[near] > 0).any()


def test_the_data_map_is_the_twins_own_array(twin):
    np.testing.assert_allclose(Reading(twin, twin.mesh).data_map.values, twin.tissue["distance_to_data_mm"], atol=1e-3)
