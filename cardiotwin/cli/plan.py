"""Rank pacing sites, suggest the next recording, or locate the origin of an unpaced beat."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from cardiotwin.cli.arguments import add_intrinsic, count
from cardiotwin.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from cardiotwin.twin.twin import Twin

SITE = "SITE"
SITE_OPTIONS = ("candidates", "surface", "count")
# Each question, and the options that it takes.
RANKING, NEXT, ORIGIN = "ranking sites", "--next-recording", "--origin"
OPTIONS = {
    RANKING: ("by", "first", "intrinsic", "delays_ms", "baseline", *SITE_OPTIONS),
    NEXT: ("electrodes", *SITE_OPTIONS),
    ORIGIN: (),
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("twin", type=Path, metavar="TWIN", help="made by `cardiotwin personalize`")
    parser.add_argument("--out", type=Path, metavar="FILE", help=".csv for every row, or .vtu for the map")
    parser.add_argument("--top", type=count, default=10, metavar="N", help="rows to print (default 10)")

    sites = parser.add_argument_group("sites to try")
    sites.add_argument("--candidates", type=Path, metavar="CSV", help="only these: x,y,z or node; optional name")
    sites.add_argument("--surface", choices=("epicardium", "lv-endocardium", "rv-endocardium"), type=str.lower)
    sites.add_argument("--count", type=count, metavar="N", help="default 500, or 150 for --next-recording")

    ranking = parser.add_argument_group("ranking", "A SITE is a node's number, or X Y Z in the mesh file's unit.")
    ranking.add_argument(
        "--by", choices=("total", "dyssynchrony"), type=str.lower, help="total activation time (default), or left-right"
    )
    ranking.add_argument("--first", nargs="+", action="append", metavar=SITE, help="a fixed lead; may be repeated")
    add_intrinsic(ranking, "fuse with the patient's own beat, which starts MS after the stimulus, or --first's")
    text = "of each site's stimulus, to choose from (default -40 to 40 with --first, else 0)"
    ranking.add_argument("--delays-ms", nargs="+", type=float, metavar="MS", help=text)
    text = "the beat to compare with (default the intrinsic beat, else --first alone)"
    ranking.add_argument("--baseline", nargs="+", action="append", metavar=SITE, help=text)

    others = parser.add_argument_group("other questions")
    question = others.add_mutually_exclusive_group()
    question.add_argument(NEXT, action="store_true", help="where to pace next, so that the twin learns most")
    others.add_argument("--electrodes", type=Path, metavar="CSV", help="where it will be recorded (default: as before)")
    question.add_argument(ORIGIN, type=Path, metavar="MAP", help="locate this beat: x,y,z or node, and lat_ms")


def run(options: Namespace) -> None:
    question = ORIGIN if options.origin else NEXT if options.next_recording else RANKING
    _check_options(options, question)

    from cardiotwin import planning
    from cardiotwin.files import write_mesh
    from cardiotwin.planning import reading, wording
    from cardiotwin.storage import load_twin

    twin = load_twin(options.twin)
    candidates = options.candidates and reading.read_places(options.candidates, twin.mesh)
    arguments = {
        "objective": options.by,
        "first_mm": _sites_mm(twin, "--first", options.first),
        "intrinsic_ms": options.intrinsic,
        "delays_ms": options.delays_ms,
        "baseline_mm": _sites_mm(twin, "--baseline", options.baseline),
        "candidates_mm": candidates and candidates.points_mm,
        "candidate_names": candidates and candidates.names,
        "electrodes_mm": options.electrodes and reading.read_places(options.electrodes, twin.mesh).points_mm,
        "count": options.count,
        "surface": options.surface,
    }
    given = {name: value for name, value in arguments.items() if value is not None}
    notes: list[str] = []
    if question == ORIGIN:
        points_mm, lat_ms, notes = reading.read_beat(options.origin, twin)
    result: planning.Origin | planning.Suggestion | planning.Ranking
    try:
        if question == ORIGIN:
            result = planning.locate_origin(twin, points_mm, lat_ms)
            text, name = wording.of_origin(result, points_mm), "origin_likelihood"
        elif question == NEXT:
            result = planning.suggest_recording(twin, **given)
            text, name = wording.of_suggestion(result, options.top), "recording_score"
        else:
            result = planning.rank_sites(twin, **given)
            text, name = wording.of_ranking(result, options.top), f"{result.objective}_ms"
    except InputError as error:
        raise InputError(f"{options.origin or options.twin}: {error}") from error
    print(text, "", *notes, *result.notes, *twin.summary.warnings, twin.summary.headline, sep="\n")
    if options.out:
        if options.out.suffix.lower() == ".vtu":
            write_mesh(options.out, twin.mesh, {name: result.map()})
        else:
            result.write_csv(options.out)
        print(f"Wrote {options.out}.")


def _check_options(options: Namespace, question: str) -> None:
    """An option that would be ignored is refused, and so is an output that cannot be written."""
    from cardiotwin.files.atomic import check_output_file

    for name in (*OPTIONS[RANKING], "electrodes"):
        if getattr(options, name) is not None and name not in OPTIONS[question]:
            raise InputError(f"--{name.replace('_', '-')} does not apply to {question}. Leave it out.")
    if options.delays_ms and not options.first and options.intrinsic is None:
        raise InputError("--delays-ms times each site against something else. Give --first, --intrinsic or both.")
    if options.candidates and (options.surface or options.count):
        raise InputError("--candidates already says which sites to try. Leave out --surface and --count.")
    if out := options.out:
        from cardiotwin.storage import twin_files

        if out.suffix.lower() not in (".csv", ".vtu"):
            raise InputError(f"{out}: a plan cannot be written in this format. End the name in .csv or .vtu.")
        inputs = filter(None, [options.candidates, options.electrodes, options.origin, *twin_files(options.twin)])
        if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
            raise InputError(f"{out}: is an input of this command, and would be lost. Give another name.")
        check_output_file(out)


def _sites_mm(twin: Twin, option: str, sites: list[list[str]] | None) -> list[np.ndarray] | None:
    from cardiotwin.planning.reading import typed_site_mm

    return [typed_site_mm(option, " ".join(words), twin) for words in sites] if sites else None
