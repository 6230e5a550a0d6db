"""CPU time and peak memory of reading large files, each in a process of its own.

python benchmarks/files_speed.py [NODES] [CASE ...]
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyvista as pv

from cardiotwin.files import Mesh, read_mesh, read_patient, write_beats, write_mesh
from cardiotwin.files.formats import opencarp
from cardiotwin.files.recordings.measurements import Context
from cardiotwin.files.recordings.recording_formats import read_measurements

POINTS, FRAMES = 50_000, 100


def numpy_opencarp(folder):
    """The usual script: it reads tetrahedra only, and checks nothing."""
    np.loadtxt(folder / "heart.pts", skiprows=1)
    np.loadtxt(folder / "heart.elem", int, skiprows=1, usecols=range(1, 6))
    np.loadtxt(folder / "heart.lon", skiprows=1)


def read_movie(folder):
    mesh = read_mesh(folder / "own.vtu")
    started = time.process_time()
    read_measurements(folder / "vm.igb", Context(mesh, 0.0, None))
    return started


CASES = {
    "patient": lambda folder: read_patient(folder / "patient"),
    "opencarp": lambda folder: opencarp.read_mesh(folder / "heart.pts"),
    "opencarp-loadtxt": numpy_opencarp,
    "igb": read_movie,
}


def write_files(folder, node_count, cases):
    side = round(node_count ** (1 / 3))
    grid = pv.ImageData(dimensions=(side,) * 3, spacing=(60 / side,) * 3).to_tetrahedra(6, pass_cell_ids=False)
    points_mm, tets = np.array(grid.points, float), grid.cell_connectivity.reshape(-1, 4)
    lat_ms = 10 + np.linalg.norm(points_mm, axis=1) / 0.6
    print(f"{len(points_mm):,} nodes, {len(tets):,} tetrahedra")
    if "patient" in cases:
        (folder / "patient/recordings").mkdir(parents=True)
        grid.clear_data()
        grid.save(folder / "patient/heart.vtu", compression="lz4")
        rows = np.random.default_rng(0).choice(np.column_stack([points_mm, lat_ms]), POINTS)
        np.savetxt(folder / "patient/recordings/a.csv", rows, "%.3f", ",", header="x,y,z,lat_ms")
    if "opencarp" in cases or "opencarp-loadtxt" in cases:
        opencarp.write_mesh(folder / "heart", points_mm, tets, np.ones(len(tets), int), points_mm[tets[:, 3]] / 60)
    if "igb" in cases:
        write_mesh(folder / "own.vtu", mesh := Mesh.from_arrays(points_mm, tets))
        with write_beats(folder / "vm.igb", mesh, ["a"], 5) as out:
            out.add_maps(0, lat_ms)
            for frame in range(FRAMES):
                out.add_frames(0, np.where(abs(5 * frame - lat_ms - 120) < 120, 20, -80)[None])


def main(first="1000000", *rest):
    if first == "--write":
        write_files(Path(rest[0]), int(rest[1]), rest[2:])
    elif first == "--read":
        started = time.process_time()
        result = CASES[rest[1]](Path(rest[0]))
        seconds = time.process_time() - (result if isinstance(result, float) else started)
        print(f"{rest[1]}: {seconds:.1f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")
    else:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([sys.executable, __file__, "--write", folder, first, *(rest or CASES)], check=True)
            for case in rest or CASES:
                subprocess.run([sys.executable, __file__, "--read", folder, case], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
