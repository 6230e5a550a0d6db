"""What a clinical study adds to paced beats: rhythms, several sites, states, rejected points and imaging."""

import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cardiotwin.errors import InputError
from cardiotwin.files import Sites, lay_out_patient, read_patient, read_sites, write_patient, write_sites
from cardiotwin.files.tables.writer import write_table


def read_with(folder, pacing, **choice):
    (folder / "pacing.csv").write_text(pacing)
    return read_patient(folder, **choice)


@pytest.mark.parametrize(
    ("rhythm", "spellings"),
    [("intrinsic", ["SR", "Sinus rhythm", "LBBB"]), ("reentrant", ["VT 2", "Re-entrant", "voltage"])],
)
def test_an_unpaced_map_needs_no_site(folder, rhythm, spellings):
    for word in spellings:
        apex, base = read_with(folder, f"Recording;Rhythm;Node;Stimulus\napex;{word};-;5\nbase;;3;0\n").recordings
        assert (apex.rhythm, apex.timed_from_stimulus, base.rhythm) == (rhythm, False, "paced")
        assert np.isnan(apex.site_mm).all() and base.timed_from_stimulus


def test_a_reentrant_map_needs_no_time_and_its_table_no_places(folder, tmp_path):
    (folder / "recordings/apex.csv").write_text("node,bipolar_mv\n1,0.2\n2,3\n")
    apex = read_with(folder, "Study\n\nrecording,rhythm\napex,VT\nbase,sinus\n").recordings[0]
    assert_array_equal(apex.bipolar_mv, [0.2, 3])
    lay_out_patient([folder], tmp_path / "new")
    assert [beat.rhythm for beat in read_patient(tmp_path / "new").recordings] == ["reentrant", "intrinsic"]


@pytest.mark.parametrize(
    "rows", ["apex,9,35,2\nbase,1,,\napex,4,,2", "apex,9,,37\nbase,1,,\napex,4,,2", "apex,4,0,2\napex,9,35,\nbase,1,,"]
)
def test_several_sites_count_from_the_first_stimulus(folder, mesh, recordings, rows):
    apex = read_with(folder, f"recording,node,delay_ms,stimulus_ms\n{rows}").recordings[0]
    assert_array_equal(apex.stimuli[0], mesh.points_mm[[4, 9]])
    assert_array_equal(apex.other_delays_ms, [35])
    assert_allclose(apex.lat_ms, recordings[0].lat_ms - 2)


@pytest.mark.parametrize(
    ("pacing", "cause"),
    [
        ("recording,rhythm\napex,flutter\nbase,sr", "line 2: `rhythm` is 'flutter'"),
        ("recording,rythm,node\napex,sr,1\nbase,sr,1", "looks like `rhythm`"),
        ("recording,rhythm\napex,\nbase,sr", "rhythm = intrinsic"),
        ("recording,rhythm\napex,sr\napex,sr\nbase,sr", "not a pacing site in each"),
        ("recording,node,delay\napex,1,0\napex,1,300\nbase,1,0", "the same site"),
        ("recording,node,delay,stimulus\napex,1,10,0\napex,2,30,0\nbase,1,,", "in doubt"),
        ("recording,node,delay,stimulus\napex,1,0,0\napex,2,30,9\nbase,1,,", "disagree"),
        ("recording,node,delay,state\napex,1,0,a\napex,2,0,b\nbase,1,,", "`state` differs from line 2"),
        ("recording,node,state\napex,1,ischaemia\nbase,1,drug", "only of ischaemia, drug"),
        ("recording,node,cycle_length\napex,1,0.6\nbase,1,", "cycle length is 0.6 ms"),
        ("recording,node,align\napex,1,lost.txt\nbase,1,", "no such file"),
        ("recording,node,align,session\napex,1,auto,a\nbase,1,no,A", "same session"),
    ],
)
def test_bad_pacing_names_the_cause(folder, pacing, cause):
    with pytest.raises(InputError, match=cause):
        read_with(folder, pacing)


