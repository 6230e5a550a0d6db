"""Bad input exits 2 with the file and the cause, and leaves the earlier twin as it was."""

import json
import shutil
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pytest
import pyvista as pv

from cardiotwin.cli import main
from cardiotwin.files import read_patient


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def copy(study, tmp_path):
    return shutil.copytree(study / "old", tmp_path / "old")


def personalize(folder, out="twin"):
    return main(
        ["personalize", "--method", "distance", "--patient", str(folder / "patient"), "--out", str(folder / out)]
    )


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("heart.vtu", "", ["heart.vtu", "empty"]),
        ("heart.vtu", '<?xml version="1.0"?>\n<VTKFile type="Unstr', ["heart.vtu", "truncated"]),
        ("recordings/beat.csv", "node,lat_ms\n1,NaN\n2,-10000\n", ["beat.csv", "no valid activation time"]),
        ("recordings/beat.csv", "node,lat_ms\n338,5\n", ["beat.csv", "out of range"]),
        ("recordings/beat.csv", "x,y,z,lat_ms\n0,NaN,0,5\n", ["beat.csv", "NaN"]),
        ("recordings/beat.csv", "x,y,z,lat_ms\n6e4,0,0,5\n0,6e4,0,9\n", ["beat.csv", "from the mesh"]),
        ("recordings/other.csv", "node,lat_ms\n1,5\n", ["other.csv", "no row of pacing.csv"]),
        ("recordings/other.dat", "5\n6\n", ["other.dat", "2 nodes, but the mesh has 338"]),
        ("recordings/other.igb", "x:338 y:1 t:9 type:float", ["other.igb", "promises 9 frames"]),
        ("pacing.csv", "recording,node\nbeat,0\nlost,1\n", ["pacing.csv", "no recording 'lost'"]),
        ("pacing.csv", "recording,x,y,z\nbeat,500,0,0\n", ["pacing.csv", "'beat'", "440 mm"]),
        ("patient.toml", "wall = 3", ["patient.toml", "`wall` is unknown"]),
    ],
)
def test_the_earlier_twin_stays(copy, capsys, name, text, words):
    (copy / "patient" / name).write_text(text)
    before = contents(copy)
    assert personalize(copy) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert all(word in message for word in words), message
    assert contents(copy) == before


def test_other_folders_and_newer_twins_are_left_alone(copy, capsys):
    summary = json.loads((copy / "twin/summary.json").read_text())
    (copy / "twin/summary.json").write_text(json.dumps(summary | {"format_version": 99}))
    before = contents(copy)
    assert personalize(copy, out="patient") == 2
    assert main(["export", str(copy / "twin"), "--out", str(copy / "twin")]) == 2
    assert main(["export", str(copy / "twin"), "--out", str(copy / "carp")]) == 2
    errors = capsys.readouterr().err
    assert errors.count("not an earlier output") == 2 and "format 99" in errors
    assert contents(copy) == before


def test_no_name_from_the_files_or_their_paths_reaches_a_twin(study, tmp_path, cup):
    folder = shutil.copytree(study / "old", tmp_path / "Zyxwell")
    grid = pv.read(folder / "patient/heart.vtu")
    (folder / "patient/heart.vtu").unlink()
    grid.point_data["Zyxwell"], grid.field_data["patient"] = cup.points_mm, ["Zyxwell"]
    grid.cell_data["Zyxwell region"] = np.arange(grid.n_cells) % 2
    grid.save(folder / "patient/Zyxwell.vtu")
    (folder / "patient/patient.toml").write_text(f"# Zyxwell\nmesh = '{folder}/patient/Zyxwell.vtu'")
    (folder / "patient/recordings/Zyxwell.pdf").write_text("consent")
    for table in folder / "patient/pacing.csv", folder / "patient/recordings/beat.csv":
        table.write_text("Patient: Zyxwell\n" + table.read_text().replace("\n", ",Zyxwell\n"))
    assert personalize(folder) == 0
    for path, data in contents(folder / "twin").items():
        if path.suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                data = b"".join(map(archive.read, archive.namelist()))
        assert b"Zyxwell" not in data.replace(b"\0", b""), path.name


def test_fifty_thousand_points_are_within_the_limits(copy, cup):
    points = np.random.default_rng(0).choice(cup.points_mm, 50_000)
    rows = np.column_stack([points, np.linalg.norm(points, axis=1)])
    np.savetxt(copy / "patient/recordings/beat.csv", rows, "%.2f", ",", header="x,y,z,lat_ms")
    assert len(read_patient(copy / "patient").recordings[0].lat_ms) == 50_000


CAPPED = """
import resource, sys
from pathlib import Path
import h5py, openpyxl, scipy.io, scipy.spatial
from cardiotwin.files.meshes import mesh_formats
from cardiotwin.files import read_patient
from cardiotwin.files.recordings import reader as recording_reader
from cardiotwin.errors import InputError
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 500_000_000,) * 2)
for folder in sys.argv[1:]:
    try:
        read_patient(folder)
    except InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_input_past_the_limits_is_refused_under_a_memory_cap(study, tmp_path):
    folders = []

    def place(name):
        folders.append(folder := shutil.copytree(study / "old/patient", tmp_path / str(len(folders))))
        if "/" not in name:
            (folder / "heart.vtu").unlink()
        return folder / name

    many = 2_000_000_000
    headers = {
        "a.pts": f"{many}\n0 0 0\n",
        "a.node": f"{many} 3 0 0\n",
        "a.mesh": f"#TriangulatedMeshVersion2.0\nNumVertex = {many}\nNumTriangle = 1\n",
        "medit.mesh": f"MeshVersionFormatted 2\nDimension 3\nVertices\n{many}\n",
        "a.msh": f"$MeshFormat\n2.2 0 8\n$EndMeshFormat\n$Nodes\n{many}\n",
        "four.msh": f"$MeshFormat\n4.1 0 8\n$EndMeshFormat\n$Nodes\n1 {many} 1 {many}\n",
        "a.ply": f"ply\nformat ascii 1.0\nelement vertex {many}\n",
        "a.vtu": f'<VTKFile><UnstructuredGrid><Piece NumberOfPoints="{many}">',
    }
    for name, text in headers.items():
        place(name).write_text(text)
    sizes = {"a.stl": 5e9, "recordings/a.igb": 5e9, "recordings/a.csv": 3e8, "recordings/a_car.txt": 3e8}
    for name, size in sizes.items():
        with place(name).open("wb") as file:
            file.truncate(int(size))
    with h5py.File(path := place("recordings/a.mat"), "w", userblock_size=512) as file:
        file.create_dataset("potvals", (many, 338), float, chunks=True)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3".ljust(124) + b"\0\2IM")
    with zipfile.ZipFile(place("recordings/a.xlsx"), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        book.writestr("xl/worksheets/sheet1.xml", bytes(201_000_000))
    done = subprocess.run([sys.executable, "-c", CAPPED, *folders], capture_output=True, text=True, check=True)
    assert [line for line in done.stdout.splitlines() if "above the limit" not in line] == []
    assert len(done.stdout.splitlines()) == len(folders)
