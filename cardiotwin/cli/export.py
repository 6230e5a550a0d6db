"""Write a twin as an openCARP mesh with fibres, regions and conductivities."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from cardiotwin.cli.simulate import anisotropy


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("twin", type=Path, metavar="TWIN", help="made by `cardiotwin personalize`")
    add("--out", type=Path, metavar="DIR", help="default: the twin's name with -opencarp, here")
    add("--anisotropy", type=anisotropy, metavar="R", help="speed along over speed across fibres (default 2)")
    add(
        "--reference-m-s",
        type=float,
        default=0.6,
        metavar="V",
        help="the speed that your ionic model and mesh give at gi = 0.1527 and ge = 0.5486 S/m (default 0.6)",
    )


def run(options: Namespace) -> None:
    from cardiotwin.export import check_export_folder, export_opencarp
    from cardiotwin.storage import load_twin

    out = options.out or Path(f"{options.twin.resolve().name}-opencarp")
    check_export_folder(out)
    twin = load_twin(options.twin)
    print(*export_opencarp(twin, out, anisotropy=options.anisotropy, reference_m_s=options.reference_m_s), sep="\n")
    print(f"Wrote {out}.")
