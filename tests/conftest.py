import subprocess
import sysconfig
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of outside sample data, which is not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the outside sample data in ../shared")
    return folder


@pytest.fixture(scope="session")
def run_command():
    """Runs the installed `cardiotwin` command and checks its exit status."""

    def run(*arguments, status=0, **options):
        command = [Path(sysconfig.get_path("scripts")) / "cardiotwin", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def root():
    return Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def example(root):
    return root / "meshes" / "example"


@pytest.fixture(scope="session")
def small_cohort(run_command, tmp_path_factory):
    """Four patients on hearts that the shipped model has not seen."""
    folder = tmp_path_factory.mktemp("cohort")
    run_command("cohort", "--out", folder, "--patients", 4, "--seed", 77)
    return folder


@pytest.fixture(scope="session")
def virtual_patients(small_cohort):
    from cardiotwin.cohort.store import load_patient

    return [load_patient(path) for path in sorted(small_cohort.glob("*/*.npz"), key=lambda path: path.name)]
