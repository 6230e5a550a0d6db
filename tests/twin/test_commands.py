import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import pyvista as pv
from PIL import Image

import cardiotwin


def test_demo(run_command, tmp_path):
    printed = run_command("demo", "--out", tmp_path / "demo").stdout
    error_ms = {name: float(value) for name, value in re.findall(r"^  (\w+) +([\d.]+) ms", printed, re.MULTILINE)}
    assert error_ms["meta"] < min(8, 0.55 * error_ms["population"], 0.55 * error_ms["distance"])
    assert (tmp_path / "demo/twin/report.html").is_file()
    assert len(cardiotwin.read_patient(tmp_path / "demo/patient").recordings) == 5


@pytest.mark.parametrize("method", ["meta", "population", "distance"])
def test_a_twin_forecasts_after_it_is_moved_and_the_patient_is_gone(run_command, example, patient, tmp_path, method):
    copy = shutil.copytree(example / "patient", tmp_path / "pátient 1")
    printed = run_command("personalize", "--patient", copy, "--method", method, cwd=tmp_path).stdout
    shutil.rmtree(copy)
    twin = (tmp_path / "pátient 1-twin").rename(tmp_path / "elsewhere")
    run_command("forecast", twin, "--sites", example / "sites.csv", "--out", tmp_path / "beats.npz", "--frame-ms", 20)

    summary, tissue = json.loads((twin / "summary.json").read_text()), pv.read(twin / "tissue.vtu")
    assert printed.splitlines()[-1].startswith(f"Held-out error: {summary['held_out_lat_mae_ms']:.1f} ms")
    assert (summary["format_version"], summary["method"]) == (2, method)
    assert set(summary["seconds"]) == {"prepare", "adapt", "held_out"}
    assert 0 <= tissue["scar_probability"].min() <= tissue["scar_probability"].max() <= 1
    assert 0.2 < np.median(tissue["conduction_velocity"]) < 1.2
    sites = cardiotwin.read_sites(example / "sites.csv", patient.mesh)
    expected = cardiotwin.personalize(patient, method).forecast(sites, frame_ms=20)
    with np.load(tmp_path / "beats.npz") as beats:
        assert ("lat_low_ms" in beats) == (method != "distance")
        for name in ("lat_ms", "potential_mv", "time_ms"):
            np.testing.assert_allclose(beats[name], getattr(expected, name), atol=0.02)


def test_activation_maps_as_vtu(run_command, twin, twin_folder, tmp_path):
    (tmp_path / "sites.csv").write_text("Node;Beat;Delay (ms)\n10;both;0\n900;both;12,5\n")
    run_command("forecast", twin_folder, "--sites", tmp_path / "sites.csv", "--out", tmp_path / "maps.vtu")
    sites = cardiotwin.Sites.from_coordinates(twin.mesh.points_mm[[10, 900]], twin.mesh, ["both"] * 2, [0, 12.5])
    maps = pv.read(tmp_path / "maps.vtu")
    (name,) = (name for name in maps.point_data if "lat_ms" in name)
    np.testing.assert_allclose(maps[name], twin.forecast(sites, lat_only=True).lat_ms[0], atol=0.02)


def test_the_solver_run_on_a_twins_tissue_agrees_with_its_forecast(run_command, example, twin, twin_folder, tmp_path):
    run_command(
        "simulate", "--twin", twin_folder, "--sites", example / "sites.csv", "--out", tmp_path / "a.npz", "--lat-only"
    )
    solved_ms = np.load(tmp_path / "a.npz")["lat_ms"]
    forecast_ms = twin.forecast(cardiotwin.read_sites(example / "sites.csv", twin.mesh), lat_only=True).lat_ms
    assert np.mean(np.isnan(solved_ms) == np.isnan(forecast_ms)) > 0.95
    assert np.nanmean(abs(solved_ms - forecast_ms)) < 0.15 * np.nanmean(forecast_ms)


def test_bad_input_exits_2_and_leaves_the_earlier_twin(run_command, example, twin_folder, tmp_path):
    twin, patient = (
        shutil.copytree(twin_folder, tmp_path / "twin"),
        shutil.copytree(example / "patient", tmp_path / "p"),
    )
    before = {path.name: path.read_bytes() for path in twin.iterdir()}

    def refused(*arguments):
        (message,) = run_command(*arguments, status=2).stderr.splitlines()
        return message

    forecast = "forecast", twin, "--sites", example / "sites.csv", "--out"
    assert "earlier output" in refused("personalize", "--patient", patient, "--out", patient)
    assert "is an input" in refused(*forecast, twin / "tissue.vtu")
    assert "frames" in refused(*forecast, tmp_path / "beats.npz", "--frame-ms", 0)
    assert "not a readable model" in refused(
        "personalize", "--patient", patient, "--out", twin, "--model", twin / "study.npz"
    )
    (patient / "patient.toml").write_text('surface = "endocardium"\nwall_mm = 0.1')
    assert "wall_mm" in refused("personalize", "--patient", patient, "--out", twin)
    assert before == {path.name: path.read_bytes() for path in twin.iterdir()}


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("summary.json", lambda data: data.replace(b'"format_version": 2', b'"format_version": 3'), "newer release"),
        ("summary.json", lambda data: data[:40], "not a twin"),
        ("forecaster.npz", lambda data: data[:5000], "damaged"),
        ("tissue.vtu", lambda data: data[:5000], "tissue.vtu"),
    ],
)
def test_a_damaged_or_newer_twin_is_refused(twin_folder, tmp_path, name, damage, message):
    twin = shutil.copytree(twin_folder, tmp_path / "twin")
    (twin / name).write_bytes(damage((twin / name).read_bytes()))
    with pytest.raises(cardiotwin.InputError, match=message):
        cardiotwin.load_twin(twin)


def test_the_study_script_carries_on_past_a_bad_patient(root, example, tmp_path):
    (tmp_path / "study/empty").mkdir(parents=True)
    shutil.copytree(example / "patient", tmp_path / "study/good")
    command = [sys.executable, root / "apps/personalize_study.py", tmp_path / "study", tmp_path / "twins"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 2 and "empty: holds no mesh" in done.stderr
    assert cardiotwin.load_twin(tmp_path / "twins/good").summary.headline in done.stdout


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_report_draws_in_a_browser_and_names_stay_text(twin, tmp_path):
    name = '<b id="mine">beat</b>'
    summary = replace(twin.summary, recordings=[twin.summary.recordings[0] | {"name": name}], warnings=[name])
    cardiotwin.save_twin(replace(twin, summary=summary), tmp_path / "twin")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync dump-dom window-size=1000,2400" + " no-sandbox" * (os.geteuid() == 0)
    paths = f"--user-data-dir={tmp_path / 'profile'}", f"--screenshot={tmp_path / 'page.png'}"
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), *paths, (tmp_path / "twin/report.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert summary.headline in page and "&lt;b id=" in page and name not in page
    assert not re.search(r'(src|href)="(?!data:)', page)
    pixels = np.array(Image.open(tmp_path / "page.png").convert("RGB"), int)
    assert np.mean(np.ptp(pixels, axis=2) > 60) > 0.08  # the coloured hearts
