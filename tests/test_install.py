"""The wheel, as a user gets it: with no checkout, read-only, and with no home folder."""

import ast
import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
import tomllib
import venv
import zipfile
from contextlib import suppress
from importlib.metadata import packages_distributions
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

PACKAGES = {"cardiotwin", "pde_sim"}
SOURCES = [*PACKAGES, "apps", "benchmarks", "tests"]
# Root ignores permissions until it gives up this capability.
OBEYING_PERMISSIONS = ["setpriv", "--bounding-set=-dac_override"] if os.name == "posix" and os.geteuid() == 0 else []
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


@pytest.fixture(scope="module")
def wheel(root, tmp_path_factory):
    checkout, built = tmp_path_factory.mktemp("checkout"), tmp_path_factory.mktemp("wheel")
    for name in SOURCES:
        shutil.copytree(root / name, checkout / name, ignore=shutil.ignore_patterns("*.pyc", "*.nb[ci]"))
    for name in "pyproject.toml", "README.md", "LICENSE", "start.py":
        shutil.copy(root / name, checkout)
    (checkout / "cardiotwin-demo").mkdir()
    (checkout / "cardiotwin-demo/summary.json").write_text("{}")
    pip("wheel", "--no-build-isolation", "--wheel-dir", built, checkout)
    shutil.rmtree(checkout)
    return next(built.glob("*.whl"))


@pytest.fixture(scope="module")
def installation(wheel, tmp_path_factory):
    """Borrows the libraries of the running environment, but not its cardiotwin."""
    folder = tmp_path_factory.mktemp("installation")
    venv.create(folder, symlinks=True)
    pip("install", wheel, python=folder / "bin/python")
    libraries = sorted({sysconfig.get_path("purelib"), sysconfig.get_path("platlib")})
    (next(folder.glob("lib/*/site-packages")) / "libraries.pth").write_text("\n".join(libraries))
    subprocess.run(["chmod", "-R", "a-w", folder], check=True)
    yield folder
    subprocess.run(["chmod", "-R", "u+w", folder], check=True)


@pytest.fixture(scope="module")
def temporary(tmp_path_factory):
    return tmp_path_factory.mktemp("temporary")


@pytest.fixture(scope="module")
def start(installation, temporary, tmp_path_factory):
    """Starts a program of the installation, in a working folder elsewhere."""
    if OBEYING_PERMISSIONS and subprocess.call(
        " ".join([*OBEYING_PERMISSIONS, "test ! -w ."]), shell=True, cwd=installation
    ):
        pytest.skip("as root, needs setpriv and leave to use it")
    working = tmp_path_factory.mktemp("working")
    usual = {name: value for name, value in os.environ.items() if re.fullmatch("PATH|OMP_.*|.*_THREADS", name)}
    usual |= {"HOME": installation / "no-home", "TMPDIR": temporary}

    def start(program, *arguments, **environment):
        command = [*OBEYING_PERMISSIONS, installation / "bin" / program, *map(str, arguments)]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=working, env=usual | environment, stdin=subprocess.DEVNULL, **output)

    return start


def pip(*arguments, python=sys.executable):
    command = [sys.executable, "-m", "pip", "--python", python, *arguments, "--quiet", "--no-deps", "--no-index"]
    subprocess.run(command, check=True)


def output_of(process):
    printed, _ = process.communicate()
    assert process.returncode == 0 and "Traceback" not in printed, printed
    return printed


def test_the_wheel_holds_both_packages_whole_and_nothing_else(root, wheel):
    with zipfile.ZipFile(wheel) as archive:
        held = {Path(name) for name in archive.namelist() if ".dist-info/" not in name}
    files = [
        path.relative_to(root) for package in PACKAGES for path in (root / package).rglob("[!.]*") if path.is_file()
    ]
    assert held == {path for path in files if not {"__pycache__", "bundle"} & set(path.parts)}


@posix_only
def test_the_wheel_runs_the_demo(start, installation, temporary):
    assert str(installation) in output_of(start("python", "-c", "import cardiotwin; print(cardiotwin.__file__)"))
    assert "Scar Dice" in output_of(start("cardiotwin", "demo"))
    assert any(temporary.rglob("kernels.*.nbc")) and not any(installation.rglob("*.nbc"))


@posix_only
def test_the_wheel_validates(start):
    assert "vae-sd" in output_of(start("cardiotwin", "validate", "disentanglement", "--models", "vae-sd"))


@posix_only
def test_the_wheel_serves_the_viewer(start, root):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    process, served = start("cardiotwin", "view", "--no-browser", "--port", port), None
    opener, deadline = build_opener(ProxyHandler({})), time.monotonic() + 180
    while served is None and process.poll() is None and time.monotonic() < deadline:
        time.sleep(0.2)
        with suppress(OSError), opener.open(f"http://127.0.0.1:{port}/viewer/stage.js", timeout=180) as response:
            served = response.read()
    process.kill()
    printed, _ = process.communicate()
    assert served == (root / "cardiotwin/viewer/static/stage.js").read_bytes() and "Traceback" not in printed, printed


@posix_only
@pytest.mark.parametrize(
    ("home", "folder_mode", "kept_in"), [(0o700, 0o700, "home"), (0o500, 0o700, "tmp"), (0o500, 0o777, None)]
)
def test_kernels_are_compiled_once_but_never_loaded_from_a_shared_folder(start, tmp_path, home, folder_mode, kept_in):
    (tmp_path / "home").mkdir(home)
    (folder := tmp_path / f"tmp/cardiotwin-kernels-{os.getuid()}").mkdir(parents=True)
    folder.chmod(folder_mode)
    code = "from pde_sim.threads import _rouse_threads as kernel; kernel(); print(len(kernel.stats.cache_hits))"
    hits = [int(output_of(start("python", "-c", code, HOME=tmp_path / "home", TMPDIR=tmp_path / "tmp"))) for _ in "12"]
    assert hits == [0, bool(kept_in)]
    assert {path.relative_to(tmp_path).parts[0] for path in tmp_path.rglob("*.nbc")} == {kept_in} - {None}


def test_no_kernel_insists_on_a_cache(root):
    paths = [path for package in PACKAGES for path in (root / package).rglob("*.py")]
    insisting = [path for path in paths if re.search(r"@.*jit\(.*cache=True", path.read_text("utf-8"))]
    assert not insisting, "use pde_sim.caching.CAN_CACHE"


def libraries_imported(paths):
    nodes = [node for path in paths for node in ast.walk(ast.parse(path.read_text("utf-8")))]
    names = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    names |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    outside = {name.split(".")[0] for name in names} - sys.stdlib_module_names - PACKAGES
    providers = packages_distributions()
    return {providers.get(name, [name])[0].lower().replace("_", "-") for name in outside}


def test_the_declared_libraries_are_those_imported(root):
    project = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    for_users = {requirement.split(">=")[0] for requirement in project["dependencies"] + extras["dask"]}
    for_tests = {requirement.split(">=")[0] for requirement in extras["test"]}
    assert (
        libraries_imported(path for folder in (*PACKAGES, "apps") for path in root.glob(f"{folder}/**/*.py"))
        == for_users
    )
    assert libraries_imported(root.glob("tests/**/*.py")) <= for_users | for_tests


def test_conda_asks_for_the_same_torch(root):
    (lowest,) = re.findall(r'"torch>=([\d.]+)"', (root / "pyproject.toml").read_text("utf-8"))
    assert f"pytorch-cpu>={lowest}\n" in (root / "environment.yml").read_text("utf-8")
