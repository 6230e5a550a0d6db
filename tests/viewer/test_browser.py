"""The installed command, used in a real browser."""

import re
import shutil
from io import BytesIO
from urllib.error import HTTPError
from urllib.request import Request
from zipfile import ZipFile

import numpy as np
import pandas as pd
import psutil
import pytest
import pyvista as pv
from PIL import Image
from playwright.sync_api import expect

import cardiotwin

MARKED_UP = "<img src=x onerror=f()> ![a](a) **b** :red[c]"


@pytest.fixture(scope="module")
def server(start_server, browser):
    with start_server("cardiotwin", "view", "--no-browser", "--port") as server:
        yield server


@pytest.fixture(scope="module")
def twin_folder(example_twin, tmp_path_factory):
    folder = tmp_path_factory.mktemp("viewer") / "stored twin"
    cardiotwin.save_twin(example_twin, folder)
    return folder


@pytest.fixture
def paced(server, open_tab, twin_folder):
    tab = open_tab(server.url)
    tab.open_path(twin_folder)
    tab.sees("Activation", ".stage header")
    return tab


def pixels(tab):
    return np.array(Image.open(BytesIO(tab.canvas.screenshot())).convert("RGB"), int)


def listening(server):
    connections = psutil.Process(server.process.pid).net_connections()
    return {tuple(each.laddr) for each in connections if each.status == psutil.CONN_LISTEN}


def test_from_uploads_to_a_forecast(server, open_tab, example, example_twin, tmp_path):
    tab = open_tab(server.url)
    files = [path for path in (example / "patient").rglob("*") if path.is_file()]
    (bad := tmp_path / f"{MARKED_UP}.csv").write_text("x,y,z,lat_ms\n1,2,3,soon\n")
    tab.upload([bad, example / "patient/heart.vtu"])
    tab.press("Read the files")
    tab.sees(bad.name, ".notice.error")
    assert "soon" in (message := tab.page.locator(".notice").inner_text()) and str(server.scratch) not in message
    assert not tab.page.locator(".notice *").count()

    tab.page.reload()
    tab.upload(files)
    tab.press("Read the files")
    tab.sees("15,736 nodes")
    tab.sees("beat1", ".stage header")
    assert not [*server.scratch.glob("cardiotwin-*")] and not tab.page.get_by_text("1.2MB").count()
    tab.press("Personalise")
    tab.sees(f"held-out error {example_twin.summary.held_out_lat_mae_ms:.1f} ms")
    tab.sees("Activation", ".stage header")

    # The new site's pin lands under the pointer only if the turned camera has stayed where it was.
    tab.canvas.drag_to(tab.canvas, source_position=tab.at(0.6, 0.5), target_position=tab.at(0.35, 0.55))
    before, site = pixels(tab), tab.page.get_by_text("Site 1 at").inner_text()
    tab.click_heart(0.55, 0.55)
    expect(tab.page.get_by_text("Site 1 at")).not_to_have_text(site)
    box, pin = tab.canvas.bounding_box(), tab.page.locator(".pin.site")
    expect(pin).to_have_attribute("style", re.compile(r"left: 5[45].*top: 5[45]"))
    assert pin.bounding_box()["x"] + 10 - box["x"] == pytest.approx(0.55 * box["width"], abs=3)
    after = pixels(tab)
    assert np.mean(abs(after - before).max(axis=2) > 60) > 0.1
    red, green, blue = after[int(0.55 * box["height"]), int(0.55 * box["width"]) + 16]
    assert red > 2 * green and red > 2 * blue

    tab.click_heart(0.4, 0.35, "Shift")
    tab.page.get_by_label("Site 2 after site 1").fill("20")
    tab.page.keyboard.press("Enter")
    tab.click_heart(0.42, 0.45, "Alt")
    tab.sees("Activates at")
    expect(tab.page.locator(".pin")).to_have_count(3)
    shown = tab.page.locator(".remark").filter(has_text=re.compile(r"^\(")).inner_text()
    point_mm = np.array(re.match(r"\((.*?)\)", shown)[1].split(","), float)
    hovered_ms = tab.hover_value(0.42, 0.45, "Activation")

    other = open_tab(server.url)
    other.sees("From mapped beats")
    assert not other.canvas.count()
    other.page.close()

    tab.press("Export")
    sites = cardiotwin.read_sites(tab.download("sites.csv", tmp_path), example_twin.mesh)
    expected = example_twin.forecast(sites)
    assert sites.delay_ms.tolist() == [0, 20]
    there = example_twin.forecaster.probe(point_mm[None]).pace(sites.points_mm).lat_ms.numpy() + sites.delay_ms
    assert hovered_ms == pytest.approx(there.min(), abs=2)
    with np.load(tab.download("forecast.npz", tmp_path)) as stored:
        np.testing.assert_allclose(stored["potential_mv"], expected.potential_mv, atol=2)
    table, grid = pd.read_csv(tab.download("maps.csv", tmp_path)), pv.read(tab.download("maps.vtu", tmp_path))
    for maps in (table, grid):
        np.testing.assert_allclose(maps["lat_ms"], expected.lat_ms[0], atol=0.1)
        np.testing.assert_allclose(maps["scar_probability"], example_twin.tissue["scar_probability"], atol=0.01)
    assert "after 20 ms" in tab.download("report.html", tmp_path).read_text("utf-8")
    assert "pictures/activation.png" in ZipFile(tab.download("pictures.zip", tmp_path)).namelist()
    shutil.unpack_archive(tab.download("twin.zip", tmp_path), tmp_path)
    assert len(cardiotwin.load_twin(tmp_path / "twin").recordings) == 5
    assert not [*server.scratch.glob("cardiotwin-*")]


