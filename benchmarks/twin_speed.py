"""Times a twin through the Python API and the command line, on one heart at several mesh sizes, beside the solver."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyvista as pv

import cardiotwin
from cardiotwin.anatomy import build_heart
from cardiotwin.anatomy.heart import fibres_at
from cardiotwin.files import write_patient
from cardiotwin.methods.registry import Options, prepare_method
from pde_sim import Solver, Stimulus, Tissue

EXAMPLE = Path(__file__).resolve().parents[1] / "meshes" / "example"


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    work()  # compiles, and fills caches
    stamps = [time.perf_counter()]
    for _ in range(repeats):
        work()
        stamps.append(time.perf_counter())
    return float(np.median(np.diff(stamps)))


def main() -> None:
    patient = cardiotwin.read_patient(EXAMPLE / "patient")
    sites_mm = cardiotwin.read_sites(EXAMPLE / "sites.csv", patient.mesh).points_mm
    heart = build_heart(patient.mesh.points_mm, patient.mesh.triangles)
    mesh = cardiotwin.Mesh.from_arrays(*heart.wall.tetrahedra())
    twin, method = (
        cardiotwin.personalize(cardiotwin.Patient(mesh, patient.recordings)),
        prepare_method("meta", heart, Options()),
    )
    fibres = fibres_at(heart.coordinates, heart.wall.nearest_voxel(mesh.points_mm))
    solver, beat = Solver(mesh.points_mm, mesh.tets, Tissue(0.6, 0.35, fibres)), [[Stimulus(sites_mm[0])]]
    print(f"Python, {len(mesh.points_mm)} nodes")
    for name, work in {
        "adapt to five recordings": partial(method.fit, patient.recordings),
        "activation map with its interval": partial(twin.forecast, sites_mm[0], lat_only=True),
        "potential movie": partial(twin.forecast, sites_mm[0]),
        "solver: activation map": partial(solver.run, beat, lat_only=True),
        "solver: potential movie": partial(solver.run, beat),
    }.items():
        print(f"  {name:34}{1000 * median_seconds(work, 15):7.1f} ms", flush=True)

    surface = pv.PolyData.from_regular_faces(patient.mesh.points_mm, patient.mesh.triangles)
    run = partial(subprocess.run, check=True, capture_output=True)
    imports = median_seconds(partial(run, [sys.executable, "-c", "import torch_geometric, pyvista"]), 3)
    print(f"Command line; importing torch_geometric and pyvista alone takes {imports:.1f} s")
    for sized in (surface.decimate(0.88), surface, surface.subdivide_adaptive(max_edge_len=1.0)):
        with tempfile.TemporaryDirectory() as folder:
            write_patient(
                Path(folder, "p"), cardiotwin.Mesh.from_arrays(sized.points, sized.regular_faces), patient.recordings
            )
            seconds = [
                median_seconds(partial(run, [Path(sys.executable).with_name("cardiotwin"), *command], cwd=folder), 2)
                for command in (
                    ["personalize", "--patient", "p", "--out", "twin"],
                    ["forecast", "twin", "--sites", EXAMPLE / "sites.csv", "--out", "beats.npz", "--lat-only"],
                )
            ]
        print(f"  {sized.n_points:7} nodes: personalize {seconds[0]:.1f} s, forecast {seconds[1]:.1f} s", flush=True)


if __name__ == "__main__":
    main()
