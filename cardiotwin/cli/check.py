"""Say what was understood of a patient folder, without fitting anything."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--patient", type=Path, required=True, metavar="DIR", help="a mesh, recordings/ and pacing.csv")


def run(options: Namespace) -> None:
    from cardiotwin.files import read_patient
    from cardiotwin.inspection import inspect_patient
    from cardiotwin.preparation import heart_of

    patient = read_patient(options.patient)
    print(*inspect_patient(patient, heart_of(patient)), sep="\n")
