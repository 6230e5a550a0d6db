"""docs/tutorial.md, followed as a reader would."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import pyvista as pv

from cardiotwin.cli import build_parser, main

# A block is commands, or what they print, or the file that the line before it names.
BLOCK = re.compile(r"(?:`([^`\n]+)`:\n\n)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?")


def words_and_numbers(line):
    return NUMBER.sub("#", line).split(), [*map(float, NUMBER.findall(line))]


def assert_alike(shown, found):
    """Each line that is shown is there, with about the same numbers: they vary a little between machines."""
    found = [*map(words_and_numbers, found.splitlines())]
    for line in set(shown.splitlines()) - {"...", ""}:
        words, numbers = words_and_numbers(line)
        slack = 10 if "[" in line else 1  # a step of the delay, in a row of the plan
        assert (words, pytest.approx(numbers, rel=0.1, abs=slack)) in found, line


def test_the_tutorial_leads_from_files_to_a_plan(root, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, language, block in BLOCK.findall((root / "docs/tutorial.md").read_text("utf-8")):
        if language == "sh":
            for program, *arguments in map(shlex.split, block.splitlines()):
                if program == "cd":
                    monkeypatch.chdir(*arguments)
                elif arguments[0] == "view":  # tests/viewer opens this study
                    assert build_parser().parse_args(arguments).twin.is_dir()
                else:
                    assert main(arguments) == 0
            printed = capsys.readouterr().out
        elif language == "text":
            assert_alike(block, printed)
        elif Path(name).exists():
            assert_alike(block, Path(name).read_text())
        else:
            Path(name).write_text(block)

    plan = pd.read_csv("plan.csv")
    assert plan["total_change_high_ms"][0] < -40 and plan["scar_probability"].iloc[-1] > 0.2
    own_ms, paced_ms = (pv.read(f"{beat}.vtu")[f"lat_ms_{beat}"] for beat in ("intrinsic", "crt"))
    spans_ms = [np.ptp(np.nanquantile(lat_ms, [0.01, 0.99])) for lat_ms in (own_ms, paced_ms)]
    assert spans_ms[1] - spans_ms[0] == pytest.approx(plan["total_change_ms"][0], abs=15)
