import shutil
from itertools import product

import meshio
import numpy as np
import openpyxl
import pytest
import pyvista as pv
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat, savemat
from scipy.spatial import KDTree

from cardiotwin.errors import InputError
from cardiotwin.files import (
    MM_PER_UNIT,
    Mesh,
    lay_out_patient,
    read_mesh,
    read_patient,
    read_sites,
    write_beats,
    write_mesh,
)
from cardiotwin.files.formats import opencarp
from cardiotwin.files.meshes.annotations import node_labels
from cardiotwin.files.meshes.cells import signed_measures


def only_beat(folder):
    patient = read_patient(folder)
    (recording,) = patient.recordings
    return recording, " ".join(patient.notes)


def test_every_format_gives_the_same_beat_and_no_name(each_lab, mesh, beat):
    patient = read_patient(each_lab)
    (recording,) = patient.recordings
    gaps_mm, nodes = KDTree(mesh.points_mm).query(recording.points_mm)
    assert gaps_mm.max() < 1e-6 and set(nodes) == set(mesh.triangles.ravel())
    assert_allclose(patient.mesh.points_mm[: len(mesh.points_mm)], mesh.points_mm)
    assert_allclose(recording.site_mm, beat.site_mm)
    assert_allclose(recording.lat_ms, beat.lat_ms[nodes], atol=0.3)
    if each_lab.name.startswith(("carto", "openep", "vtk", "csv", "xlsx")):
        assert_allclose(recording.bipolar_mv, 1.5)
    if each_lab.name.startswith("fids"):
        assert_allclose(recording.repolarization_ms, beat.lat_ms[nodes] + 230)
    assert "Ignored 1" not in str(patient.notes)
    assert "Doe" not in str([patient.notes, patient.hashes, recording.name])


def test_upper_case_litter_and_read_only_folders_change_nothing(each_lab, tmp_path):
    folder = shutil.copytree(each_lab, tmp_path / "Pätient 1")
    for file in [path for path in folder.rglob("*.*") if path.suffix != ".h5"]:
        file.rename(file.with_suffix(file.suffix.upper())).chmod(0o444)
        file.with_name(f"._{file.name}").write_bytes(b"\0\5\26\7")
    before = sorted(folder.rglob("*"))
    folder.chmod(0o555)
    assert_array_equal(only_beat(folder)[0].lat_ms, only_beat(each_lab)[0].lat_ms)
    assert sorted(folder.rglob("*")) == before


def test_a_carto_points_own_file_decides_its_time(copy_of):
    folder = copy_of("carto-points")
    count = len(only_beat(folder)[0].lat_ms)
    for point, annotation in (1, 1990), (2, -8000), (3, 2300):
        times = f'<Annotations Reference_Annotation="2000" Map_Annotation="{annotation}"/>'
        text = f'<Point>{times}<WOI From="-20" To="180"/></Point>'
        (folder / f"recordings/map_P{point}_Point_Export.xml").write_text(text)
    (folder / "recordings/map_P1_ECG_Export.txt").write_text("ECG_Export_4.0")
    recording, notes = only_beat(folder)
    assert_array_equal(recording.lat_ms[:2], [-10, np.nan])
    assert len(recording.lat_ms) == count - 1 and read_patient(folder).rejected_counts == {"map_car": 1}
    assert "1 points outside the window" in notes and "Ignored" not in notes
    for name in "map_car.txt", "map.mesh":
        (folder / "recordings" / name).unlink()
    with pytest.raises(InputError, match="has no position"):
        read_patient(folder)


def test_carto_scar_and_hidden_parts(copy_of, writers, mesh, beat):
    folder, scar = copy_of("carto-mesh"), mesh.points_mm[:, 2] > 60
    (folder / "recordings/map.mesh").write_bytes(writers.carto_mesh(mesh.points_mm, mesh.triangles, beat.lat_ms, scar))
    patient = read_patient(folder)
    assert_array_equal(patient.mesh.triangles, mesh.triangles)
    assert not patient.mesh.modelled[-1]
    assert_array_equal(patient.recordings[0].silent, patient.recordings[0].points_mm[:, 2] > 60)


