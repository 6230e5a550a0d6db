import numpy as np
import pytest
import pyvista as pv

from cardiotwin.files import Mesh, Recording, write_patient


@pytest.fixture(scope="session")
def cup_voxels():
    """A 60 x 60 x 70 mm cup with a 10 mm wall, whose origin lies in the wall."""
    block = pv.ImageData(dimensions=(7, 7, 8), spacing=(10, 10, 10), origin=(-5, -5, -5))
    centres = block.cell_centers().points
    cavity = ((centres[:, :2] > 5) & (centres[:, :2] < 45)).all(axis=1) & (centres[:, 2] > 5)
    cup = block.extract_cells(~cavity)
    cup.clear_data()
    cup.points = cup.points.astype(float)
    return cup


@pytest.fixture
def cup(cup_voxels):
    return cup_voxels.triangulate().copy()


@pytest.fixture(scope="session")
def mesh(cup_voxels):
    grid = cup_voxels.triangulate()
    return Mesh.from_arrays(grid.points, grid.cell_connectivity.reshape(-1, 4))


@pytest.fixture
def recordings(mesh):
    points_mm = mesh.points_mm[::9] + 0.25
    return [
        Recording(name, site_mm, points_mm, np.linalg.norm(points_mm - site_mm, axis=1).round(2), True)
        for name, site_mm in (("apex", mesh.points_mm[3]), ("base", mesh.points_mm[-3]))
    ]


@pytest.fixture
def folder(tmp_path, mesh, recordings):
    """A clean patient folder, for tests to spoil."""
    write_patient(tmp_path / "Pätient 1", mesh, recordings)
    return tmp_path / "Pätient 1"
