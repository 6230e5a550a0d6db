"""Times a twin's fit and forecasts in a running process, beside the solver."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import cardiotwin
from cardiotwin.anatomy import build_heart
from cardiotwin.anatomy.heart import fibres_at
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


if __name__ == "__main__":
    main()
