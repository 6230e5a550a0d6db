import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pytest
import pyvista as pv
from numpy.testing import assert_allclose, assert_array_equal

from cardiotwin.errors import InputError
from cardiotwin.files import (
    Mesh,
    atomic_file,
    atomic_folder,
    check_beats_path,
    read_mesh,
    write_beats,
    write_patient,
)

NAMES = ['../LV "é" <&>', "RV"]
FORMATS = [".npz", ".vtu", ".xdmf", ".igb"]


@pytest.fixture
def heart(mesh):
    """In cm, with a last node that is not modelled."""
    return Mesh.from_arrays(np.vstack([mesh.points_mm, [[1, 2, 3]]]), mesh.tets, mm_per_unit=10)


def write_two(path, heart, frame_ms=5):
    """Interleaved beats of 4 and 3 frames; gives the maps and the movies as they should be read."""
    rng, n = np.random.default_rng(0), len(heart.points_mm)
    lat_ms, movies = rng.random((2, n), np.float32), rng.random((2, 4, n), np.float32)
    with write_beats(path, heart, NAMES, frame_ms) as out:
        for beat, frames in ((0, slice(2)), (1, slice(3)), (0, slice(2, 4))):
            out.add_frames(beat, movies[beat, frames])
        for beat in (1, 0):
            out.add_maps(beat, lat_ms[beat], lat_ms[beat] - 1, lat_ms[beat] + 1)
        out.extras.update(solve_seconds=1.5, notes=["a", "é"])
    lat_ms[:, -1] = movies[..., -1] = np.nan
    movies[1, 3] = movies[1, 2]
    return lat_ms, movies


def entries(folder):
    return sorted(path.name for path in folder.iterdir())


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_npz(tmp_path, heart):
    lat_ms, movies = write_two(tmp_path / "beats.npz", heart)
    expected = {"lat_ms": lat_ms, "lat_low_ms": lat_ms - 1, "lat_high_ms": lat_ms + 1, "potential_mv": movies}
    expected |= {"time_ms": [0, 5, 10, 15], "beat_names": NAMES, "solve_seconds": 1.5, "notes": ["a", "é"]}
    np.testing.assert_equal(dict(np.load(tmp_path / "beats.npz")), expected)
    assert entries(tmp_path) == ["beats.npz"]


def test_npz_without_interval_or_movie(tmp_path, mesh):
    with write_beats(tmp_path / "new/beats.NPZ", mesh, ["a"]) as out:
        out.add_maps(0, mesh.points_mm[:, 0])
    assert set(np.load(tmp_path / "new/beats.NPZ")) == {"lat_ms", "beat_names"}


def test_vtu(tmp_path, heart):
    lat_ms, _ = write_two(tmp_path / "beats.vtu", heart)
    ElementTree.parse(tmp_path / "beats.vtu")
    grid = pv.read(tmp_path / "beats.vtu")
    assert_allclose(grid.points, heart.points_mm / 10)
    assert_array_equal([grid[f"lat_ms_{name}"] for name in NAMES], lat_ms)
    assert_array_equal(grid["lat_high_ms_RV"], lat_ms[1] + 1)


@pytest.mark.parametrize("frame_ms", [5, None])
def test_xdmf_opens_after_it_is_moved(tmp_path, heart, frame_ms):
    lat_ms, movies = write_two(tmp_path / "here/my béats.xdmf", heart, frame_ms)
    path = (tmp_path / "here").rename(tmp_path / "there") / "my béats.xdmf"
    reader = pv.get_reader(path)
    assert reader.time_values == ([0, 5, 10, 15] if frame_ms else [0])
    for frame, time_ms in enumerate(reader.time_values):
        reader.set_active_time_value(time_ms)
        grid = reader.read()
        assert_array_equal([grid[f"lat_ms_{name}"] for name in NAMES], lat_ms)
        if frame_ms:
            assert_array_equal([grid[f"potential_mv_{name}"] for name in NAMES], movies[:, frame])
    assert_allclose(read_mesh(path).points_mm, heart.points_mm)


@pytest.mark.parametrize("frame_ms", [2.5, None])
def test_igb(tmp_path, heart, frame_ms):
    lat_ms, movies = write_two(tmp_path / "beats.igb", heart, frame_ms)
    assert entries(tmp_path) == ["beats_RV.igb", "beats__LV_é_.igb"]
    data = (tmp_path / "beats_RV.igb").read_bytes()
    header = dict(item.split(":") for item in data[:1024].decode().split())
    frames = np.frombuffer(data[1024:], "<f4").reshape(int(header["t"]), int(header["x"]))
    assert_array_equal(frames, movies[1, :3] if frame_ms else lat_ms[1:])
    assert float(header["inc_t"]) == (frame_ms or 1)


