from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import pyvista as pv
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from cardiotwin.cohort.shapes import random_shape
from cardiotwin.errors import InputError
from cardiotwin.files import Mesh, Patient, Recording, lay_out_patient, read_patient, write_patient
from cardiotwin.files.patients.frames import Declaration, Frame, spread_over
from cardiotwin.files.tables.writer import write_table
from cardiotwin.preparation import heart_of, placed
from cardiotwin.registration.rigid import moved, poses_taking

TO_MAP = poses_taking(Rotation.from_rotvec([1.0, -2.0, 0.7]).as_matrix(), np.zeros(3), np.array([150.0, -40, 90]))


@pytest.fixture(scope="module")
def case():
    """Two ventricles, and 300 points of each surface with 1 mm of noise in another frame."""
    shape, rng = random_shape(np.random.default_rng([0, 3])), np.random.default_rng(1)
    mesh = Mesh.from_arrays(shape.wall.points_mm, shape.wall.triangles)
    heart = heart_of(Patient(mesh, ()))
    points_mm, true = rng.permutation(spread_over(mesh.points_mm, mesh.triangles, 4000)[0]), {}
    for name, part in ("lv", shape.endocardium), ("epi", shape.epicardium):
        true[name] = points_mm[KDTree(spread_over(part.points_mm, part.triangles, 40_000)[0]).query(points_mm)[0] < 0.6]
    true = {name: points[:300] for name, points in true.items()}
    mapped = {name: moved(TO_MAP, points + rng.normal(size=points.shape)) for name, points in true.items()}
    return SimpleNamespace(shape=shape, mesh=mesh, heart=heart, true=true, mapped=mapped)


def beat(points_mm, name="map"):
    return Recording(name, np.full(3, np.nan), points_mm, np.arange(len(points_mm)) / 2, rhythm="intrinsic")


def registered(case, points_mm, *said):
    return placed(Patient(case.mesh, (beat(points_mm),), declarations={"map": Declaration(*said)}), case.heart)


def error_mm(recording, true_mm):
    return np.linalg.norm(recording.points_mm - true_mm[(2 * recording.lat_ms).astype(int)], axis=1).mean()


def landmarks(true_mm):
    marks_mm = true_mm[[*true_mm.argmax(axis=0), true_mm[:, 0].argmin()]]
    return np.array([moved(TO_MAP, marks_mm + np.random.default_rng(0).normal(0, 1.5, (4, 3))), marks_mm])


@pytest.fixture
def folder(case, tmp_path):
    write_patient(tmp_path / "p", case.mesh, [beat(points, name) for name, points in case.mapped.items()])
    return tmp_path / "p"


def test_nothing_declared_changes_nothing(case):
    patient = Patient(case.mesh, (beat(case.true["lv"] + 2),))
    assert placed(patient, case.heart) is patient


def test_a_map_is_found_from_any_pose_despite_floating_points(case):
    points_mm = case.mapped["lv"].copy()
    points_mm[:15], points_mm[15] = points_mm.mean(axis=0) + np.random.default_rng(0).normal(0, 2, (15, 3)), 1e5
    patient = registered(case, points_mm, "lv", None, Frame())
    (found,) = patient.recordings
    assert found.lat_ms.min() == 8 and error_mm(found, case.true["lv"]) < 2
    assert 0.5 < np.median(found.gap_mm) < 0.9  # of 1 mm of noise, 0.67
    assert "automatically" in patient.notes[-1] and "Left out 16 points" in patient.notes[-1]
    assert placed(patient, case.heart) is patient


def test_no_point_crosses_the_septum(case):
    found, wall = case.heart.coordinates, case.heart.wall
    middle = found.septal & (found.depth > 0.55) & (found.depth < 0.7) & (abs(found.height - 0.5) < 0.15)
    points_mm = wall.grid.to_mm(wall.voxels[middle & (found.thickness_mm < 12)])
    assert len(points_mm) > 20
    left = KDTree(case.shape.endocardium.points_mm)
    for chamber, (least_mm, most_mm) in ("lv", (0, 2)), ("rv", (6, 13)):
        (recording,) = registered(case, points_mm, chamber).recordings
        from_left_mm = left.query(recording.points_mm)[0]
        assert len(from_left_mm) == len(points_mm) and least_mm <= from_left_mm.min() < from_left_mm.max() < most_mm
        assert (found.right[wall.nearest_voxel(recording.points_mm)] == (chamber == "rv")).all()
        assert_allclose(recording.gap_mm, np.linalg.norm(recording.points_mm - points_mm, axis=1))


