"""Lay out a patient folder from loose files."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from cardiotwin.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files", type=Path, nargs="+", metavar="FILE", help="a mesh, recordings and a pacing table, or folders of them"
    )
    parser.add_argument(
        "--out", type=Path, default=Path("patient"), metavar="DIR", help="a new or empty folder (default: patient)"
    )


def run(options: Namespace) -> None:
    from cardiotwin.files import lay_out_patient, read_patient

    print(*lay_out_patient(options.files, options.out), sep="\n")
    try:
        if (patient := read_patient(options.out)).declarations:
            from cardiotwin.preparation import heart_of, placed

            placed(patient, heart_of(patient))
    except InputError as error:
        print(f"Wrote {options.out}, but it is not ready yet. {error}")
    else:
        print(f"Wrote {options.out}. `cardiotwin check` says what is understood of it.")
