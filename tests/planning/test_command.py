import csv
from dataclasses import replace

import numpy as np
import pytest
import pyvista as pv

from cardiotwin import save_twin
from cardiotwin.cli import main


@pytest.fixture(scope="module")
def folder(twin, tmp_path_factory):
    """The twin of a mesh file in centimetres."""
    folder = tmp_path_factory.mktemp("plan") / "twin"
    save_twin(replace(twin, mesh=replace(twin.mesh, mm_per_unit=10.0)), folder)
    return folder


@pytest.fixture
def plan(folder, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert main(["plan", str(folder), *map(str, arguments)]) == status
        return "".join(capsys.readouterr())

    return run


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def place_cm(row):
    return np.array([float(row[axis]) for axis in "xyz"])


def test_the_installed_command_ranks_500_sites_in_the_files_unit(run_command, folder, twin, tmp_path):
    printed = run_command("plan", folder, "--out", tmp_path / "plan.csv").stdout
    rows = rows_of(tmp_path / "plan.csv")
    assert len(rows) == 500 and [int(row["rank"]) for row in rows] == [*range(1, 501)]
    np.testing.assert_allclose([*map(place_cm, rows)], twin.mesh.points_mm[[int(r["node"]) for r in rows]] / 10)
    best = next(line.split() for line in printed.splitlines() if line.split()[:1] == ["1"])
    assert best[1] == rows[0]["node"] and "Held-out error" in printed
    np.testing.assert_allclose(np.array(best[2:5], float), place_cm(rows[0]), atol=0.006)


def test_a_lead_is_chosen_among_candidates_however_they_are_written(plan, twin, tmp_path):
    nodes, first_cm = [410, 5490, 14180], twin.mesh.points_mm[10528] / 10
    (tmp_path / "nodes.csv").write_text("Node\n" + "\n".join(map(str, nodes)))
    lines = [";".join(f"{value:.6f}" for value in place).replace(".", ",") for place in twin.mesh.points_mm[nodes] / 10]
    (tmp_path / "places.csv").write_text("\n".join(["Coronary sinus", "", "X;Y;Z", *lines]))
    delays = "--delays-ms", -20, 0, 20
    printed = plan("--candidates", "nodes.csv", "--first", 10528, *delays, "--out", "a.csv")
    assert plan("--candidates", "places.csv", "--first", *first_cm, *delays, "--out", "a.csv") == printed
    (tmp_path / "named.csv").write_text("Name,node\n=1.5,410\n,5490\nLV 3,14180")
    assert "LV 3" in plan("--candidates", "named.csv", "--out", "b.csv")
    assert {r["candidate"]: r["name"] for r in rows_of(tmp_path / "b.csv")} == {"1": "'=1.5", "2": "", "3": "LV 3"}
    rows = rows_of(tmp_path / "a.csv")
    assert [int(row["node"]) for row in rows] == [nodes[int(row["candidate"]) - 1] for row in rows]
    assert {float(row["best_delay_ms"]) for row in rows} <= {-20, 0, 20} and "Baseline" in printed
    assert float(rows[0]["total_change_low_ms"]) < float(rows[0]["total_change_ms"]) < 0


def test_the_next_recording_is_drawn_on_the_mesh(plan, twin, tmp_path):
    printed = plan("--next-recording", "--surface", "Epicardium", "--count", 12, "--top", 1, "--out", "next.vtu")
    node = next(int(line.split()[1]) for line in printed.splitlines() if "epicardium" in line)
    drawn = pv.read(tmp_path / "next.vtu")
    assert drawn.n_points == len(twin.mesh.points_mm) and np.nanargmax(drawn["recording_score"]) == node


def test_an_origin_is_located_from_a_table(plan, twin, tmp_path):
    beat = twin.recordings[1]
    table = np.column_stack([beat.points_mm / 10, beat.lat_ms - 80])[:20]
    np.savetxt(tmp_path / "beat.csv", table, "%.3f", ",", header="x,y,z,lat_ms", comments="")
    printed = plan("--origin", "beat.csv", "--out", "origin.csv")
    rows = rows_of(tmp_path / "origin.csv")
    assert np.linalg.norm(place_cm(rows[0]) - beat.site_mm / 10) < 0.8 and f"node {rows[0]['node']}" in printed
    assert sum(float(row["probability"]) for row in rows) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--candidates sites.csv --out sites.csv", "would be lost"),
        ("--out plan.txt", ".csv or .vtu"),
        ("--origin sites.csv", "lat_ms"),
        ("--origin notes.docx", "no format of a recording"),
        ("--origin sites.csv --first 3", "--first does not apply"),
        ("--electrodes sites.csv", "--electrodes does not apply"),
        ("--candidates sites.csv --count 3", "already says"),
        ("--candidates sites.csv", "gives delays"),
        ("--delays-ms 10", "--first"),
        ("--intrinsic", "has no intrinsic beat"),
        ("--next-recording --intrinsic", "--intrinsic does not apply"),
        ("--first 999999", "no node 999999"),
        ("--first 1,5 2,5 3,5", "decimal points"),
        ("--baseline 30 0 0", "not at the heart"),
    ],
)
def test_a_bad_call_is_refused_with_its_cause(plan, tmp_path, arguments, message):
    (tmp_path / "sites.csv").write_text("node,delay_ms\n5,10\n")
    assert message in plan(*arguments.split(), status=2)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["node,delay_ms\n5,10\n"]


def test_a_twin_of_format_1_can_be_planned_on(root, capsys):
    (folder,) = (path.parent for path in (root / "tests/twin/format-1").rglob("summary.json"))
    for question in ([], ["--next-recording"]):
        assert main(["plan", str(folder), "--count", "6", *question]) == 0
        assert "The best of 6 sites" in capsys.readouterr().out
