"""Usage: run_torchcor.py FOLDER [STEP_MS TOLERANCE]. By default, the fastest settings found that stay accurate."""

import sys
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from case import Case, answer, crossing_ms
from torchcor.core import Matrices3D
from torchcor.ionic import AlievPanfilov
from torchcor.simulator import Monodomain, monodomain

FRAME_MS = 2.0
PIECE_TETS = 600_000

folder = Path(sys.argv[1])
step_ms, tolerance = map(float, sys.argv[2:] or (0.5, 1e-4))
case = Case.load(folder)
torch.set_flush_denormal(True)
torch.set_grad_enabled(False)


class MatricesInPieces(Matrices3D):
    """TorchCor's assembly takes 4 kB per tetrahedron, so a large mesh is passed through it in pieces."""

    def assemble_matrices(self, sigma: torch.Tensor) -> list[torch.Tensor]:
        pieces = [
            Matrices3D(self.vertices, tets, self.device, self.dtype).assemble_matrices(tensors)
            for tets, tensors in zip(self.tetrahedrons.split(PIECE_TETS), sigma.split(PIECE_TETS), strict=True)
        ]
        return [sum(rest, first).coalesce() for first, *rest in zip(*pieces, strict=True)]


monodomain.Matrices3D = MatricesInPieces


def write_opencarp(path: Path, points_mm: np.ndarray, tets: np.ndarray) -> Path:
    if not path.exists():
        path.mkdir()
        np.savetxt(path / "slab.pts", points_mm * 1000, "%.3f", header=str(len(points_mm)), comments="")
        np.savetxt(path / "slab.elem", tets, "Tt %d %d %d %d 0", header=str(len(tets)), comments="")
        (path / "slab.lon").write_text("1\n" + "{} {} {}\n".format(*case.fibre) * len(tets))
    return path


def set_up(path: Path) -> tuple[Monodomain, dict[str, float]]:
    cell = AlievPanfilov(step_ms, torch.device("cpu"), torch.float32)
    cell.region_ids = None
    model = Monodomain([cell], case.duration_ms, step_ms, cell.device, torch.float32, mass_lumping=True)
    started = perf_counter()
    model.load_mesh(path)
    read = perf_counter()
    model.add_conductivity(None, *(case.diffusivities_mm2_ms * model.Chi * model.Cm))
    model.assemble()
    return model, {"read_s": read - started, "assemble_s": perf_counter() - read}


def solve(model: Monodomain, step_count: int) -> list[torch.Tensor]:
    """The loop of Monodomain.solve, which cannot start from a given state."""
    potential_mv = model.ionic_models[0].initialize(model.n_nodes)
    excited = torch.from_numpy(case.excited(model.nodes.numpy()))
    potential_mv[excited] = 20
    model.cg.initialize(potential_mv, linear_guess=True)
    frames = [potential_mv.clone()]
    for step in range(1, step_count + 1):
        potential_mv = model.step(potential_mv, step * step_ms, tolerance, tolerance, 500)[0]
        if step * step_ms <= case.hold_ms:
            potential_mv[excited] = 20
        if step % round(FRAME_MS / step_ms) == 0:
            frames.append(potential_mv)
    return frames


set_up(write_opencarp(folder / "tiny", np.eye(4, 3), np.array([[0, 1, 2, 3]] * 2)))  # triggers lazy imports
model, seconds = set_up(write_opencarp(folder / "carp", *np.load(folder / "mesh.npz").values()))
solve(model, 3)  # compiles the cell model
started = perf_counter()
frames = solve(model, model.nt)
seconds["beat_s"] = perf_counter() - started
answer(folder, model.nodes.numpy(), crossing_ms((torch.stack(frames).numpy() + 80) / 100, FRAME_MS), **seconds)