def test_maps_cuts_and_the_wave(paced):
    page = paced.page
    whole = np.mean(np.ptp(pixels(paced), axis=2) > 90)
    page.get_by_label("Time since the stimulus").fill("30")
    expect(page.locator(".player output")).to_have_text("30 ms")
    assert 0.01 < np.mean(np.ptp(pixels(paced), axis=2) > 90) < whole / 2
    paced.press("Play")
    expect(page.locator(".player output")).not_to_have_text("30 ms")
    page.get_by_label("Time since the stimulus").fill("40")  # stops it, whether or not it has ended by now
    paced.press("Whole map")
    expect(page.locator(".player output")).to_be_empty()

    units = {"Uncertainty": "ms", "Scar probability": "%", "Conduction velocity": "m/s"}
    for name, unit in (units | {"Action potential duration": "ms", "Activation": "ms"}).items():
        paced.press(name)
        page.get_by_role("img", name=f"{name} in {unit}").wait_for()
        expect(page.get_by_role("img", name=f"left ventricle: {name}").locator("path")).to_have_count(17)

    uncut = page.locator(".stage").get_attribute("data-surface")
    paced.select("Show", "Cut: long axis")
    expect(page.locator(".stage")).not_to_have_attribute("data-surface", uncut)
    paced.press("Anterior")
    paced.click_heart(0.63, 0.5, "Alt")  # through the cut, on the far wall of the left ventricle
    paced.sees(re.compile(r"\), (basal|mid) infer"))


def test_trust(paced, example_twin):
    page = paced.page
    paced.press("Trust")
    paced.sees("Forecast when held out", ".stage header")
    assert paced.figure("Mean error") == round(example_twin.summary.recordings[0]["held_out_lat_mae_ms"], 1)

    paced.press("Solver")
    paced.press("Run the solver")
    paced.sees("Solver minus Forecast")
    assert 0 < paced.figure("Mean difference") < 20

    paced.press("Switch off")
    page.get_by_test_id("stCheckbox").locator("label").first.click()
    paced.sees("With 1 off minus All recordings")
    assert paced.figure("Mean difference") > 0.1

    paced.press("Meta and PVH")
    paced.press("Run PVH")
    paced.press("Cancel")
    paced.sees("PVH was cancelled")
    page.get_by_label("Evaluations").fill("8")
    paced.press("Run PVH")
    paced.sees("PVH minus Meta")
    meta, pvh = map(int, page.locator("tr", has_text="Beats simulated").locator("td").all_inner_texts()[1:])
    assert meta == 0 and 8 <= pvh < 100


def test_plans(paced, example, tmp_path):
    paced.press("Plan")
    paced.press("A second site, with site 1")
    paced.sees("the first lead alone")
    plan = pd.read_csv(paced.download("Download all as plan.csv", tmp_path))
    paced.press("Pace A")
    paced.sees("Site 2 after site 1")
    assert len(plan) == 500 and paced.figure("Total activation") == pytest.approx(plan["total_ms"][0], abs=1)

    paced.press("Plan")
    paced.press("Next recording")
    paced.sees("Value of a new recording")
    paced.press("Origin")
    paced.sees("No beat yet")
    pd.read_csv(example / "patient/recordings/beat1.csv")[::6].to_csv(tmp_path / "ectopic.csv", sep=";", index=False)
    paced.upload(tmp_path / "ectopic.csv")
    paced.sees("Origin of ectopic.csv")
    found, true = (
        pd.read_csv(paced.download("Download origin.csv", tmp_path)),
        pd.read_csv(example / "patient/pacing.csv"),
    )
    assert np.linalg.norm(found.loc[0, [*"xyz"]] - true.loc[0, [*"xyz"]]) < 12


def test_a_twin_of_format_1_and_the_example(server, open_tab, root, tmp_path):
    tab = open_tab(server.url)
    tab.open_path(tmp_path / "missing")
    tab.sees("missing: is not a folder", ".notice")
    tab.press("Folder")
    tab.sees("A patient's folder or a twin's")
    tab.upload(shutil.copytree(root / "tests/twin/format-1/twin", tmp_path / MARKED_UP))
    tab.press("Read the files")
    tab.sees(MARKED_UP, ".status")
    tab.press("Trust")
    tab.sees("Personalise its patient again to map them")
    tab.press("Patient")
    tab.sees("Pacing sites", ".stage header")
    tab.press("Open the example")
    tab.sees("Virtual patient", ".status")
    tab.sees("Personalise")


def test_the_command_keeps_to_loopback(server, run_command):
    assert listening(server) == {("127.0.0.1", server.port)}
    with pytest.raises(HTTPError, match="403"):
        server.opener.open(Request(server.url, headers={"Host": "elsewhere.invalid"}))
    assert "is in use" in run_command("view", "--port", server.port, status=2).stderr


def test_streamlit_run_is_as_safe(start_server, open_tab, root):
    with start_server("streamlit", "run", root / "apps/viewer.py", "--server.port") as server:
        tab = open_tab(server.url)
        tab.sees("From mapped beats")
        assert listening(server) == {("127.0.0.1", server.port)}
        assert not tab.page.get_by_text("Deploy").count()
        assert not re.search("External|Network|mail|usage statistics", server.log.read_text())
        with server.opener.open(server.url) as answer:
            assert answer.headers["content-security-policy"].startswith("default-src 'self'")


def test_the_report_prints_on_few_pages(open_tab, twin_folder):
    page = open_tab((twin_folder / "report.html").as_uri()).page
    assert page.locator("figure").count() == page.locator("svg.legend").count() == 8
    assert 2 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 4