@pytest.mark.parametrize("far_face", [[4, 5, 6, 7], [4, 7, 6, 5]])
def test_opencarp_mixes_cell_types_in_either_corner_order(tmp_path, far_face):
    cube = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]]
    points = 40_000 * np.array([*cube, [2, 0, 0], [2, 0, 1], [0.5, 0.5, 2]])
    np.savetxt(tmp_path / "a.pts", points, header="11", comments="")
    rows = [
        f"Hx 0 1 2 3 {' '.join(map(str, far_face))} 4",
        "Pr 1 8 2 5 6 9 4",
        "Ln 0 1",
        "Py 4 5 6 7 10 7",
        "Tr 0 1 2 9",
    ]
    (tmp_path / "a.elem").write_bytes("\r\n".join(["5", *rows, ""]).encode())
    (tmp_path / "a.lon").write_text("2\n" + "0 1 0 1 0 0\n" * 3 + "0 0 1 1 0 0\n" * 2)
    read = read_mesh(tmp_path / "a.elem")
    volumes = signed_measures(read.points_mm, read.tets) / 40**3
    assert_allclose(np.bincount(read.cell_data["region"], volumes)[[4, 7]], [1.5, 1 / 3])
    assert_array_equal(read.cell_data["fibres"][:, 2], read.cell_data["region"] == 7)
    assert len(read.triangles) == 18  # closed, so neighbours were cut alike


@settings(max_examples=10)
@given(seed=st.integers(0, 1000), scale=st.floats(0.1, 2))
def test_written_opencarp_mesh_reads_back_the_same(tmp_path_factory, mesh, seed, scale):
    rng, base = np.random.default_rng(seed), tmp_path_factory.mktemp("carp") / "heart"
    points_mm = scale * mesh.points_mm + rng.normal(0, 100, 3)
    tags, fibres = rng.integers(1, 3, len(mesh.tets)), rng.normal(size=(len(mesh.tets), 3))
    opencarp.write_mesh(base, points_mm, mesh.tets, tags, fibres)
    read = read_mesh(base.with_suffix(".pts"), regions=[1, 2])
    assert_allclose(read.points_mm, points_mm, atol=1e-6)
    assert_array_equal(read.tets, mesh.tets)
    assert_array_equal(read.cell_data["region"], tags)
    assert_allclose(read.cell_data["fibres"], fibres, atol=1e-5)


def test_opencarp_bath_is_left_out(tmp_path, mesh):
    bath = mesh.points_mm[mesh.tets, 2].min(axis=1) > 50
    opencarp.write_mesh(tmp_path / "a", mesh.points_mm, mesh.tets, 1 + bath, np.outer(~bath, [0, 1, 0]))
    assert_array_equal(read_mesh(tmp_path / "a.pts").tets, mesh.tets[~bath])


@pytest.mark.parametrize(
    ("lab", "name", "change", "cause"),
    [
        ("opencarp-dat", "*.pts", lambda data: data[: data.index(b"\n", 999)], r"pts: .*promises 338 nodes"),
        ("opencarp-dat", "*.pts", lambda data: data.replace(b"-5000", b"nan", 1), "node 0 has a NaN"),
        ("opencarp-dat", "*.elem", lambda data: data[:-3], r"elem: .*wrong number of nodes"),
        ("opencarp-dat", "*.elem", lambda data: data.replace(b" 1 ", b" 338 ", 1), r"elem: .*338.*out of range"),
        ("opencarp-dat", "*.lon", lambda data: data[:-6], r"lon: .*but the mesh has"),
        ("opencarp-dat", "recordings/*.dat", lambda data: data + b"5\n", "map.dat: has values for 339 nodes"),
        ("opencarp-dat", "recordings/*.vtx", lambda data: b"1\nextra\n338\n", "map.vtx: node 338 is out of range"),
        ("opencarp-dat", "recordings/*.vtx", lambda data: b"2\nextra\n0\n337\n", "not one site"),
        ("opencarp-events", "recordings/*.dat", lambda data: data + b"999 5\n", "node 999 is out of range"),
        ("opencarp-igb", "recordings/*.igb", lambda data: data[:-1], "promises 90 frames but it holds 89"),
        ("opencarp-igb", "recordings/*.igb", lambda data: data.replace(b"x:338", b"x:169"), "values for 169 nodes"),
        ("opencarp-igb", "recordings/*.igb", lambda data: data.replace(b"float", b"vec3f"), "one number per node"),
        ("carto-mesh", "*.mesh", lambda data: data[: data.index(b"\n300 =")], r"mesh: .*promises 339 rows"),
        ("carto-mesh", "recordings/*.mesh", lambda data: data.replace(b" LAT", b" A1"), "no valid activation time"),
        ("carto-points", "recordings/*.txt", lambda data: data[:-9], r"car.txt: .*cut short"),
        ("carto-points", "recordings/*.xml", lambda data: data[:-9], "Export.xml: is truncated"),
        ("xdmf", "recordings/*.xdmf", lambda data: data.replace(b'"gate"', b'"V"'), "may be the potential"),
        ("xdmf", "recordings/*.h5", lambda data: data[:5000], "map.h5: is truncated"),
        ("xlsx", "recordings/*.xlsx", lambda data: data[:5000], "map.xlsx: is truncated"),
        ("openep-v73", "recordings/*.mat", lambda data: data[:5000], "map.mat: is truncated"),
    ],
)
def test_damage_is_named(copy_of, lab, name, change, cause):
    folder = copy_of(lab)
    (file,) = folder.glob(name)
    file.write_bytes(change(file.read_bytes()))
    with pytest.raises(InputError, match=cause):
        read_patient(folder)


