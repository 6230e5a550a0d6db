"""Real files from other laboratories. The meshes' counts are in test_meshes.py."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat, savemat
from scipy.spatial import KDTree

from cardiotwin.errors import InputError
from cardiotwin.files import Mesh, Patient, read_mesh, read_patient, read_sites
from cardiotwin.files.meshes.mesh_formats import read_raw_mesh
from cardiotwin.files.recordings.focus import estimate_site
from cardiotwin.preparation import heart_of

SOCK = "utah-sock/epigeom490corrected.mat"


@pytest.fixture
def patient_of(shared, tmp_path):
    def build(mesh, *recordings, site="0"):
        (tmp_path / "recordings").mkdir()
        shutil.copy(shared / "data" / mesh, tmp_path)
        names = [shutil.copy(shared / "data" / name, tmp_path / "recordings") for name in recordings]
        if site:
            (tmp_path / "pacing.csv").write_text(f"recording,node\n{names[0].rpartition('/')[2]},{site}\n")
        return tmp_path

    return build


@pytest.mark.parametrize(
    ("name", "points", "span_ms"),
    [("carto-oc59/OC59_MV_only.mesh", 3786, (-110, 110)), ("openep-vtk/openep_mesh_2_dense.vtk", 8786, (20, 175))],
)
def test_mapped_chambers(patient_of, name, points, span_ms):
    (recording,) = read_patient(patient_of(name, name, site="500")).recordings
    assert len(recording.lat_ms) == points
    assert (np.nanmin(recording.lat_ms), np.nanmax(recording.lat_ms)) == pytest.approx(span_ms, abs=1.5)


@pytest.mark.parametrize(
    ("mesh", "recordings", "cause"),
    [
        ("carto-openep/2-Map.mesh", ["carto-openep/2-Map.mesh"], "no valid activation time"),
        (
            "carto-openep/2-Map.mesh",
            ["carto-openep/2-Map_car.txt", "carto-openep/2-Map_P1_Point_Export.xml"],
            "no valid",
        ),
        ("carto-openep/3-Map.mesh", ["carto-openep/3-Map_car.txt"], "no valid activation time"),
        ("carto-oc59/OC59_MV_only.mesh", ["carto-oc59/OC59_MV_only.mesh"], "cannot be estimated"),
        (SOCK, ["map3d/cool1-atdr-run1.mat"], "512 channels, but the mesh has 490"),
        (SOCK, ["map3d/rsm10jan01-cs-0004.mat"], "too fast for a beat from one focus"),
        (SOCK, ["ep-pinns/data_1d_left.mat"], "holds 0 beats"),
    ],
)
def test_refusals_name_the_real_cause(patient_of, mesh, recordings, cause):
    with pytest.raises(InputError, match=cause):
        read_patient(patient_of(mesh, *recordings, site=None))


def test_times_from_electrograms_agree_with_the_stored_fiducials(patient_of):
    folder = patient_of(SOCK, "map3d/rsm10jan01-cs-0004.mat")
    (stored,), (file,) = read_patient(folder).recordings, folder.glob("recordings/*")
    assert (stored.lat_ms.min(), stored.lat_ms.max()) == pytest.approx((264, 290), abs=1)
    assert np.nanmedian(stored.repolarization_ms - stored.lat_ms) == pytest.approx(183, abs=1)
    savemat(file, {"potvals": loadmat(file, simplify_cells=True)["ts"]["potvals"]})
    (derived,) = read_patient(folder).recordings
    assert len(derived.lat_ms) == 489  # one lead's signal is rejected
    stored = stored.at(KDTree(stored.points_mm).query(derived.points_mm)[1])
    assert np.mean(abs(derived.lat_ms - stored.lat_ms) < 2) > 0.98
    assert np.nanmedian(abs(derived.repolarization_ms - stored.repolarization_ms)) < 5


def test_a_vertex_list_of_another_mesh(shared):
    atrium = read_mesh(shared / "data/opencarp-atrium/LA_1.pts")
    with pytest.raises(InputError, match="out of range for the mesh's 12,639 nodes"):
        read_sites(shared / "data/opencarp-atrium/LA.surf.vtx", atrium)


@pytest.mark.parametrize("last_tag", [33, 61])
def test_a_whole_heart_is_recognised_without_its_tags(shared, last_tag):
    grid = read_raw_mesh(shared / "data/kit-four-chamber/heartT4.node").grid
    mesh = Mesh.from_arrays(grid.points, grid.cell_connectivity.reshape(-1, 4)[grid["region"] <= last_tag])
    with pytest.raises(InputError, match=r"4 cavities, like a whole heart.*regions"):
        heart_of(Patient(mesh, ()))


def test_a_carto_chamber_with_its_valve_cut_out_is_no_sock(shared):
    mesh = read_mesh(shared / "data/carto-oc59/OC59_MV_only.mesh")
    assert heart_of(Patient(mesh, ())).wall.source == "endocardium"


def test_estimated_sites_lie_within_two_leads_of_the_paced_one(shared, patient_of):
    beats = [f"utah-sock/{path.name}" for path in shared.glob("data/utah-sock/*8oct02*")]
    patient = read_patient(patient_of(SOCK, *beats, site=None))
    errors_mm = [
        np.linalg.norm(estimate_site(Path("a"), beat.points_mm, beat.lat_ms, patient.mesh) - beat.site_mm)
        for beat in patient.recordings
    ]
    assert len(errors_mm) == 9 and np.median(errors_mm) < 5 and max(errors_mm) < 8
