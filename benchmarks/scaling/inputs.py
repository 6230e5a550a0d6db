"""One virtual patient at any size, in files as other software writes them.

python benchmarks/scaling/inputs.py FOLDER NODES POINTS [SEED]
"""

import sys
from pathlib import Path

import numpy as np
import pyvista as pv
from scipy.spatial import KDTree

from cardiotwin.anatomy.grid import Grid, fill
from cardiotwin.anatomy.wall import Wall
from cardiotwin.cohort.clinic import random_clinic
from cardiotwin.cohort.patient import INTERIOR

BEATS = 5
SITE_COUNTS = (1, 10, 100, 1000)
FEWEST_VOLUME_NODES = 20_000  # coarser cubes would tear the right ventricle, so such a mesh is a surface


def meshed(heart, nodes, rng):
    """Tetrahedra on a lattice that is jittered so that no two are alike, or the wall's decimated surface."""
    surface, grid = heart.shape.wall, heart.anatomy.wall.grid
    if nodes < FEWEST_VOLUME_NODES:
        return pv.PolyData.from_regular_faces(surface.points_mm, surface.triangles).decimate(
            1 - nodes / len(surface.points_mm)
        )
    finer, count = 1.0, len(heart.points_mm)
    for _ in range(3):
        finer *= (nodes / count) ** 0.35
        fine = Grid(grid.origin_mm, grid.axes, grid.spacing_mm / finer, np.ceil(grid.shape * finer).astype(int))
        points_mm, tets = Wall(fine, fill(fine, surface.points_mm, surface.triangles) * 1.0, "wall", 0).tetrahedra()
        count = len(points_mm)
    points_mm += rng.uniform(-0.1, 0.1, points_mm.shape) * fine.spacing_mm
    return pv.UnstructuredGrid({pv.CellType.TETRA: tets}, points_mm)


def write_study(folder, nodes, points, seed=2027):
    """`patient/`, tables of sites, and `ectopic.csv`, a beat from none of the pacing sites."""
    clinic, rng = random_clinic(seed, 0), np.random.default_rng(seed)
    truth, recordings = clinic.truth, folder / "patient/recordings"
    recordings.mkdir(parents=True)
    meshed(clinic.heart, nodes, rng).cast_to_unstructured_grid().save(folder / "patient/heart.vtu")

    def write(path, header, *columns):
        np.savetxt(path, np.column_stack(columns), "%.7g", ",", header=header, comments="")

    surface_mm, nearest = clinic.heart.points_mm[clinic.heart.layer != INTERIOR], KDTree(truth.points_mm)
    for beat, path in enumerate([*(recordings / f"{beat}.csv" for beat in range(BEATS)), folder / "ectopic.csv"]):
        points_mm = rng.choice(surface_mm, points) + rng.normal(0, 0.5, (points, 3))
        lat_ms = truth.lat_ms[beat, nearest.query(points_mm)[1]] + rng.normal(0, 2, points)
        write(path, "x,y,z,lat_ms", points_mm, lat_ms)
    write(
        folder / "patient/pacing.csv", "recording,x,y,z,stimulus_ms", range(BEATS), truth.sites_mm[:BEATS], [0] * BEATS
    )
    for count in SITE_COUNTS:
        write(
            folder / f"sites{count}.csv", "x,y,z", np.resize(truth.sites_mm, (count, 3)) + rng.normal(0, 1, (count, 3))
        )


if __name__ == "__main__":
    write_study(Path(sys.argv[1]), *map(int, sys.argv[2:]))