@pytest.mark.parametrize("cut_short", [False, True])
def test_nodes_that_never_activated_are_scar_unless_the_run_ended(copy_of, mesh, beat, cut_short):
    folder = copy_of("opencarp-dat")
    never = beat.lat_ms > 110 if cut_short else np.hypot.reduce(mesh.points_mm - [25, -5, 25], 1) < 16
    np.savetxt(folder / "recordings/map.dat", np.where(never, -1, beat.lat_ms))
    recording, _ = only_beat(folder)
    assert_array_equal(np.isnan(recording.lat_ms), never)
    assert_array_equal(recording.silent == 1, never & (not cut_short))


def test_negative_times_in_a_dat_file_are_a_measured_map(copy_of, beat):
    np.savetxt((folder := copy_of("opencarp-dat")) / "recordings/map.dat", beat.lat_ms - 90)
    assert_allclose(only_beat(folder)[0].lat_ms, beat.lat_ms - 90)


def test_opencarp_events_follow_the_stimulus_and_a_vertex_list_gives_the_site(copy_of, mesh, beat):
    folder = copy_of("opencarp-events")
    (folder / "pacing.csv").write_text("recording,node,stimulus_ms\nmap,0,610\n")
    assert_allclose(only_beat(folder)[0].lat_ms, beat.lat_ms - 10, atol=1e-3)
    (folder / "pacing.csv").unlink()
    (folder / "recordings/map.vtx").write_text("3\nextra\n0\n1\n2\n")
    assert_allclose(only_beat(folder)[0].site_mm, mesh.points_mm[1])
    assert_allclose(read_sites(folder / "recordings/map.vtx", mesh).points_mm, mesh.points_mm[[1]])


def test_igb_byte_order_scale_and_clock(copy_of, writers, beat):
    folder, counts = copy_of("opencarp-igb"), 100 * (writers.potentials(np.arange(0.0, 400, 4), beat.lat_ms) + 30)
    header = {"facteur": 0.01, "zero": -30, "org_t": 2, "dim_t": 0.396, "unites_t": "s"}
    (folder / "recordings/map.igb").write_bytes(writers.igb(counts, ">i2", **header))
    assert_allclose(only_beat(folder)[0].lat_ms, beat.lat_ms + 2000, atol=0.01)


@pytest.mark.parametrize(("suffix", "movies"), [*product([".vtu", ".xdmf", ".igb"], [False, True]), (".npz", True)])
@settings(max_examples=4)
@given(seed=st.integers(0, 1000), unit=st.sampled_from(list(MM_PER_UNIT)), frame_ms=st.floats(2, 8))
def test_written_beats_read_back_as_recordings(tmp_path_factory, writers, mesh, suffix, movies, seed, unit, frame_ms):
    folder, rng = tmp_path_factory.mktemp("beats"), np.random.default_rng(seed)
    heart = Mesh.from_arrays(np.vstack([mesh.points_mm, [[1, 2, 3]]]), mesh.tets, mm_per_unit=MM_PER_UNIT[unit])
    lat_ms = rng.uniform(20, 120, len(heart.points_mm))
    write_mesh(folder / "heart.vtu", heart)
    (folder / "pacing.csv").write_text("recording,node\nmap,0\n")
    with write_beats(folder / f"recordings/map{suffix}", heart, ["RV apex"], frame_ms if movies else None) as out:
        out.add_maps(0, lat_ms, lat_ms - 5, lat_ms + 5)
        out.add_frames(0, writers.potentials(np.arange(0, 200, frame_ms), lat_ms))
    assert_allclose(only_beat(folder)[0].lat_ms, lat_ms[:-1], atol=0.01)


def test_point_arrays_without_times_or_with_several_beats_are_refused(copy_of, cup):
    file = copy_of("vtk") / "recordings/map.vtp"
    for names, cause in ([], "no activation times"), (["lat_ms_a", "lat_ms_b"], "all mean `lat`"), (["LAT_s"], "in s"):
        cloud = pv.PolyData(cup.points)
        cloud.point_data.update(dict.fromkeys(names, cup.points[:, 0]))
        cloud.save(file)
        with pytest.raises(InputError, match=cause):
            read_patient(file.parents[1])


