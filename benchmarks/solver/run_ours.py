"""Usage: run_ours.py FOLDER BEATS"""

import sys
from pathlib import Path
from time import perf_counter

import numpy as np
from case import Case, answer

from cardiotwin.files import read_mesh
from pde_sim import Solver, Tissue, slab

folder, beat_count = Path(sys.argv[1]), int(sys.argv[2])
case = Case.load(folder)
tissue = Tissue(case.along_m_s, case.across_m_s, case.fibre)
read_mesh(folder / "tiny.vtu", "mm")  # imports the reader
Solver(*slab([4, 4, 4], 1), tissue).run([[]], 2)  # loads the kernels

started = perf_counter()
mesh = read_mesh(folder / "mesh.vtu", "mm")
read = perf_counter()
solver = Solver(mesh.points_mm, mesh.tets, tissue)
solver.run([[]], 1e-9, lat_only=True)  # the matrix is laid out on first use
assembled = perf_counter()
initial_state = np.outer([1, 0], case.excited(mesh.points_mm))
solution = solver.run([[]] * beat_count, case.duration_ms, probes=[], initial_state=initial_state)
solved = perf_counter()
answer(
    folder,
    mesh.points_mm,
    solution.lat_ms[0],
    read_s=read - started,
    assemble_s=assembled - read,
    beat_s=(solved - assembled) / beat_count,
)