def test_a_map_from_several_foci_is_refused_as_intrinsic(folder, mesh):
    lat_ms = 1.5 * np.linalg.norm(mesh.points_mm[:, None] - mesh.points_mm[[0, -1]], axis=2).min(axis=1)
    write_table(folder / "recordings/apex.csv", {"node": range(len(lat_ms)), "lat_ms": lat_ms})
    (folder / "pacing.csv").unlink()
    with pytest.raises(InputError, match=r"apex\.csv.*rhythm = intrinsic"):
        read_patient(folder)


def test_a_real_beat_without_a_site(shared, tmp_path):
    (tmp_path / "recordings").mkdir()
    shutil.copy(shared / "data/map3d/rsm10jan01-cs-0004.mat", tmp_path / "recordings/sock.mat")
    shutil.copy(next((shared / "data/utah-sock").glob("*geom*.mat")), tmp_path / "heart.mat")
    (beat,) = read_with(tmp_path, "recording,rhythm\nsock,sinus\n").recordings
    assert beat.rhythm == "intrinsic" and np.isfinite(beat.lat_ms).sum() > 450


@pytest.mark.parametrize(
    ("choice", "settings", "kept"),
    [
        ({}, "", "abcd"),
        ({"state": "Ischaemia"}, 'state = "baseline"', "f"),
        ({}, 'state = "ischaemia"', "f"),
        ({"cycle_length_ms": 300}, "", "de"),
        ({}, "cycle_length_ms = 600", "abcd"),
    ],
)
def test_maps_of_different_conditions_are_never_pooled(tmp_path, mesh, recordings, choice, settings, kept):
    write_patient(tmp_path / "p", mesh, [replace(recordings[0], name=name) for name in "abcdef"])
    (tmp_path / "p/patient.toml").write_text(settings)
    rows = "a,1,,600,Baseline\nb,2,,,\nc,,sr,950,\nd,,vt,320,\ne,1,,290,control\nf,1,,600,ischaemia"
    patient = read_with(tmp_path / "p", f"recording,node,rhythm,CL (ms),state\n{rows}", **choice)
    assert "".join(recording.name for recording in patient.recordings) == kept
    named = " ".join(note.partition(":")[2] for note in patient.notes if "Left out the maps" in note)
    assert {word.strip(",.") for word in named.split()} & set("abcdef") == set("abcdef") - set(kept)


def test_sinus_rhythm_does_not_push_out_a_fast_drive_train(folder):
    assert len(read_with(folder, "recording,node,rhythm,cl\napex,1,,400\nbase,,sr,\n").recordings) == 2
    with pytest.raises(InputError, match="near 250 ms; theirs are 400 ms"):
        read_patient(folder, cycle_length_ms=250)


@pytest.mark.parametrize(
    ("column", "good", "bad"), [("rejected", "", "1"), ("Include", "yes", "no"), ("status", "OK", "No contact")]
)
def test_rejected_missing_and_unexcitable_points_stay_distinct(folder, column, good, bad):
    rows = f"1,5,0,{good}\n2,,1,{good}\n3,,,{good}\n,junk,1,{bad}\n"
    (folder / "recordings/apex.csv").write_text(f"node,lat_ms,scar,{column}\n{rows}")
    patient = read_patient(folder)
    assert_array_equal(patient.recordings[0].lat_ms, [5, np.nan, np.nan])
    assert_array_equal(patient.recordings[0].silent, [0, 1, np.nan])
    assert patient.rejected_counts == {"apex": 1, "base": 0}


def test_a_flat_lead_is_rejected_not_missing(copy_of, mesh):
    file = copy_of("npz") / "recordings/map.npz"
    arrays = dict(np.load(file))
    arrays["electrogram_mv"][:, 7] = 0
    np.savez(file, **arrays)
    patient = read_patient(file.parents[1])
    assert_array_equal(patient.recordings[0].points_mm, np.delete(mesh.points_mm, 7, axis=0))
    assert patient.rejected_counts == {"map": 1}


