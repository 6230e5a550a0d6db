"""Make a virtual patient, personalise it, and check its forecasts against the solver."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help="default cardiotwin-demo, or cardiotwin-study")
    parser.add_argument("--clinical", action="store_true", help="only write the tutorial's virtual clinical study")


def run(options: Namespace) -> None:
    if options.clinical:
        _write_study(options.out or Path("cardiotwin-study"))
    else:
        _run_demo(options.out or Path("cardiotwin-demo"))


def _write_study(folder: Path) -> None:
    print("Simulating a virtual clinical study. The first run also compiles the kernels.", flush=True)
    from cardiotwin.demo.clinical import write_clinical_demo

    study = write_clinical_demo(folder)
    print(f"{folder / 'patient'}: a mesh with imaged scar; a sinus and a paced map, with voltage, in another frame.")
    print(f"{folder / 'candidates.csv'}: {len(study.candidates_mm)} sites that a left ventricular lead can reach.")
    print("The right ventricular lead is at {:g} {:g} {:g} on the mesh.".format(*study.lead_mm))
    print(f"Next: cardiotwin check --patient {folder / 'patient'}")


def _run_demo(folder: Path) -> None:
    print("Simulating and personalising a virtual patient. The first run also compiles the kernels.", flush=True)
    from cardiotwin.demo.example import SOCK, run_demo

    result = run_demo(folder)
    summary = result.twin.summary
    print(f"Adapted to {SOCK.beats} beats at {SOCK.points} electrodes in {summary.seconds['adapt']:.2f} s.")
    print(summary.headline)
    print(f"Activation error against the solver, for {result.unseen_beats} beats from new sites:")
    for method, error_ms in result.lat_mae_ms.items():
        print(f"  {method:11}{error_ms:5.1f} ms")
    print(f"Scar Dice: {result.scar_dice:.2f}")
    print(f"Report: {folder / 'twin' / 'report.html'}")
    print(f"To pace it yourself: cardiotwin view {folder / 'twin'}")
