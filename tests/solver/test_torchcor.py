import os
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest

from pde_sim import Solver, Stimulus, Tissue, slab

BENCHMARK = Path(__file__).parents[2] / "benchmarks/solver"


@pytest.mark.skipif("TORCHCOR_PYTHON" not in os.environ, reason="set TORCHCOR_PYTHON to a Python that has TorchCor")
def test_activation_matches_torchcor_on_an_anisotropic_slab(tmp_path):
    """From one corner, across oblique fibres. TorchCor is first order in time, so it gets a short step."""
    case = runpy.run_path(str(BENCHMARK / "case.py"))["Case"](
        [40, 30, 4], 0.6, 0.3, [0.8, 0.6, 0], [0, 0, 0], 6.2, 130, 25
    )
    points_mm, tets = slab(case.size_mm, case.spacing_mm)
    case.save(tmp_path, points_mm, tets)
    command = [os.environ["TORCHCOR_PYTHON"], BENCHMARK / "run_torchcor.py", tmp_path, "0.02", "1e-7"]
    subprocess.run(command, check=True, capture_output=True)
    theirs_ms = np.load(tmp_path / "answer.npz")["lat_ms"]

    excited = case.excited(points_mm)
    solver = Solver(points_mm, tets, Tissue(case.along_m_s, case.across_m_s, case.fibre))
    ours_ms = solver.run([[Stimulus(case.centre_mm, 0, case.radius_mm, case.hold_ms)]], lat_only=True).lat_ms[0]
    differences_ms, theirs_ms = abs(ours_ms - theirs_ms)[~excited], theirs_ms[~excited]
    mean, worst = differences_ms.mean() / theirs_ms.mean(), differences_ms.max() / theirs_ms.max()
    print(f"mean difference {mean:.2%} of the mean time; largest {worst:.2%} of the last")
    assert max(mean, worst) < 0.02
