"""Runs cardiotwin from a fresh checkout, after setting up an environment of its own in `.venv`.

python start.py demo     any cardiotwin command and its options
python start.py test     the tests, on up to four cores; further arguments go to pytest
python start.py setup    only the set-up, with the tools for development
"""

import os
import shutil
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = Path(os.environ.get("CARDIOTWIN_VENV", ROOT / ".venv")).resolve()
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(PROGRAMS / "python")
CPU_TORCH, CPU_TORCH_INDEX = "torch==2.13.0+cpu", "https://download.pytorch.org/whl/cpu"
# A file's tests share slow fixtures, so each file stays with one worker.
PYTEST = [PYTHON, "-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"]
TEST_THREADS = {
    **dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"),
    "NUMBA_NUM_THREADS": "2",  # the solver's tests compare one thread with two
    "OMP_WAIT_POLICY": "passive",  # a waiting thread leaves its core to the other workers
}


def set_up(extras: str) -> None:
    """Installs again only if the project's requirements have changed, or the checkout has moved."""
    stamp, project = ENVIRONMENT / f"installed{extras}", bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == project:
        return
    print(f"Setting up {ENVIRONMENT}, which takes a few minutes the first time.", flush=True)
    venv.create(ENVIRONMENT, with_pip=True)
    install = [PYTHON, "-m", "pip", "install", "--quiet"]
    if not sys.dont_write_bytecode:
        install.append("--no-compile")  # Python compiles the few modules that are used, on first import
    # On Linux the default torch brings gigabytes of CUDA. The CPU build comes from pip's own sources if they have it.
    without_gpu = sys.platform == "linux" and not shutil.which("nvidia-smi")
    if without_gpu and subprocess.run([*install, CPU_TORCH], capture_output=True, check=False).returncode:
        subprocess.run([*install, CPU_TORCH, "--index-url", CPU_TORCH_INDEX], check=True)
    subprocess.run([*install, "--editable", f".{extras}"], cwd=ROOT, check=True)
    for finished in stamp, ENVIRONMENT / "installed":
        finished.write_bytes(project)


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 - this file runs before anything has checked the version
        sys.exit("cardiotwin needs Python 3.11 or newer.")
    if not arguments:
        sys.exit(__doc__)
    try:
        set_up("[test]" if arguments[0] in ("test", "setup") else "")
    except subprocess.CalledProcessError:
        sys.exit("The set-up failed; the messages above say why.")
    except KeyboardInterrupt:
        sys.exit("The set-up was interrupted. Run the command again to finish it.")
    if arguments[0] == "setup":
        return 0
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl+C reaches the command too, which ends in its own way
    if arguments[0] == "test":
        return subprocess.call([*PYTEST, *arguments[1:]], cwd=ROOT, env={**os.environ, **TEST_THREADS})
    return subprocess.call([PROGRAMS / "cardiotwin", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
