import pytest
import pyvista as pv

from cardiotwin.cli import main
from cardiotwin.files import Mesh, Recording, write_patient


@pytest.fixture(scope="session")
def cup():
    """A small heart, so that each command takes a moment."""
    block = pv.ImageData(dimensions=(7, 7, 8), spacing=(10, 10, 10))
    x, y, z = block.cell_centers().points.T
    grid = block.extract_cells((abs(x - 30) > 20) | (abs(y - 30) > 20) | (z < 10)).triangulate()
    return Mesh.from_arrays(grid.points, grid.cell_connectivity.reshape(-1, 4))


@pytest.fixture(scope="session")
def study(tmp_path_factory, cup):
    """A folder with `old` and `new`, each holding a `patient`, its `twin` and `sites.csv`."""
    root = tmp_path_factory.mktemp("study")
    for name, node, slowness in ("old", 0, 1.5), ("new", 300, 2.0):
        lat_ms = slowness * ((cup.points_mm - cup.points_mm[node]) ** 2).sum(axis=1) ** 0.5
        recording = Recording("beat", cup.points_mm[node], cup.points_mm[::5], lat_ms[::5], True)
        write_patient(root / name / "patient", cup, [recording])
        (root / name / "sites.csv").write_text(f"node\n{node}\n")
        folders = ["--patient", str(root / name / "patient"), "--out", str(root / name / "twin")]
        assert main(["personalize", "--method", "distance", *folders]) == 0
    return root
