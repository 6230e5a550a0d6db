import numpy as np
import pytest
from scipy.spatial import Delaunay

from pde_sim import Solver, Stimulus, slab


@pytest.fixture(scope="session")
def irregular_slab():
    """Delaunay tetrahedra, slivers included, of a slab's nodes after shaking all but those on its faces."""

    def make(size_mm, spacing_mm, seed=0):
        points_mm, _ = slab(size_mm, spacing_mm)
        free = (points_mm > 0) & (points_mm < points_mm.max(axis=0))
        points_mm += free * np.random.default_rng(seed).uniform(-0.35, 0.35, points_mm.shape) * spacing_mm
        return points_mm, Delaunay(points_mm).simplices

    return make


@pytest.fixture(scope="session")
def planar_speed():
    """The speed in the middle of a bar that lies along `direction` and is stimulated at one end."""

    def measure(points_mm, tets, tissue, direction=(1, 0, 0), **options):
        along_mm = points_mm @ direction
        share = (along_mm - along_mm.min()) / np.ptp(along_mm)
        far_mm = 1e4  # a ball this large has a flat face
        centre_mm = points_mm[share < 0.1].mean(axis=0) - np.multiply(far_mm, direction)
        stimulus = Stimulus(centre_mm, radius_mm=far_mm, duration_ms=10)
        lat_ms = Solver(points_mm, tets, tissue, **options).run([[stimulus]], lat_only=True).lat_ms[0]
        middle = (share > 0.4) & (share < 0.75)
        return 1 / np.polyfit(along_mm[middle], lat_ms[middle], 1)[0]

    return measure
