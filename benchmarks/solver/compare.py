"""Times pde_sim beside TorchCor and finitewave, and prints a table. See docs/solver.md."""

import argparse
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyvista as pv
from case import Case
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from pde_sim import slab

# The box in mm and the simulated time in ms. The largest mesh runs a fifth of a beat, to keep the peers brief,
# and is short in x, so that the wave still crosses it and skipping tissue at rest does not flatter pde_sim.
SIZES = {"10k": ([39, 24, 9], 500), "100k": ([124, 79, 9], 500), "1M": ([39, 249, 99], 100)}
KINDS = ("isotropic", "regular", "unstructured")
MEASURED_FROM_MM, MEASURED_TO_MM = 16, 30


def run_script(python: Path | str, script: str, *arguments: object) -> None:
    done = subprocess.run([python, Path(__file__).with_name(script), *map(str, arguments)], capture_output=True)
    if done.returncode:
        sys.exit(f"{script} failed:\n{done.stderr.decode()}")


def unstructured_box(folder: Path, size_mm: list[int], gmsh_python: Path) -> tuple[np.ndarray, np.ndarray]:
    """Renumbered for a narrow band, since TorchCor keeps the file's order and Gmsh's is slow."""
    run_script(gmsh_python, "run_gmsh.py", folder / "mesh.npz", *size_mm)
    points_mm, tets = np.load(folder / "mesh.npz").values()
    pairs = tuple(tets[:, corners].ravel() for corners in np.triu_indices(4, 1))
    order = reverse_cuthill_mckee(sparse.csr_array((np.ones(6 * len(tets), bool), pairs), (len(points_mm),) * 2))
    tets = np.argsort(order)[tets]
    return points_mm[order], tets[np.argsort(tets.min(axis=1))]


def prepare(folder: Path, size: str, kind: str, gmsh_python: Path) -> None:
    """A planar wave along x. Any fibres lie across it, oblique to the grid, so that the whole stencil is in use."""
    size_mm, duration_ms = SIZES[size]
    folder.mkdir(parents=True, exist_ok=True)
    mesh = unstructured_box(folder, size_mm, gmsh_python) if kind == "unstructured" else slab(size_mm, 1.0)
    for name, (points_mm, tets) in {"mesh": mesh, "tiny": slab([2, 2, 2], 1.0)}.items():
        pv.UnstructuredGrid({pv.CellType.TETRA: tets}, points_mm).save(folder / f"{name}.vtu")
    across_m_s = 0.6 if kind == "isotropic" else 0.3
    far_mm = 1e6  # a ball this large has a flat face
    Case(size_mm, 0.6, across_m_s, [0.0, 0.8, 0.6], [-far_mm, 0, 0], far_mm + 8.5, duration_ms).save(folder, *mesh)


def measure(folder: Path, repeats: int, python: Path | str, script: str, *arguments: object) -> dict[str, float]:
    """The least of each figure over the repeats, and the error of the planar speed."""
    runs = []
    for _ in range(repeats):
        run_script(python, script, folder, *arguments)
        runs.append(dict(np.load(folder / "answer.npz")))
    x_mm, lat_ms = runs[0].pop("points_mm")[:, 0], runs[0].pop("lat_ms")
    measured = (x_mm >= MEASURED_FROM_MM) & (x_mm <= MEASURED_TO_MM)
    speed_m_s = 1 / np.polyfit(x_mm[measured], lat_ms[measured], 1)[0]
    figures = {name: float(min(run[name] for run in runs)) for name in runs[0]}
    return figures | {"error": speed_m_s / Case.load(folder).across_m_s - 1}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torchcor", type=Path, required=True, help="the Python of TorchCor's environment")
    parser.add_argument("--finitewave", type=Path, required=True, help="the Python of finitewave's environment")
    parser.add_argument("--work", type=Path, required=True, help="a folder for the meshes, which are reused")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()

    print(
        "| Mesh | Solver | Speed error | Read, s | Assemble, s | Per beat, s | Peak memory, GB |\n" + "|---" * 7 + "|"
    )
    for size in options.sizes:
        for kind in options.kinds:
            if not (folder := options.work / f"{size}-{kind}").joinpath("case.json").exists():
                with ProcessPoolExecutor(1) as pool:  # children inherit this process's peak memory, so keep it small
                    pool.submit(prepare, folder, size, kind, options.torchcor).result()
            runs = {"ours": (sys.executable, "run_ours.py", 1)}
            if kind != "isotropic":  # that case is there for finitewave, which has a cheaper stencil for it
                runs["ours, 64 beats"] = sys.executable, "run_ours.py", 64
                runs["TorchCor"] = options.torchcor, "run_torchcor.py"
            if kind != "unstructured":
                runs["finitewave"] = options.finitewave, "run_finitewave.py"
            for name, command in runs.items():
                got = measure(folder, options.repeats, *command)
                cells = [
                    f"{got[key]:.3g}" if key in got else "" for key in ("read_s", "assemble_s", "beat_s", "peak_gb")
                ]
                print(f"| {size} {kind} | {name} | {got['error']:+.1%} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
