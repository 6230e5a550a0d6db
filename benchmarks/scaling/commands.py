"""Time and peak memory of every command and its Python call, each in a new process. For Linux.

python benchmarks/scaling/commands.py targets
python benchmarks/scaling/commands.py sizes [--studies NODES:POINTS ...] [--jobs NAME ...] [--no-python]
python benchmarks/scaling/commands.py others

With `--keep DIR` the inputs are made once, and stay there.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

CARDIOTWIN = Path(sys.executable).with_name("cardiotwin")
STUDIES = ["2000:20", "30000:20", "30000:1000", "30000:50000", "300000:1000", "2000000:1000"]
TWIN = "twin = ct.load_twin('twin')"
# Each job's command; then for Python what is done first, and the call that is timed.
JOBS = {
    "init": ("init patient --out out", "from cardiotwin.files import *", "lay_out_patient([Path('patient')], 'out')"),
    "check": ("check --patient patient", "", "ct.read_patient('patient')"),
    "personalize": ("personalize --patient patient --out twin", "", "ct.personalize('patient')"),
    "forecast 10 maps": (
        "forecast twin --sites sites10.csv --out out.npz --lat-only",
        TWIN,
        "twin.forecast(ct.read_sites('sites10.csv', twin.mesh), lat_only=True)",
    ),
    "forecast a movie": (
        "forecast twin --sites sites1.csv --out out.npz",
        TWIN,
        "twin.forecast(ct.read_sites('sites1.csv', twin.mesh))",
    ),
    "plan": ("plan twin", f"from cardiotwin.planning import *; {TWIN}", "rank_sites(twin)"),
    "plan --next-recording": (
        "plan twin --next-recording",
        f"from cardiotwin.planning import *; {TWIN}",
        "suggest_recording(twin)",
    ),
    "plan --origin": (
        "plan twin --origin ectopic.csv",
        f"from cardiotwin.planning import locate_origin, reading; {TWIN}",
        "locate_origin(twin, *reading.read_beat(Path('ectopic.csv'), twin)[:2])",
    ),
    "export": ("export twin --out out", f"from cardiotwin.export import *; {TWIN}", "export_opencarp(twin, 'out')"),
    "simulate": ("simulate --twin twin --sites sites1.csv --out out.npz --lat-only", "", ""),
    "compare": ("compare patient --out out --methods meta distance --supports 3 --splits 1 --workers 1", "", ""),
}
OTHERS = (
    "demo --out out",
    "cohort --out cohort --patients 20",
    "train --cohort cohort --out out --steps 10",
    "validate disentanglement --out out",
)


class Cost(NamedTuple):
    seconds: float
    gigabytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.gigabytes:.2f} GB"


def run(folder, *arguments):
    """The cost, and what was printed."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    (folder / "out.npz").unlink(missing_ok=True)
    started = time.perf_counter()
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
        printed = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{arguments} failed:\n{printed}")
    return Cost(time.perf_counter() - started, usage.ru_maxrss / 1e6), printed


def command(folder, words):
    return run(folder, CARDIOTWIN, *words.split())[0]


def python_call(folder, first, call):
    """The memory is the whole process's."""
    lines = ["import time, cardiotwin as ct", "from pathlib import Path", first, "started = time.perf_counter()", call]
    cost, printed = run(folder, sys.executable, "-c", "\n".join([*lines, "print(time.perf_counter() - started)"]))
    return Cost(float(printed.split()[-1]), cost.gigabytes)


def study(root, name):
    """Made by a process of its own, since a child's peak memory starts at its parent's."""
    if not (folder := root / name.replace(":", "-")).exists():
        run(root, sys.executable, Path(__file__).resolve().with_name("inputs.py"), folder, *name.split(":"))
    return folder


def targets(root, _):
    small, large, huge = (study(root, f"{nodes}:1000") for nodes in (25_000, 400_000, 2_000_000))
    personalize = JOBS["personalize"][0]
    rounds = [  # in turns, so that a slow minute slows them all; the first fills the caches
        (
            run(root, sys.executable, "-c", "import torch_geometric, pyvista")[0],
            command(root, "--help"),
            command(small, personalize),
            command(large, personalize),
        )
        for _ in range(4)
    ]
    imports_s, help_s, small_s, large_s = (
        statistics.median(c.seconds for c in each[1:]) for each in zip(*rounds, strict=True)
    )
    print(f"import torch_geometric, pyvista: {imports_s:.2f} s")
    print(f"--help: {help_s:.2f} s, {help_s / imports_s:.2f} of that (target 0.2)")
    print(f"personalize, 25,000 nodes: {small_s:.2f} s, {small_s / imports_s:.2f} of that (target 2.5)")
    print(f"personalize, 400,000 nodes: {large_s:.2f} s, {large_s / small_s:.2f} of 25,000 (target 4)")
    print(f"personalize, 2,000,000 nodes: {command(huge, personalize)} (target 4 GB)")
    for count, option in ((10, "--lat-only"), (1000, "--lat-only"), (10, "--frame-ms 50"), (1000, "--frame-ms 50")):
        cost = command(small, f"forecast twin --sites sites{count}.csv --out out.npz {option}")
        print(f"forecast {option}, {count} sites: {cost}")


def sizes(root, options):
    for name in options.studies:
        folder = study(root, name)
        print("{} nodes, {} points in each of five recordings".format(*name.split(":")))
        if "personalize" not in options.jobs and not (folder / "twin").exists():
            command(folder, JOBS["personalize"][0])
        for job in options.jobs:
            words, first, call = JOBS[job]
            print(f"  {job:24}{command(folder, words)!s:20}", end="")
            print(f"Python {python_call(folder, first, call)}" if call and options.python else "", flush=True)


def others(root, _):
    shutil.rmtree(root / "cohort", ignore_errors=True)
    for words in OTHERS:
        print(f"{words:48}{command(root, words)}", flush=True)


def main():
    parts = {part.__name__: part for part in (targets, sizes, others)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--studies", nargs="+", default=STUDIES)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=[*JOBS])
    parser.add_argument("--no-python", dest="python", action="store_false")
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (root := (options.keep or Path(scratch)).resolve()).mkdir(exist_ok=True)
        parts[options.part](root, options)


if __name__ == "__main__":
    main()
