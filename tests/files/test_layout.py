"""`init` and `check`."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cardiotwin.errors import InputError
from cardiotwin.files import lay_out_patient, read_patient, write_beats


def test_loose_files_give_the_same_patient_under_neutral_names(each_lab, tmp_path):
    lay_out_patient([each_lab], tmp_path / "new")
    (old,), (new,) = (read_patient(folder).recordings for folder in (each_lab, tmp_path / "new"))
    for name in "site_mm", "points_mm", "lat_ms":
        assert_array_equal(getattr(new, name), getattr(old, name))
    stems = {path.stem.split("_")[0] for path in (tmp_path / "new").rglob("[!.]*.*")}
    assert stems == {"heart", "beat1", "pacing", "patient"}


def test_names_do_not_matter_and_settings_and_units_carry_over(tmp_path, copy_of):
    loose = copy_of("csv")
    (loose / "recordings/map.csv").rename(loose / "pacing.tsv")
    (loose / "pacing.csv").write_text(
        "Doe\nRecording;X (cm);Y (cm);Z (cm);Stim [s];Note\npacing;-0,5;-0,5;0,5;0,01;Doe\n"
    )
    (loose / "my.toml").write_text("mesh = 'Jane Doe.vtu'\nWall_mm = 8")
    (loose / "torso.stl").write_text("solid")
    notes = lay_out_patient(sorted(loose.glob("*.*")), tmp_path / "new")
    patient = read_patient(tmp_path / "new")
    assert_array_equal([*patient.recordings[0].site_mm, patient.recordings[0].lat_ms[0]], [-5, -5, 5, 20])
    assert patient.wall_mm == 8 and notes[-1].endswith("left out: torso.stl")
    assert "Doe" not in (tmp_path / "new/pacing.csv").read_text()


def test_one_map_is_both_mesh_and_recording(tmp_path, mesh, beat):
    with write_beats(tmp_path / "Doe.xdmf", mesh, ["a"]) as out:
        out.add_maps(0, beat.lat_ms)
    lay_out_patient([tmp_path / "Doe.xdmf"], tmp_path / "new")
    (tmp_path / "Doe.h5").unlink()
    (recording,) = read_patient(tmp_path / "new").recordings
    assert_array_equal(recording.site_mm, beat.site_mm)


def test_runs_in_folders_of_their_own_may_share_a_name(tmp_path, labs):
    runs = [labs[name] / "recordings/map.dat" for name in ("opencarp-dat", "opencarp-events")]
    (statistics := tmp_path / "par_stats.dat").write_text("TIME MIN MAX\n1 2 3\n")
    notes = lay_out_patient([labs["opencarp-dat"] / "Jane Doe.pts", statistics, *runs], tmp_path / "new")
    assert len(read_patient(tmp_path / "new").recordings) == 2 and notes[2].startswith("opencarp-events")


def test_what_cannot_be_laid_out_leaves_nothing(tmp_path, labs):
    heart, table = labs["csv"] / "Jane Doe.vtu", labs["csv"] / "recordings/map.csv"
    other = shutil.copy(table, tmp_path / "other.csv")
    cases = {
        "is a mesh": [table],
        "activation times": [heart],
        "several meshes": [heart, labs["opencarp-dat"] / "Jane Doe.pts", table],
        "no recording 'map'": [heart, other, labs["csv"] / "pacing.csv"],
        "no such file": [heart, tmp_path / "gone.csv"],
    }
    for cause, paths in cases.items():
        with pytest.raises(InputError, match=cause):
            lay_out_patient(paths, tmp_path / "new")
    assert list(tmp_path.iterdir()) == [other]


def test_init_then_check(run_command, example, tmp_path):
    assert "Wrote patient." in run_command("init", example, cwd=tmp_path).stdout
    with (tmp_path / "patient/recordings/beat1.csv").open("a") as file:
        file.write("500,0,0,12,0\n")
    assert "not an empty folder" in run_command("init", example, cwd=tmp_path, status=2).stderr
    printed = run_command("check", "--patient", tmp_path / "patient").stdout
    lat_ms = np.genfromtxt(example / "patient/recordings/beat1.csv", delimiter=",", names=True)["lat_ms"]
    counts = f"beat1: 120 points ({np.isfinite(lat_ms).sum()} with a time, {np.isnan(lat_ms).sum()} in scar)"
    for part in "Unit: mm", "79 mm across", "44.3 mL", "left and right endocardium", counts, "left out 1 points more":
        assert part in printed
    assert "median 0.5 mm" in printed