def test_names_that_are_alike_as_file_names_stay_apart(tmp_path, mesh):
    with write_beats(tmp_path / "a.igb", mesh, ["L/V", "l:v"]) as out:
        for beat in range(2):
            out.add_maps(beat, mesh.points_mm[:, beat])
    assert entries(tmp_path) == [path.name for path in out.written] == ["a_1_L_V.igb", "a_2_l_v.igb"]


@pytest.mark.parametrize("suffix", FORMATS)
def test_memory_does_not_grow_with_the_output(tmp_path, mesh, suffix):
    wide = Mesh.from_arrays(np.tile(mesh.points_mm, (100, 1)), mesh.tets)
    frame, n_beats = np.zeros(len(wide.points_mm), np.float32), 100 if suffix == ".vtu" else 4
    write_two(tmp_path / f"imports{suffix}", mesh)
    tracemalloc.start()
    with write_beats(tmp_path / f"beats{suffix}", wide, list(map(str, range(n_beats))), 5) as out:
        for beat in range(n_beats):
            out.add_frames(beat, np.broadcast_to(frame, (50, len(frame))))
            out.add_maps(beat, frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * frame.nbytes


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("limit_bytes", [2000, 6000])
def test_a_full_disk_leaves_the_earlier_output(tmp_path, heart, suffix, limit_bytes):
    resource = pytest.importorskip("resource")
    write_two(tmp_path / f"beats{suffix}", heart, frame_ms=1)
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes, limits[1]))
    try:
        with pytest.raises(InputError, match=r"beats.*cannot be written"):
            write_two(tmp_path / f"beats{suffix}", heart)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == before


def test_paths_are_checked_before_the_work(tmp_path):
    (tmp_path / "mine.h5").touch()
    (tmp_path / "folder.npz").mkdir()
    causes = {"a.csv": "End the name", "mine.xdmf": "overwrite", "folder.npz": "not a file", "mine.h5/a.npz": "folder"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            check_beats_path(tmp_path / name)


def write_folder(path, **files):
    with atomic_folder(path, "marker") as fresh:
        for name, text in {"marker": "", **files}.items():
            (fresh / name).write_text(text)


def test_interrupted_writes_leave_earlier_outputs(tmp_path):
    write_folder(tmp_path / "twin", a="old")
    before = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt), atomic_file(tmp_path / "twin/a") as temporary:
        temporary.write_text("new")
        raise KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt), atomic_folder(tmp_path / "twin", "marker") as fresh:
        (fresh / "a").write_text("new")
        raise KeyboardInterrupt
    assert contents(tmp_path) == before


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_replacing_a_folder_keeps_the_users_files_and_drops_our_stale_ones(tmp_path, monkeypatch, platform):
    monkeypatch.setattr(sys, "platform", sys.platform if platform == "linux" else platform)
    twin = tmp_path / "twin"
    write_folder(twin, a="old", stale="old")
    (twin / "figures").mkdir()
    (twin / "figures/mine").write_text("mine")
    for _ in range(2):
        write_folder(twin, a="new")
    assert {name: data for name, data in contents(twin).items() if name[0] != "."} == {
        "marker": b"",
        "a": b"new",
        "figures/mine": b"mine",
    }
    assert entries(tmp_path) == ["twin"]


def test_other_peoples_folders_are_never_replaced(tmp_path, folder, mesh, recordings):
    (folder / ".cardiotwin-patient").unlink()
    with pytest.raises(InputError, match="not an earlier output"):
        write_patient(folder, mesh, recordings)
    (tmp_path / "marker").write_text("the user's own")
    with pytest.raises(InputError, match="marker: was not written by cardiotwin"):
        write_folder(tmp_path)
    assert (tmp_path / "marker").read_text() == "the user's own"


def test_runs_at_once_leave_one_whole_output(tmp_path):
    write_folder(tmp_path / "twin")
    (tmp_path / "twin/mine").write_text("mine")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda run: write_folder(tmp_path / "twin", a=str(run), b=str(run)), range(20)))
    files = contents(tmp_path / "twin")
    assert files["a"] == files["b"] and files["mine"] == b"mine"


def test_a_killed_run_leaves_the_earlier_folder(tmp_path):
    write_folder(tmp_path / "twin", a="old")
    before = contents(tmp_path / "twin")
    script = (
        "import os, sys; from cardiotwin.files import atomic_folder\n"
        "assert not {'torch', 'pyvista', 'scipy'} & set(sys.modules)\n"
        "with atomic_folder(sys.argv[1], 'marker') as fresh: (fresh / 'a').write_text('new'); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "twin"]).returncode == -signal.SIGKILL
    assert contents(tmp_path / "twin") == before
