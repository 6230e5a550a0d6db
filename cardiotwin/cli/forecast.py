"""Forecast beats paced from new sites."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from cardiotwin.cli.arguments import add_intrinsic
from cardiotwin.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("twin", type=Path, metavar="TWIN", help="made by `cardiotwin personalize`")
    parser.add_argument("--sites", type=Path, metavar="CSV", help="x,y,z or node; optional beat, delay_ms")
    add_intrinsic(parser, "the patient's own beat: alone, or fused with each paced one, MS after its stimulus")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help=".npz, .vtu, .xdmf or .igb")
    parser.add_argument("--frame-ms", type=float, default=5.0, metavar="MS", help="time between frames (default 5)")
    parser.add_argument("--lat-only", action="store_true", help="leave the movies out")


def run(options: Namespace) -> None:
    from cardiotwin.files import check_beats_path, read_sites
    from cardiotwin.storage import load_twin, twin_files

    if not options.sites and options.intrinsic is None:
        raise InputError("there is no beat to forecast. Give --sites, --intrinsic or both.")
    check_beats_path(options.out, inputs=twin_files(options.twin))
    twin = load_twin(options.twin)
    sites = options.sites and read_sites(options.sites, twin.mesh)
    if options.intrinsic is not None:
        sites = twin.intrinsic(sites, options.intrinsic)
    for note in twin.write_forecast(sites, options.out, frame_ms=options.frame_ms, lat_only=options.lat_only):
        print(note)
    print(f"Wrote {len(sites.names)} beat(s) to {options.out}.")
