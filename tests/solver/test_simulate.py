"""The command, from files to files."""

import tracemalloc

import numpy as np
import pytest
import pyvista as pv
from numpy.testing import assert_allclose, assert_array_equal

from cardiotwin.cli import main
from cardiotwin.files import Mesh, write_mesh
from pde_sim import slab

POINTS_MM, TETS = slab([80, 8, 4], 2)
X_MM = POINTS_MM[:, 0]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_slab()
    (tmp_path / "sites.csv").write_text("x,y,z\n0,4,2\n")
    return tmp_path


def write_slab(points=POINTS_MM, tets=TETS, **arrays):
    grid = pv.UnstructuredGrid({pv.CellType.TETRA: tets}, points)
    for name, values in arrays.items():
        grid[name] = values
    grid.save("slab.vtu")


def call(options, source="--mesh slab.vtu"):
    return main(f"simulate {source} --sites sites.csv --out beats.npz {options}".split())


def simulate(options="", **source):
    assert call(options, **source) == 0
    return dict(np.load("beats.npz"))


def speed_m_s(beats):
    middle = (X_MM > 30) & (X_MM < 60)
    return 1 / np.polyfit(X_MM[middle], beats["lat_ms"][0, middle], 1)[0]


def test_a_bare_slab_needs_no_options(run_command):
    done = run_command("simulate", "--mesh", "slab.vtu", "--sites", "sites.csv", "--out", "beats.npz")
    beats = np.load("beats.npz")
    assert "isotropic" in done.stdout
    assert "warning" not in done.stderr
    assert beats["potential_mv"].shape == (1, len(beats["time_ms"]), len(POINTS_MM))
    assert beats["potential_mv"][0, -1].max() < -79
    assert beats["solve_seconds"].shape == ()
    assert 0 < beats["solve_seconds"] < 5
    assert speed_m_s(beats) == pytest.approx(0.6, rel=0.02)


@pytest.mark.parametrize(("fibre", "count", "expected"), [([1, 0, 0], len(TETS), 0.7), ([0, 1, 0], len(X_MM), 0.35)])
def test_speeds_follow_the_files_fibres_and_unit(folder, fibre, count, expected):
    write_slab(POINTS_MM / 10, Fibers=np.tile(fibre, (count, 1)))
    (folder / "sites.csv").write_text("x,y,z\n0,0.4,0.2\n")
    beats = simulate("--velocity 0.7,0.35 --unit cm --lat-only")
    assert "potential_mv" not in beats
    assert speed_m_s(beats) == pytest.approx(expected, rel=0.02)


def test_a_ventricle_gets_fibres_by_rule(folder, capsys):
    points_mm, tets = slab([60, 60, 60], 3)
    radius_mm = np.linalg.norm((points_mm[tets].mean(axis=1) - [30, 30, 60]) * [1, 1, 0.5], axis=1)
    write_slab(points_mm, tets[(radius_mm > 18) & (radius_mm < 29)])
    (folder / "sites.csv").write_text("x,y,z\n54,30,54\n")
    fast, default, slow = (
        np.nanmean(simulate(f"--lat-only {v}")["lat_ms"]) for v in ("--velocity 0.6", "", "--velocity 0.3")
    )
    assert "derived by rule" in capsys.readouterr().out
    assert 1.1 * fast < default < 0.9 * slow


def test_a_coarse_mesh_is_refined_until_the_speed_is_right(capsys):
    assert speed_m_s(simulate("--velocity 0.08 --lat-only")) == pytest.approx(0.08, rel=0.03)
    assert "Cut each tetrahedron" in capsys.readouterr().out
    assert speed_m_s(simulate("--velocity 0.08 --lat-only --refine 0")) != pytest.approx(0.08, rel=0.03)
    assert "3% off" in capsys.readouterr().err


def test_tissue_comes_from_the_mesh_which_is_never_overwritten(capsys):
    arrays = {
        "scar_probability": np.where(X_MM == 74, 0.9, 0.1),
        "conduction_velocity": np.where(X_MM == 80, np.nan, 0.4),
        "action_potential_duration_ms": np.full(len(X_MM), 220.0),
        "fibres": np.tile([1.0, 0, 0], (len(X_MM), 1)),
    }
    write_mesh("tissue.vtu", Mesh.from_arrays(POINTS_MM, TETS), arrays)
    beats = simulate("--frame-ms 1", source="--mesh tissue.vtu")
    assert_array_equal(np.isfinite(beats["lat_ms"][0]), X_MM < 74)
    assert speed_m_s(beats) == pytest.approx(0.4 * np.sqrt(2), rel=0.02)
    node = np.argmax(X_MM == 40)
    repolarization_ms = beats["time_ms"][beats["potential_mv"][0, :, node] > -70][-1]
    assert repolarization_ms - beats["lat_ms"][0, node] == pytest.approx(220, abs=4)
    assert speed_m_s(simulate("--anisotropy 1", source="--mesh tissue.vtu")) == pytest.approx(0.4, rel=0.02)
    assert main(["simulate", "--mesh", "tissue.vtu", "--sites", "sites.csv", "--out", "tissue.vtu"]) == 2
    assert "is an input" in capsys.readouterr().err


