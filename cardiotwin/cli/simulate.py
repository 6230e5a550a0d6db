"""Run the Aliev-Panfilov solver on a tetrahedral mesh."""

import math
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from cardiotwin.cli.arguments import count, whole
from cardiotwin.errors import InputError


def _positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a positive number")


def _speeds(text: str) -> tuple[float, float]:
    speeds = [_positive(part) for part in text.split(",")]
    if len(speeds) > 2:
        raise ArgumentTypeError(f"{text!r} is not ALONG,ACROSS or one speed for both")
    return speeds[0], speeds[-1]


def anisotropy(text: str) -> float:
    if not 1 <= _positive(text) <= 10:
        raise ArgumentTypeError(f"{text!r} is not between 1 and 10")
    return float(text)


def _tags(text: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a list of whole numbers, such as 30,31") from None


def add_arguments(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--mesh", type=Path, metavar="FILE", help="a volume mesh; its tissue arrays are used")
    source.add_argument("--twin", type=Path, metavar="DIR", help="take the mesh and its tissue from this twin")
    add = parser.add_argument
    add("--sites", type=Path, required=True, metavar="CSV", help="x,y,z or node; optionally beat and delay_ms")
    add("--out", type=Path, required=True, metavar="FILE", help=".npz, .vtu, .xdmf or .igb")
    add("--unit", metavar="U", help="um, mm, cm or m (default: inferred from a heart's size)")
    add("--regions", type=_tags, metavar="TAGS", help="the cell tags that are muscle, such as 30,31")
    add("--duration-ms", type=_positive, metavar="T", help="default: until the tissue has recovered")
    add("--frame-ms", type=_positive, default=5.0, metavar="T", help="time between frames (default 5)")
    add("--lat-only", action="store_true", help="no movies, and stop when activation has ended")
    add("--refine", type=whole, metavar="N", help="halve the elements N times (default: as the speeds require)")

    add = parser.add_mutually_exclusive_group().add_argument
    add("--velocity", type=_speeds, metavar="ALONG,ACROSS", help="in m/s (default: the mesh's array, or 0.6,0.3)")
    add("--anisotropy", type=anisotropy, metavar="R", help="speed along over speed across fibres (default 2)")

    add = parser.add_argument_group("pacing").add_argument
    add("--s1-count", type=count, default=1, metavar="N", help="regular stimuli at each site (default 1)")
    add("--s1-ms", type=_positive, default=600.0, metavar="T", help="time between them (default 600)")
    add("--s2-ms", type=_positive, metavar="T", help="one more stimulus, this long after the last S1")
    add("--radius-mm", type=_positive, metavar="R", help="of each stimulus (default: large enough to capture)")
    add("--pulse-ms", type=_positive, default=25.0, metavar="T", help="length of each stimulus (default 25)")


def run(options: Namespace) -> None:
    from cardiotwin.files import check_beats_path, read_mesh, read_sites
    from cardiotwin.simulation import Protocol, simulate, tissue_of

    if options.twin:
        from cardiotwin.simulation.twin import volume_of
        from cardiotwin.storage import load_twin, twin_files

        if options.unit or options.regions:
            raise InputError(f"{options.twin}: a twin has its own unit and regions. Leave --unit and --regions out.")
        check_beats_path(options.out, inputs=twin_files(options.twin))
        twin = load_twin(options.twin)
        mesh, volume = twin.mesh, volume_of(twin)
    else:
        from cardiotwin.files.meshes.mesh_formats import mesh_files

        check_beats_path(options.out, inputs=[options.mesh])
        mesh = volume = read_mesh(options.mesh, options.unit, options.regions)
        check_beats_path(options.out, inputs=mesh_files(options.mesh))
    sites = read_sites(options.sites, mesh)
    tissue, tissue_notes = tissue_of(volume, options.velocity, options.anisotropy)
    outcome = simulate(
        mesh,
        tissue,
        sites,
        options.out,
        Protocol(options.s1_count, options.s1_ms, options.s2_ms, options.radius_mm, options.pulse_ms),
        duration_ms=options.duration_ms,
        frame_ms=None if options.lat_only else options.frame_ms,
        refinements=options.refine,
        volume=volume,
    )
    for note in (*mesh.notes, *tissue_notes, *outcome.notes):
        print(note)
    for warning in outcome.warnings:
        print(f"cardiotwin: warning: {warning}.", file=sys.stderr)
    beats = f"{len(sites.names)} beat{'s' * (len(sites.names) > 1)}"
    print(f"{options.out}: {beats} on {mesh.modelled.sum()} nodes, solved in {outcome.solve_seconds:.2f} s")