def test_imaging_scar_is_used_only_when_named(folder, cup):
    high = cup.cell_centers().points[:, 2] > 45
    cup.cell_data["LGE"], cup.cell_data["zone"] = high * 1.0, np.where(high, 7, 2)
    cup.point_data["healthy"] = cup.points[:, 2] < 60
    cup.save(folder / "heart.vtu")

    def scar(settings):
        (folder / "patient.toml").write_text(settings)
        return read_patient(folder).imaging_scar

    assert scar("") is None
    mask, height = scar('scar = "lge"'), cup.points[:, 2]
    assert (mask[height > 50] == 1).all() and (mask[height < 40] == 0).all() and 0 < mask[height == 45].mean() < 1
    assert_array_equal(scar('scar = "zone"\nscar_tags = 7'), mask)
    assert_allclose(scar('scar = "zone"\nborder_tags = [7]'), mask / 2)
    faults = {'scar = "zone"': "holds 2, 7", 'scar = "mri"': "no array `mri`", 'scar = "healthy"': "marks 8.% of"}
    faults |= {'scar = "zone"\nscar_tags = 3': "no tag 3", "voltage_thresholds_mv = [1.5, 0.5]": "two rising"}
    for settings, cause in faults.items():
        with pytest.raises(InputError, match=cause):
            scar(settings)


@pytest.mark.parametrize("pair", ["[0.25, 1]", "[0,25; 1]", "[0,25, 1,0]"])
def test_voltage_thresholds(folder, pair):
    (folder / "patient.toml").write_text(f"Scar study\nvoltage_thresholds_mv = {pair}")
    assert read_patient(folder).voltage_thresholds_mv == (0.25, 1)


def test_a_written_study_reads_back(tmp_path, mesh, recordings):
    paced, unpaced = recordings[0], replace(recordings[1], site_mm=np.full(3, np.nan), timed_from_stimulus=False)
    study = [
        replace(paced, name="-biv", other_sites_mm=mesh.points_mm[[8, 20]], other_delays_ms=np.array([0, 40.0])),
        replace(unpaced, name="sinus", rhythm="intrinsic", bipolar_mv=paced.lat_ms / 10),
        replace(unpaced, name="vt", rhythm="reentrant", bipolar_mv=paced.lat_ms, lat_ms=np.nan * paced.lat_ms),
    ]
    scar = np.where(mesh.points_mm[:, 2] > 50, np.nan, (mesh.points_mm[:, 0] + 5) / 100)
    write_patient(tmp_path / "p", replace(mesh, mm_per_unit=10.0), study, scar, (0.3, 1.2))
    lay_out_patient([tmp_path / "p"], tmp_path / "copy")
    for patient in map(read_patient, [tmp_path / "p", tmp_path / "copy"]):
        assert_allclose(patient.imaging_scar, scar)
        assert patient.voltage_thresholds_mv == (0.3, 1.2)
        for found, written in zip(patient.recordings, study, strict=True):
            assert found.rhythm == written.rhythm
            for name in vars(written).keys() - {"name", "rhythm"}:
                assert_allclose(getattr(found, name), getattr(written, name), atol=1e-9)


def test_text_is_never_a_formula_and_names_round_trip(tmp_path, mesh):
    names = ("=1+1", "+a", "-2", "@b", "\t=c", "\r=d", "'=e", "'f", "g\r=h")
    write_sites(tmp_path / "s.csv", mesh, Sites.from_coordinates(mesh.points_mm[: len(names)], mesh, names))
    with (tmp_path / "s.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["beat"] for row in rows] == [*(f"'{name}" for name in names[:-2]), *names[-2:]]
    assert rows[0]["x"] == "-5.0"
    assert read_sites(tmp_path / "s.csv", mesh).names == tuple(name.replace("\r", "\n") for name in names)
