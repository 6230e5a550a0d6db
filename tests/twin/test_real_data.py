"""Outside meshes and measured beats, through the outside scoring script and the installed command."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig

import pytest


def score(shared, *arguments):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    command = [sys.executable, "-B", shared / "benchmark/score.py", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=os.environ | {"PATH": path})
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_measured_beats_are_forecast_better_than_by_the_distance_line(shared):
    scores = score(shared, "utah")
    assert scores["lat_mae_ms"] < scores["distance_line_mae_ms"]
    assert 0.8 <= scores["coverage"] <= 0.97


@pytest.mark.parametrize(
    ("setting", "name"), [("sock", "fallot"), ("catheter", "left-ventricle"), ("volume", "four-chamber")]
)
def test_real_ventricles(shared, tmp_path, setting, name):
    shutil.copytree(shared / "benchmark/patients" / name, tmp_path / "benchmark/patients" / name)
    (tmp_path / "data").symlink_to(shared / "data")
    scores = score(shared, setting, "--patients", tmp_path / "benchmark/patients")
    assert scores["lat_mae_ms"] < 8
    assert scores["scar_dice"] > 0.7