def test_openep_keeps_points_by_flag_then_window_then_falls_back_on_its_surface(copy_of, beat):
    file = copy_of("openep-v5") / "recordings/map.mat"
    case = loadmat(file, simplify_cells=True)["userdata"]

    def times_ms():
        savemat(file, {"userdata": case})
        return only_beat(file.parents[1])[0].lat_ms

    case["electric"]["annotations"]["woi"][:, 1] = 200
    assert_allclose(times_ms(), beat.lat_ms[beat.lat_ms <= 100])
    case["electric"]["include"] = (beat.lat_ms > 50) * 1
    assert_allclose(times_ms(), beat.lat_ms[beat.lat_ms > 50])
    case["electric"], case["surface"]["act_bip"] = {"egmX": np.empty(0)}, np.outer(beat.lat_ms, [1, 0.01])
    assert_allclose(times_ms(), beat.lat_ms)
    case["surface"]["triRep"] = np.uint32([3707764736, 2, 1, 1, 1, 1])  # what is left of an object
    with pytest.raises(InputError, match=r"only MATLAB can open.*struct\("):
        times_ms()


def test_a_pacing_fiducial_is_the_stimulus_unless_the_table_gives_one(copy_of, beat):
    folder = copy_of("fids-v5")
    fids = [{"type": 30, "value": 40}, {"type": 10, "value": 2 * beat.lat_ms}]
    savemat(folder / "recordings/map.mat", {"ts": {"potvals": np.eye(338, 9), "fids": fids, "samplefrequency": 2000}})
    recording, notes = only_beat(folder)
    assert recording.timed_from_stimulus and "2000 Hz" in notes
    assert_allclose(recording.lat_ms, beat.lat_ms - 20)
    (folder / "pacing.csv").write_text("recording,node,stimulus_ms\nmap,0,5\n")
    assert_allclose(only_beat(folder)[0].lat_ms, beat.lat_ms - 5)


def test_workbooks_serve_for_pacing_and_sites_but_hold_one_table(copy_of, mesh):
    folder, book = copy_of("xlsx"), openpyxl.Workbook()
    (folder / "pacing.csv").unlink()
    for row in ["Study, 2"], [], [None, "Recording", "Node", "Stimulus (ms)"], [None, "map", 7, "2,5"]:
        book.active.append(row)
    book.save(folder / "Pacing.XLSX")
    recording, _ = only_beat(folder)
    assert_array_equal([recording.site_mm], read_sites(folder / "Pacing.XLSX", mesh).points_mm)
    assert_array_equal([*recording.site_mm, recording.lat_ms[0]], [*mesh.points_mm[7], 27.5])
    book.copy_worksheet(book.active)
    book.save(folder / "Pacing.XLSX")
    with pytest.raises(InputError, match="each hold a table"):
        read_patient(folder)


def test_gmsh_groups_and_opencarp_lists_become_labels(tmp_path, labs, mesh):
    names = ["$PhysicalNames", "2", '2 7 "ENDO_LV"', '3 7 "Jane Doe"', "$EndPhysicalNames"]
    nodes = ["$Nodes", "4", "1 0 0 0", "2 60 0 0", "3 0 60 0", "4 0 0 60", "$EndNodes"]
    elements = ["$Elements", "2", "1 2 2 7 1 2 3 4", "2 4 2 7 1 1 2 3 4", "$EndElements", ""]
    (tmp_path / "a.msh").write_text("\n".join(["$MeshFormat", "2.2 0 8", "$EndMeshFormat", *names, *nodes, *elements]))
    np.testing.assert_equal(node_labels(read_mesh(tmp_path / "a.msh")), {"lv_endo": [0, 1, 1, 1]})
    loose = shutil.copytree(labs["opencarp-dat"], tmp_path / "loose")
    (loose / "Jane Doe.epi.surf.vtx").write_text("2\nextra\n3\n5\n")
    lay_out_patient([loose], tmp_path / "new")
    assert_array_equal(np.flatnonzero(node_labels(read_patient(tmp_path / "new").mesh)["epi"]), [3, 5])


def test_medit_is_told_from_carto_by_content(tmp_path, mesh):
    meshio.write(tmp_path / "a.mesh", meshio.Mesh(mesh.points_mm, [("tetra", mesh.tets)]))
    assert_array_equal(read_mesh(tmp_path / "a.mesh").tets, mesh.tets)
