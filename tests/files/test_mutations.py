"""Damaged files give a patient or one message: never a traceback, a hang or a large allocation."""

import random
import re
import shutil
import tracemalloc

import numpy as np
import pytest

from cardiotwin.errors import InputError
from cardiotwin.files import Mesh, read_mesh
from cardiotwin.files.patients.pacing import Pacing, read_pacing
from cardiotwin.files.patients.settings import read_settings
from cardiotwin.files.placement import Vicinity
from cardiotwin.files.recordings.reader import read_recording

WORDS = [
    b"",
    b"-1",
    b"0",
    b"9999999",
    b"9" * 30,
    b"1e308",
    b"1e-300",
    b"nan",
    b"inf",
    b"0.5",
    b"x",
    b"\0",
    b'"',
    b"\xff",
]
ROUNDS = 40


def mutated(data, rng):
    """Half the changes fall near the start, where the headers are."""
    start = rng.randrange(len(data) if rng.random() < 0.5 else min(len(data), 250))
    end = start + rng.randrange(1, 60)
    number = re.compile(rb"[-\d.]+").search(data, start)
    match rng.randrange(7):
        case 0:
            return data[:start]
        case 1:
            return data[:start] + data[end:]
        case 2:
            return data[:end] + data[start:]
        case 3:
            return data[:start] + rng.randbytes(4) + data[start + 4 :]
    return data[: number.start()] + rng.choice(WORDS) + data[number.end() :] if number else data[::-1]


def survives(file, read):
    whole, rng, refused = file.read_bytes(), random.Random(file.name), 0
    read()
    tracemalloc.start()
    try:
        for _ in range(ROUNDS):
            file.write_bytes(mutated(whole, rng))
            try:
                read()
            except InputError as error:
                assert str(error).startswith(str(file.parent)) and "\n" not in str(error)
                refused += 1
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
    assert refused


@pytest.mark.parametrize("suffix", [".pts", ".elem", ".lon", ".mesh", ".node", ".ele", ".fac", ".obj"])
def test_meshes(tmp_path, labs, mesh, suffix):
    file, points = tmp_path / f"heart{suffix}", mesh.points_mm
    if suffix in (".node", ".ele"):
        for part, rows, header in (".node", points, "3 0 0"), (".ele", mesh.tets, "4 0"):
            numbered = np.column_stack([np.arange(len(rows)), rows])
            np.savetxt(file.with_suffix(part), numbered, "%g", header=f"{len(rows)} {header}", comments="")
    elif suffix == ".fac":
        np.savetxt(file.with_suffix(".pts"), points, "%g")
        np.savetxt(file, mesh.triangles + 1, "%d")
    elif suffix == ".obj":
        rows = [("v", *point) for point in points] + [("f", *face) for face in mesh.triangles + 1]
        file.write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))
    else:
        for source in labs["carto-mesh" if suffix == ".mesh" else "opencarp-dat"].glob("Jane*"):
            shutil.copy(source, file.with_suffix(source.suffix))

    def read():
        found = read_mesh(file.with_suffix(".pts") if suffix == ".lon" else file)
        assert isinstance(found, Mesh) and np.isfinite(found.points_mm).all()

    survives(file, read)


@pytest.mark.parametrize(
    ("lab", "name", "part"),
    [
        ("carto-mesh", "map.mesh", None),
        ("carto-points", "map_car.txt", None),
        ("carto-points", "map_car.txt", "map_P1_Point_Export.xml"),
        ("opencarp-dat", "map.dat", None),
        ("opencarp-dat", "map.dat", "map.vtx"),
        ("opencarp-events", "map.dat", None),
        ("opencarp-igb", "map.igb", None),
        ("xdmf", "map.xdmf", None),
        ("csv", "map.csv", None),
    ],
)
def test_recordings(copy_of, mesh, lab, name, part):
    file, vicinity = copy_of(lab) / "recordings" / name, Vicinity(mesh)

    def read():
        recording, *_ = read_recording(file, vicinity, {file: Pacing(mesh.points_mm[0], np.nan)}, None)
        assert np.isfinite(recording.points_mm).all() and np.nanmax(recording.lat_ms) < np.inf

    survives(file.with_name(part or name), read)


def test_pacing_and_settings(tmp_path, mesh):
    pacing, settings, vicinity = tmp_path / "pacing.csv", tmp_path / "patient.toml", Vicinity(mesh)
    pacing.write_text("recording,x,y,z,node,stimulus_ms\na,0,0,0,,1.5\nb,,,,7,\n")
    survives(pacing, lambda: read_pacing(pacing, [tmp_path / "a.csv", tmp_path / "b.csv"], vicinity))
    settings.write_text('mesh = "a.vtu"\nunit = "mm"\nregions = [1, 2]\nwall_mm = 8.5\nsample_rate_hz = 2000\n')
    survives(settings, lambda: read_settings(settings))