def test_scar_per_cell_blocks():
    write_slab(scar=(abs(X_MM[TETS].mean(axis=1) - 40) < 2).astype(int))
    lat_ms = simulate("--lat-only")["lat_ms"][0]
    assert np.isfinite(lat_ms[X_MM < 38]).all()
    assert np.isnan(lat_ms[X_MM >= 40]).all()


def test_duplicate_nodes_share_their_results_and_unused_ones_have_none():
    tets = np.where(X_MM[TETS].mean(axis=1, keepdims=True) > 40, TETS + len(X_MM), TETS)
    write_slab(np.r_[POINTS_MM, POINTS_MM, [[0, 30, 0]]], tets)
    beats = simulate()
    first, second, unused = np.split(beats["lat_ms"][0], [len(X_MM), 2 * len(X_MM)])
    assert np.isfinite(first).all()
    assert_array_equal(first, second)
    assert np.isnan(unused).all()
    assert np.isnan(beats["potential_mv"][..., -1]).all()


def test_many_beats_with_several_sites_keep_their_order(folder):
    rows = "".join(f"{4 * beat},4,2,b{beat},0\n" for beat in range(18))
    (folder / "sites.csv").write_text(f"x,y,z,beat,delay_ms\n{rows}80,4,2,b0,15\n")
    beats = simulate("--duration-ms 40 --radius-mm 3")
    for beat, (lat_ms, movie_mv) in enumerate(zip(beats["lat_ms"], beats["potential_mv"], strict=True)):
        assert X_MM[lat_ms == 0].mean() == pytest.approx(4 * beat, abs=1)
        assert_allclose(movie_mv[1, lat_ms == 0], 20)
    assert np.nanmin(beats["lat_ms"][0, X_MM > 60]) == 15


@pytest.mark.parametrize(("s2_ms", "waves"), [(450, 4), (100, 3)])
def test_a_train_with_an_s2(s2_ms, waves, capsys):
    beats = simulate(f"--s1-count 3 --s1-ms 600 --s2-ms {s2_ms}")
    assert (np.diff((beats["potential_mv"][0, :, -1] > -30).astype(int)) == 1).sum() == waves
    assert beats["captured"].tolist() == [waves == 4]
    assert ("1300 ms, failed to capture" in capsys.readouterr().err) == (waves == 3)


@pytest.mark.parametrize("suffix", ["igb", "xdmf"])
def test_long_runs_are_streamed(folder, suffix):
    write_slab(*slab([80, 80, 4], 2))
    peaks_bytes = []
    for duration_ms in 2, 2, 2000:  # the first run loads the libraries
        tracemalloc.start()
        assert call(f"--velocity 0.6 --frame-ms 1 --out movie.{suffix} --duration-ms {duration_ms}") == 0
        peaks_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    movie_bytes = 41 * 41 * 3 * 2001 * 4
    assert max(path.stat().st_size for path in folder.glob("movie.*")) > movie_bytes > peaks_bytes[1]
    assert peaks_bytes[2] - peaks_bytes[1] < movie_bytes / 10


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({}, "--velocity 0.6,0.3", "slab.vtu: has no fibres"),
        ({}, "--velocity 60", "speeds in m/s"),
        ({}, "--velocity 0.001", "slab.vtu: is too coarse"),
        ({}, "--refine 9", "Give at most"),
        ({}, "--s2-ms 400 --duration-ms 300", "before the stimulus at 400 ms"),
        ({}, "--out beats.txt", "beats.txt"),
        ({"conduction_velocity": X_MM + 40}, "", "`conduction_velocity` is 40 at node 0"),
        ({"conduction_velocity": X_MM * 0}, "", "nothing conducts"),
        ({"scar": X_MM * 0 + 1}, "", "nothing conducts"),
        ({"scar": POINTS_MM * 0}, "", "several components"),
        ({"fibres": X_MM}, "", "holds no directions"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(folder, capsys, arrays, options, message):
    write_slab(**arrays)
    assert call(options) == 2
    assert message in capsys.readouterr().err
    assert {path.name for path in folder.iterdir()} == {"slab.vtu", "sites.csv"}


def test_a_surface_is_refused(capsys):
    pv.Sphere(radius=30, center=(30, 4, 2)).save("shell.vtp")
    assert call("", source="--mesh shell.vtp") == 2
    assert "shell.vtp: is a surface" in capsys.readouterr().err


@pytest.mark.parametrize("options", ["--velocity 1,2,3", "--velocity 0,1", "--duration-ms nan", "--regions a"])
def test_a_bad_call_exits_2(options):
    with pytest.raises(SystemExit, match="2"):
        call(options)
