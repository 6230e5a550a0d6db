"""Make a twin from a patient folder."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from cardiotwin.cli.arguments import add_evaluations
from cardiotwin.methods.registry import METHODS


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--patient", type=Path, required=True, metavar="DIR", help="a mesh, recordings/ and pacing.csv")
    parser.add_argument("--out", type=Path, metavar="TWIN", help="default: the patient folder's name with -twin, here")
    parser.add_argument("--method", type=str.lower, choices=METHODS, default="meta", help="default meta")
    parser.add_argument(
        "--model", type=Path, metavar="FILE", help="weights from `cardiotwin train`, not the shipped ones"
    )
    add_evaluations(parser)


def run(options: Namespace) -> None:
    from tqdm import tqdm

    from cardiotwin.methods.personalize import personalize
    from cardiotwin.storage import REPORT, check_twin_folder, save_twin

    out = options.out or Path(f"{options.patient.resolve().name}-twin")
    check_twin_folder(out)
    journal = out.resolve().with_name(f".{out.resolve().name}.pvh.json") if options.method == "pvh" else None
    with tqdm(total=1, bar_format="{l_bar}{bar}| {remaining}", leave=False, disable=None if journal else True) as bar:
        twin = personalize(
            options.patient,
            options.method,
            options.model,
            evaluations=options.evaluations,
            journal=journal,
            progress=lambda share: bar.update(share - bar.n),
        )
    save_twin(twin, out)
    if journal:
        journal.unlink(missing_ok=True)
    for note in twin.summary.notes:
        print(note)
    for warning in twin.summary.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    print(f"Wrote {out}; open {out / REPORT} to see it.")
    print(twin.summary.headline)
