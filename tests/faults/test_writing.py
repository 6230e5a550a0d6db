"""Whatever befalls a command that writes, its output is the old one or the new one, whole."""

import random
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest

from cardiotwin.cli import main

FORECAST = "forecast {0}/twin --sites {0}/sites.csv --frame-ms 20"
COMMANDS = {
    "twin": "personalize --patient {0}/patient --method distance",
    "opencarp": "export {0}/twin",
    "patient": "init {0}/patient",
    **{f"beats{suffix}": FORECAST for suffix in (".npz", ".vtu", ".xdmf", ".igb")},
    "solved.igb": "simulate --mesh {0}/patient/heart.vtu --sites {0}/sites.csv --velocity 2 --refine 0 --lat-only",
}
TIMED = ("summary.json", "report.html")  # differ from run to run
watchers = []
sys.addaudithook(lambda event, _: watchers and event.startswith(("open", "os.", "shutil.")) and watchers[0]())


def arguments(study, version, out):
    return [word.format(study / version) for word in COMMANDS[out.name].split()] + ["--out", str(out)]


def state(out):
    """What a reader would get, as digests."""
    if out.is_dir():
        files = sorted(path for path in out.rglob("*") if path.is_file())
        return tuple(file.name if file.name in TIMED else sha256(file.read_bytes()).hexdigest() for file in files)
    if out.suffix == ".xdmf" and out.exists():
        (data,) = set(re.findall(r">([^<]+\.h5):", text := out.read_text()))
        return sha256(text.replace(data, "").encode()).hexdigest(), state(out.with_name(data))
    return sha256(out.read_bytes()).hexdigest() if out.exists() else None


def with_earlier_output(study, out):
    """`init` replaces nothing, so it starts from none."""
    assert out.name == "patient" or main(arguments(study, "old", out)) == 0
    return state(out)


@pytest.fixture(scope="module")
def new_state(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("new")

    def of(name):
        assert (folder / name).exists() or main(arguments(study, "new", folder / name)) == 0
        return state(folder / name)

    return of


@pytest.mark.parametrize("name", COMMANDS)
def test_the_output_is_whole_before_every_step_on_disk(study, tmp_path, name):
    """Sees what a kill at each of those moments would leave."""
    out = tmp_path / name
    seen = [with_earlier_output(study, out)]

    def look():
        watchers.clear()
        seen.append(state(out))
        watchers.append(look)

    watchers.append(look)
    try:
        assert main(arguments(study, "new", out)) == 0
    finally:
        watchers.clear()
    assert len(seen) > 5 and seen[0] != state(out)
    assert set(seen) <= {seen[0], state(out)}
    assert {path.stem for path in tmp_path.iterdir()} == {out.stem}


@pytest.mark.parametrize("name", ["twin", "beats.xdmf", "patient"])
def test_a_kill_while_writing(study, tmp_path, new_state, name):
    out = tmp_path / name
    old, before = with_earlier_output(study, out), set(tmp_path.iterdir())
    code = "import sys; from cardiotwin.cli import main; sys.exit(main())"
    with subprocess.Popen([sys.executable, "-c", code, *arguments(study, "new", out)]) as run:
        while run.poll() is None and set(tmp_path.iterdir()) == before:
            time.sleep(0.002)
        time.sleep(random.Random(name).uniform(0, 0.02))
        run.kill()
    assert run.returncode <= 0 and state(out) in (old, new_state(name))
    if state(out) == old:  # and what the kill left behind is in nobody's way
        assert main(arguments(study, "new", out)) == 0 and state(out) == new_state(name)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_full_disk(study, tmp_path, capsys, name):
    resource = pytest.importorskip("resource")
    old, limits = with_earlier_output(study, tmp_path / name), resource.getrlimit(resource.RLIMIT_FSIZE)
    before = set(tmp_path.iterdir())
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        status = main(arguments(study, "new", tmp_path / name))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 2 and f"{tmp_path / name}: cannot be written" in capsys.readouterr().err
    assert state(tmp_path / name) == old and set(tmp_path.iterdir()) == before


@pytest.mark.parametrize("name", ["twin", "opencarp", "patient", "beats.npz", "beats.xdmf"])
def test_two_runs_at_once(study, tmp_path, new_state, name):
    out = tmp_path / "both" / name
    assert main(arguments(study, "old", tmp_path / name)) == 0
    with ThreadPoolExecutor(2) as pool:
        statuses = sorted(pool.map(main, [arguments(study, version, out) for version in ("old", "new")]))
    assert statuses == [0, 2 if name == "patient" else 0]
    assert state(out) in (state(tmp_path / name), new_state(name))
    assert {path.stem for path in out.parent.iterdir()} == {out.stem}
