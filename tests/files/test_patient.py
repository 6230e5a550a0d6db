import hashlib
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat, savemat

from cardiotwin.errors import InputError
from cardiotwin.files import Recording, read_patient, write_patient
from cardiotwin.files.recordings.waveforms import reduce_waveforms

APEX = "recordings/apex.csv"


def replace_apex(folder, **arrays):
    (folder / APEX).unlink()
    np.savez(folder / "recordings/apex.npz", **arrays)


@given(seed=st.integers(0, 1000), mm_per_unit=st.sampled_from([0.001, 1, 10]), timed=st.booleans())
def test_patient_reads_back_the_same(tmp_path_factory, mesh, seed, mm_per_unit, timed):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("patient")
    silent = np.r_[0, 1, rng.integers(2, size=28)].astype(float)
    lat_ms = np.where(silent, np.nan, rng.uniform(0, 150, 30))
    points_mm = rng.choice(mesh.points_mm, 30) + rng.normal(size=(30, 3))
    written = Recording("RV é.1", points_mm[0], points_mm, lat_ms, timed, silent, lat_ms + 250, rng.random(30))
    write_patient(folder, replace(mesh, mm_per_unit=mm_per_unit), [written])
    (read,) = read_patient(folder).recordings
    assert (read.name, read.timed_from_stimulus) == (written.name, timed)
    for name in ("site_mm", "points_mm", "lat_ms", "silent", "repolarization_ms", "bipolar_mv"):
        assert_allclose(getattr(read, name), getattr(written, name))


def test_untidy_folder_gives_the_same_patient(folder, recordings):
    for old, new in (("heart.vtu", "Heart.VTU"), (APEX, "recordings/apex.CSV"), ("recordings", "Recordings")):
        (folder / old).rename(folder / new)
    for name in ("._heart.vtu", "Recordings/._apex.csv", "Recordings/.DS_Store", "Recordings/read me.txt"):
        (folder / name).write_bytes(b"\0\5")
    (folder / "pacing.csv").write_text("Recording;Node;Stimulus (ms)\nBASE.csv;10;\nApex;3;-20,5\n")
    (folder / "Patient.toml").write_text(
        "\ufeffStudy 7\r\n\r\nSurface = \"Wall\"\r\nwall_mm = 9,5\r\nmesh = '.\\Heart.VTU'"
    )
    patient = read_patient(folder)
    apex, base = patient.recordings
    assert_allclose(apex.lat_ms, recordings[0].lat_ms + 20.5)
    assert_array_equal(apex.site_mm, recordings[0].site_mm)
    assert apex.timed_from_stimulus and not base.timed_from_stimulus and np.isnan(apex.silent).all()
    assert (patient.surface, patient.wall_mm, len(patient.hashes)) == ("wall", 9.5, 5)
    assert patient.hashes["pacing.csv"] == hashlib.sha256((folder / "pacing.csv").read_bytes()).hexdigest()


