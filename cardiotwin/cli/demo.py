"""Make a virtual patient, personalise it, and check its forecasts against the solver."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("cardiotwin-demo"), metavar="DIR", help="default %(default)s")


def run(options: Namespace) -> None:
    print("Simulating and personalising a virtual patient. The first run also compiles the kernels.", flush=True)
    from cardiotwin.demo import SOCK, run_demo

    result = run_demo(options.out)
    summary = result.twin.summary
    print(f"Adapted to {SOCK.beats} beats at {SOCK.points} electrodes in {summary.seconds['adapt']:.2f} s.")
    print(summary.headline)
    print(f"Activation error against the solver, for {result.unseen_beats} beats from new sites:")
    for method, error_ms in result.lat_mae_ms.items():
        print(f"  {method:11}{error_ms:5.1f} ms")
    print(f"Scar Dice: {result.scar_dice:.2f}")
    print(f"Report: {options.out / 'twin' / 'report.html'}")
    print(f"To pace it yourself: cardiotwin view {options.out / 'twin'}")