def test_a_round_ventricle_is_ambiguous_until_it_has_landmarks():
    shell = pv.Sphere(radius=1, theta_resolution=60, phi_resolution=40).clip("z", origin=(0, 0, 0.3)).triangulate()
    mesh = Mesh.from_arrays(shell.points * [25, 25, 55], shell.regular_faces)
    case, rng = SimpleNamespace(mesh=mesh, heart=heart_of(Patient(mesh, (), "endocardium"))), np.random.default_rng(0)
    true_mm = spread_over(mesh.points_mm, mesh.triangles, 300)[0]
    points_mm = moved(TO_MAP, true_mm + rng.normal(size=true_mm.shape))
    with pytest.raises(InputError, match=r"ambiguous.*landmarks"):
        registered(case, points_mm, "lv", None, Frame())
    (found,) = registered(case, points_mm, "lv", None, Frame(landmarks_mm=landmarks(true_mm))).recordings
    assert error_mm(found, true_mm) < 2.5
    with pytest.raises(InputError, match="shows only the endocardium"):
        registered(case, true_mm, None, "epicardium")


def test_wrong_declarations_are_refused(case):
    mapped_mm, true_mm, marks_mm = case.mapped["lv"], case.true["lv"], landmarks(case.true["lv"])
    turn = Rotation.from_rotvec(1.5 * case.heart.coordinates.long_axis).as_matrix()
    turned = poses_taking(turn, true_mm.mean(axis=0), true_mm.mean(axis=0)) @ np.linalg.inv(TO_MAP)
    line_mm = np.outer([0, 1, 2], [20, 0, 0.0])
    faults = [
        ("where it was mapped", true_mm, "rv", None, None),
        ("has two", true_mm, None, "endocardium", None),
        ("unknown surface", mapped_mm, None, None, Frame()),
        ("mirror image", -mapped_mm, "lv", None, Frame()),
        ("automatically", mapped_mm, "rv", None, Frame()),
        ("automatically", mapped_mm / 10, "lv", None, Frame()),
        ("ambiguous", mapped_mm[true_mm[:, 0].argsort()[:80]], "lv", None, Frame()),
        ("inverse fits better", mapped_mm, "lv", None, Frame(transform=TO_MAP)),
        ("fits poorly", mapped_mm, "lv", None, Frame(transform=turned)),
        ("no rigid motion", mapped_mm, "lv", None, Frame(landmarks_mm=np.array([marks_mm[0], marks_mm[1, ::-1]]))),
        ("of a line", mapped_mm, "lv", None, Frame(landmarks_mm=np.array([line_mm, line_mm]))),
    ]
    for cause, *arguments in faults:
        with pytest.raises(InputError, match=cause):
            registered(case, *arguments)


def test_a_far_map_with_nothing_declared_names_the_remedy(folder):
    with pytest.raises(InputError, match=r"epi\.csv.*another frame.*`align`"):
        read_patient(folder)


def test_a_session_shares_one_alignment_and_its_sites_follow(case, folder):
    node, (x, y, z) = case.mesh.triangles[0, 0], moved(TO_MAP, case.true["epi"][:1])[0]
    rows = f"lv,{x},{y},{z},,20,LV,,auto,Day 1\nlv,,,,{node},0,,,,\nepi,,,,{node},,,Epi,,day 1"
    (folder / "pacing.csv").write_text(f"recording,x,y,z,node,delay_ms,chamber,surface,align,session\n{rows}")
    patient = placed(read_patient(folder), case.heart)
    assert all(error_mm(found, case.true[found.name]) < 1.5 for found in patient.recordings)
    lv = patient.recordings[1]
    assert_array_equal(lv.site_mm, case.mesh.points_mm[node])
    assert np.linalg.norm(lv.other_sites_mm - case.true["epi"][0]) < 1  # still outside, though the map is inside
    assert "lv: aligned with epi automatically" in patient.notes[-1]