def test_scar_tags_missing_times_and_far_electrodes(folder):
    rows = ["0,0,0,12,", "0,0,20,-10000,", "0,0,40,0,TRUE", "0,50,0,-3,0", "300,0,0,50,0"]
    (folder / APEX).write_text("\n".join(["X,Y,Z,LAT (ms),Scar", *rows]))
    patient = read_patient(folder)
    assert_array_equal(patient.recordings[0].lat_ms, [12, np.nan, np.nan, -3])
    assert_array_equal(patient.recordings[0].silent, [0, np.nan, 1, 0])
    assert any(note.startswith("apex: left out 1 points") for note in patient.notes)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (APEX, "node,lat_ms\n1,\n2,-10000\n", "apex.csv: has no valid activation time"),
        (APEX, 'node,lat_ms,note\n1,5,"big\n2,9,\n3,12,\n', "line 2: a quotation mark"),
        (APEX, "node,time\n1,5\n", "apex.csv: has no column `lat_ms`"),
        (APEX, "node,lat_ms\n1,5\n2,-9999\n", "apex.csv.*not those of one beat"),
        (APEX, "node,lat_ms\n1,.01\n2,.02\n3,.05\n4,.08\n5,.1", "apex.csv.*in ms"),
        (APEX, "node,lat_ms\n1,-80\n2,-50\n", "apex.csv.*stimulus_ms"),
        (APEX, "node,lat_ms,scar\n1,8,2\n", "line 2: `scar` is 2"),
        (APEX, "x,y,z,lat_ms\n0,0,0,1\n200,0,0,9\n0,200,0,5\n", "apex.csv: 2 of its 3 electrodes"),
        ("recordings/third.csv", "node,lat_ms\n1,5\n", "third.csv: no row of pacing.csv"),
        ("recordings/Apex.tsv", "node\tlat_ms\n1\t5\n", "same name"),
        ("recordings/map_car.txt", "VERSION_5_0", "map_car.txt: has no valid activation time"),
        ("recordings/third.xls", "PK", "workbooks"),
        ("recordings/vm.igb", "x:1", "vm.igb: is truncated"),
        ("pacing.csv", "recording,node\napex,1\nbase,2\nlost,3\n", "line 4: there is no recording 'lost'"),
        ("pacing.csv", "recording,node\napex,1\napex,2\n", "second row"),
        ("pacing.csv", "recording,x,y,z\napex,0,0,0\nbase,0,0,-55\n", "recording 'base' is 50 mm"),
        ("patient.toml", "units = 'mm'", "`units` is unknown"),
        ("patient.toml", "unit = mm", "not valid TOML"),
        ("patient.toml", "unit: cm\nwall_mm = 9", "not valid TOML"),
        ("patient.toml", "sample_rate_hz = 2,000", "not valid TOML"),
        ("patient.toml", "unit = 'm'", "heart.vtu: in the unit given"),
        ("patient.toml", "regions = ['LV']", "list of cell tags"),
        ("patient.toml", "wall_mm = -1", "`wall_mm` is -1"),
        ("patient.toml", "mesh = 'gone.vtk'", "gone.vtk: no such file"),
        ("torso.stl", "solid", "several meshes"),
    ],
)
def test_bad_folders_name_the_cause(folder, name, text, cause):
    (folder / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        read_patient(folder)


def test_electrodes_in_cm_are_refused_though_they_fall_in_the_wall(folder, mesh, recordings):
    write_patient(folder, mesh, [replace(recordings[0], points_mm=recordings[0].points_mm / 10)])
    with pytest.raises(InputError, match=r"apex\.csv.*multiplied by 10"):
        read_patient(folder)


def test_coarse_noisy_waveforms_give_times_within_a_fraction_of_a_frame(writers):
    rng, time_ms = np.random.default_rng(0), np.arange(0.0, 500, 10)
    true_ms = rng.uniform(20, 150, 500)
    clean_mv = writers.potentials(time_ms, true_ms)
    assert_allclose(reduce_waveforms(time_ms, clean_mv)[0], true_ms, atol=0.01)
    noisy_mv = np.rint(clean_mv + rng.normal(size=clean_mv.shape)).astype(np.int8)
    lat_ms, repolarization_ms, _ = reduce_waveforms(time_ms, noisy_mv)
    assert np.abs(lat_ms - true_ms).mean() < 0.25
    assert np.abs(repolarization_ms - true_ms - 250).mean() < 1.5


@pytest.mark.parametrize(("end_ms", "never"), [(400, 1), (70, np.nan)])
def test_a_point_is_silent_only_once_the_wave_is_over(writers, end_ms, never):
    time_ms = np.arange(0.0, end_ms, 5)
    lat_ms, _, silent = reduce_waveforms(time_ms, writers.potentials(time_ms, np.array([20, 60, 9999, np.nan])))
    assert_allclose(lat_ms, [20, 60, np.nan, np.nan], atol=0.01)
    assert_array_equal(silent, [0, 0, never, np.nan])


def test_waveforms_at_the_nodes_are_timed_from_their_own_stimulus(writers, folder, mesh):
    time_ms, true_ms = np.arange(0.0, 1000, 5), 20 + mesh.points_mm[:, 2]
    two_beats_mv = np.maximum(writers.potentials(time_ms, true_ms + 30), writers.potentials(time_ms, true_ms + 600))
    replace_apex(folder, potential_mv=two_beats_mv, time_ms=time_ms)
    (folder / "pacing.csv").write_text("recording,node,stimulus_ms\napex,0,600\nbase,1,0\n")
    apex = read_patient(folder).recordings[0]
    assert_allclose(apex.lat_ms, true_ms, atol=0.01)
    assert_allclose(apex.repolarization_ms, true_ms + 250, atol=0.01)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"points": None}, "338 nodes in the mesh"),
        ({"time_ms": None}, "Save `potential_mv` and `time_ms`"),
        ({"time_ms": np.arange(3) / 1000}, "not seconds"),
        ({"points": np.full((2, 3), np.nan)}, "NaN"),
        ({"potential_mv": np.eye(3, 2)}, "does not rest near -80"),
        ({"potential_mv": np.full((3, 2), -80)}, "no valid activation"),
        ({"potential_mv": np.full((3, 2), None)}, "plain numeric arrays"),
    ],
)
def test_bad_waveforms_name_the_cause(folder, change, cause):
    arrays = {"potential_mv": 100 * np.eye(3, 2, -1) - 80, "time_ms": [0, 10, 20], "points": np.eye(2, 3)} | change
    replace_apex(folder, **{key: value for key, value in arrays.items() if value is not None})
    with pytest.raises(InputError, match=f"apex.npz.*{cause}"):
        read_patient(folder)


def test_sock_leads_follow_the_channels_of_the_geometry(tmp_path, mesh):
    leads = np.arange(len(mesh.points_mm), 0, -1)
    (tmp_path / "recordings").mkdir()
    savemat(tmp_path / "sock.mat", {"sock": {"pts": mesh.points_mm, "fac": mesh.triangles + 1, "channels": leads}})
    savemat(tmp_path / "recordings/a.mat", {"ep": {"at": leads[::-1], "pacing": 1, "badleads": [1, 2, 2]}})
    (tmp_path / "patient.toml").write_text("sample_rate_hz = 2000")
    (beat,) = read_patient(tmp_path).recordings
    assert_array_equal(beat.site_mm, mesh.points_mm[-1])
    assert_array_equal(beat.points_mm, mesh.points_mm[:-2])
    assert_array_equal(beat.lat_ms, leads[:-2] / 2)


def test_measured_sock_beats(shared, tmp_path):
    source = shared / "data/utah-sock"
    (tmp_path / "recordings").mkdir()
    for path in source.glob("*.mat"):
        shutil.copyfile(path, tmp_path / ("" if "geom" in path.name else "recordings") / path.name)
    patient = read_patient(tmp_path)
    beat, stored = patient.recordings[0], loadmat(source / "qrs_8oct02_31.mat", simplify_cells=True)["ep"]
    assert len(patient.recordings) == 9 and not beat.timed_from_stimulus
    assert_allclose(beat.lat_ms, np.delete(stored["at"], stored["badleads"].astype(int) - 1))
    assert_array_equal(beat.site_mm, patient.mesh.points_mm[stored["pacing"] - 1])
    assert any("1000 Hz" in note for note in patient.notes)
