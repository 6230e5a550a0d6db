"""Usage: run_finitewave.py FOLDER. Steps just inside the stability limit, in model time units."""

import sys
from pathlib import Path
from time import perf_counter

import finitewave as fw
import numpy as np
from case import TIME_UNIT_MS, Case, answer, crossing_ms


class CentreLine(fw.Tracker):
    """Cheaper than the activation tracker, which visits every node."""

    def initialize(self, model: fw.CardiacModel) -> None:
        self.model, self.frames = model, []

    def _track(self) -> None:
        self.frames.append(self.model.u[centre_line].copy())


folder = Path(sys.argv[1])
case = Case.load(folder)
shape = tuple(round(size_mm / case.spacing_mm) + 3 for size_mm in case.size_mm)  # with an empty layer all round
points_mm = (np.moveaxis(np.indices(shape), 0, -1) - 1) * case.spacing_mm
centre_line = slice(1, -1), shape[1] // 2, shape[2] // 2
along, across = case.diffusivities_mm2_ms * TIME_UNIT_MS

model = fw.AlievPanfilov()
model.a, model.eps, model.dr, model.D_model = 0.15, 0.002, case.spacing_mm, along
model.npfloat, model.prog_bar = "float32", False
model.dt = 0.95 * case.spacing_mm**2 / (2 * (along + 2 * across))
model.cardiac_tissue = fw.CardiacTissue(shape)
if along != across:
    model.cardiac_tissue.fibers = np.tile(case.fibre, (*shape, 1))
    model.stencil = model.select_stencil(model.cardiac_tissue)
    model.stencil.D_al, model.stencil.D_ac = 1.0, across / along
tracker = CentreLine()
tracker.step = 10
model.tracker_sequence = fw.TrackerSequence()
model.tracker_sequence.add_tracker(tracker)

model.t_max = 2 * model.dt
model.run()  # compiles the kernels, and leaves the tissue at rest
model.t, model.step, model.t_max, tracker.frames = 0, 0, case.duration_ms / TIME_UNIT_MS, []
model.u[:] = case.excited(points_mm) & (model.cardiac_tissue.mesh == 1)
started = perf_counter()
model.run(initialize=False)
solved = perf_counter()
lat_ms = crossing_ms(np.array(tracker.frames), tracker.step * model.dt * TIME_UNIT_MS)
answer(folder, points_mm[centre_line], lat_ms, beat_s=solved - started)
