import csv
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cardiotwin import load_twin, personalize
from cardiotwin.cli import main
from cardiotwin.export import export_opencarp
from cardiotwin.files import Mesh, Patient, read_mesh
from cardiotwin.simulation.twin import volume_of


@pytest.fixture(scope="module")
def stored(root):
    return root / "tests/twin/format-1/twin"


def exported(folder):
    with (folder / "regions.csv").open() as file:
        regions = {int(row["tag"]): row for row in csv.DictReader(file)}
    return read_mesh(folder / "twin.pts", regions=list(regions)), regions


def test_the_conductivities_give_the_twins_speeds_and_scar(stored, tmp_path):
    assert main(["export", str(stored), "--out", str(tmp_path), "--anisotropy", "3", "--reference-m-s", "0.5"]) == 0
    (mesh, regions), volume = exported(tmp_path), volume_of(load_twin(stored))
    assert mesh.mm_per_unit == 0.001
    assert_allclose(mesh.points_mm, volume.points_mm, atol=1e-5)
    assert_array_equal(mesh.tets, volume.tets)
    parameters = dict(line.split(" = ") for line in (tmp_path / "twin.par").read_text().splitlines() if " = " in line)
    assert int(parameters["num_gregions"]) == len(regions)
    speeds = np.zeros((max(regions) + 1, 2))
    for index in range(len(regions)):
        tag, *g = (float(parameters[f"gregion[{index}].{key}"]) for key in ("ID[0]", "g_il", "g_it", "g_el", "g_et"))
        monodomain = np.multiply(g[:2], g[2:]) / np.add(g[:2], g[2:])
        speeds[int(tag)] = 0.5 * np.sqrt(monodomain / 0.1195)
    along, across = speeds[mesh.cell_data["region"]].T
    twins = volume.point_data["conduction_velocity"][mesh.tets]
    healthy, scar = (twins > 0).all(axis=1), (twins == 0).all(axis=1)
    assert_allclose(np.sqrt(along * across)[healthy], twins[healthy].mean(axis=1), rtol=0.04)
    assert_allclose((along / across)[healthy], 3, rtol=0.01)
    assert scar.any() and along[scar].max() < 0.001
    fibres = mesh.cell_data["fibres"]
    assert_allclose(np.linalg.norm(fibres, axis=1), 1, atol=1e-4)
    assert np.median(abs(np.sum(fibres * volume.point_data["fibres"][mesh.tets[:, 0]], axis=1))) > 0.9


def test_a_patients_own_fibres_reach_the_twin_and_its_export(tmp_path, mesh, recordings):
    around = np.cross([0, 0, 1], mesh.points_mm[mesh.tets].mean(axis=1) - 25.1)
    around /= np.linalg.norm(around, axis=1, keepdims=True)
    twin = personalize(Patient(replace(mesh, cell_data={"fibres": around}), tuple(recordings)), "distance")
    assert abs(twin.tissue["fibres"][:, 2]).max() == 0
    export_opencarp(twin, tmp_path)
    assert np.mean(abs(np.sum(exported(tmp_path)[0].cell_data["fibres"] * around, axis=1))) > 0.98


def test_unused_nodes_are_dropped_and_the_rest_traced(stored, tmp_path, mesh):
    points_mm = np.vstack([[[1, 2, 3]], mesh.points_mm])
    tissue = dict.fromkeys(("scar_probability", "conduction_velocity"), np.linspace(0.2, 0.4, len(points_mm)))
    tissue |= {"action_potential_duration_ms": np.full(len(points_mm), 280.0), "fibres": points_mm}
    export_opencarp(
        replace(load_twin(stored), mesh=Mesh.from_arrays(points_mm, mesh.tets + 1), tissue=tissue), tmp_path
    )
    nodes = np.loadtxt(tmp_path / "source_node.dat", int)
    assert_allclose(exported(tmp_path)[0].points_mm, points_mm[nodes])
    assert_allclose(np.loadtxt(tmp_path / "scar_probability.dat"), tissue["scar_probability"][1:], rtol=1e-5)