def test_transforms_read_alike_however_they_are_saved(case, folder):
    write_patient(folder, replace(case.mesh, mm_per_unit=10.0), [beat(10 * case.mapped["lv"], "lv")])  # the map in mm
    (folder / "pacing.csv").write_text("recording,rhythm,chamber,align\nlv,sr,lv,To CT.txt")
    matrix = np.linalg.inv(TO_MAP)

    def text(rows, separator=" "):
        return "\n".join(separator.join(f"{value:.8f}" for value in row) for row in rows)

    forms = [text(matrix), text(matrix[:3], ","), text(matrix.T, "\t"), text(np.diag([0.1, 0.1, 0.1, 1]) @ matrix)]
    for form in [*forms, "Case 12 to CT\n\n" + text(matrix, ";").replace(".", ","), str(matrix.tolist())]:
        (folder / "to ct.txt").write_text(form)
        patient = read_patient(folder)
        assert_allclose(patient.declarations["lv"].frame.transform, matrix, atol=1e-6)
    assert error_mm(placed(patient, case.heart).recordings[0], case.true["lv"]) < 1.5
    for form, cause in (text(2 * matrix), "no rigid transform"), ("1 2 3", "3 numbers"):
        (folder / "to ct.txt").write_text(form)
        with pytest.raises(InputError, match=cause):
            read_patient(folder)


def test_a_carto_export_with_few_points_is_aligned_by_its_shell(case, folder, tmp_path):
    for file in (folder / "recordings").iterdir():
        file.unlink()
    shell = case.shape.endocardium
    rows = [f"P {i} {i} 0 {x} {y} {z} 0 0 0 3 1.5 {i / 2} 99" for i, (x, y, z) in enumerate(case.mapped["lv"][:20])]
    (folder / "recordings/1-LV_car.txt").write_text("\n".join(["VERSION_5_0", *rows, ""]))
    lines = ["#TriangulatedMeshVersion2.0", f"NumVertex = {len(shell.points_mm)}"]
    lines.append(f"NumTriangle = {len(shell.triangles)}")
    for section, table in ("Vertices", moved(TO_MAP, shell.points_mm)), ("Triangles", shell.triangles):
        lines += [f"[{section}Section]", *(f"{i} = {a} {b} {c} 0 0 1 0" for i, (a, b, c) in enumerate(table))]
    (folder / "pacing.csv").write_text("recording,rhythm,chamber,align\n1-LV,SR,LV,Auto")
    with pytest.raises(InputError, match="only 20 places"):
        placed(read_patient(folder), case.heart)
    (folder / "recordings/1-LV.mesh").write_text("\n".join(lines))
    lay_out_patient([folder], tmp_path / "new")
    patient = placed(read_patient(tmp_path / "new"), case.heart)
    assert error_mm(patient.recordings[0], case.true["lv"]) < 2 and "using its shell" in patient.notes[-1]


def test_check_reports_a_study_aligned_by_landmarks(case, folder, tmp_path, run_command):
    titles = "map_x", "map_y", "map_z", *"xyz"
    write_table(folder / "Jane Doe.csv", dict(zip(titles, np.hstack(landmarks(case.true["lv"])).T, strict=True)))
    rows = "lv,sr,lv,endo,Jane Doe.csv\nepi,vt,,epi,Jane Doe.csv"
    (folder / "pacing.csv").write_text(f"recording,rhythm,chamber,surface,align\n{rows}")
    columns = dict(zip("xyz", case.mapped["lv"].T, strict=True)) | {"lat_ms": np.arange(300.0)}
    status = ["rejected"] * 4 + ["scar"] * 3 + ["missing"] * 2 + [""] * 291
    write_table(folder / "recordings/lv.csv", columns | {"status": status})
    lay_out_patient([folder], tmp_path / "new")
    printed = run_command("check", "--patient", tmp_path / "new").stdout
    counts = "296 points (291 with a time, 3 in scar, 2 without a time; 4 more rejected)"
    for part in counts, "by 4 landmarks", "from the left endocardium", "intrinsic rhythm", "re-entrant", "registered":
        assert part in printed
    assert "Doe" not in printed + (tmp_path / "new/pacing.csv").read_text()
