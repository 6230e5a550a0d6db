"""Score methods over many patients, and write a table and a report. Run it again to resume."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cardiotwin.cli.arguments import add_evaluations, count, whole
from cardiotwin.errors import InputError
from cardiotwin.methods.registry import METHODS, Options

DEFAULT_METHODS, DEFAULT_SUPPORTS = ("meta", "pvh", "eikonal", "population", "distance"), (1, 3, 5)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("patients", type=Path, nargs="+", metavar="DIR", help="patient folders, a folder of them, or a cohort")
    add("--out", type=Path, default=Path("comparison"), metavar="DIR", help="default comparison")
    add(
        "--methods",
        type=_listed(_method),
        nargs="+",
        default=[DEFAULT_METHODS],
        metavar="M",
        help=f"of {', '.join(METHODS)}; the first is the reference (default: the first five)",
    )
    add("--supports", type=_listed(count), nargs="+", default=[DEFAULT_SUPPORTS], metavar="K", help="default 1 3 5")
    add("--splits", type=count, default=3, metavar="N", help="choices of held-out recordings per patient (default 3)")
    add("--setting", choices=["sock", "catheter", "volume"], default="sock", help="how a cohort is recorded")
    add("--limit", type=count, metavar="N", help="only the first N patients")
    add("--model", type=_model, action="append", default=[], metavar="M=FILE", help="weights from `cardiotwin train`")
    add_evaluations(parser)
    add("--seed", type=whole, default=0, metavar="N", help="of the splits and a cohort's recordings (default 0)")
    add("--workers", type=count, metavar="N", help="local processes (default: one per core)")
    add("--scheduler", metavar="ADDRESS", help="of your Dask cluster, to which the patients' data are then sent")


def run(options: Namespace) -> None:
    from cardiotwin.comparison.output import REPORT, TABLE, open_output, summary_text, write_results
    from cardiotwin.comparison.runner import run_comparison
    from cardiotwin.comparison.sources import find_sources

    models, sizes = dict(options.model), sorted({size for part in options.supports for size in part})
    methods = {name: Options(models.get(name), options.evaluations) for part in options.methods for name in part}
    sources = find_sources(options.patients, sizes[-1], options.splits, options.setting, options.seed)[: options.limit]
    results = run_comparison(sources, methods, sizes, open_output(options.out), options.workers, options.scheduler)
    if not results.table["lat_mae_ms"].notna().any():
        raise InputError(f"nothing could be scored. {' '.join(results.problems[:3])}")
    against = " and ".join(results.table["scored_against"].dropna().unique())
    notes = [
        f"{len(sources)} patient(s), scored against: {against}. "
        "Every method gets the same supports and forecasts the same beats from their pacing sites alone.",
        "Each fit is timed on one thread, beside the other workers.",
        *([f"pvh tries {options.evaluations} tissues per fit."] if "pvh" in methods else []),
    ]
    write_results(options.out, results, [*methods], "Comparison of methods", notes)
    for problem in results.problems:
        print(f"Warning: {problem}", file=sys.stderr)
    print(summary_text(results.table))
    reused = f" {results.reused} fit(s) came from an earlier run." if results.reused else ""
    print(f"Wrote {options.out / TABLE} and {options.out / REPORT}.{reused}")


def _listed(convert: Callable[[str], Any]) -> Callable[[str], list]:
    return lambda text: [convert(part) for part in text.replace(",", " ").split() or [text]]


def _method(text: str) -> str:
    if text.lower() not in METHODS:
        raise ArgumentTypeError(f"there is no method {text!r}. Choose from {', '.join(METHODS)}")
    return text.lower()


def _model(text: str) -> tuple[str, Path]:
    method, _, path = text.partition("=")
    if not Path(path).is_file():
        raise ArgumentTypeError(f"{text!r} is not a method, an equals sign and a file")
    return _method(method), Path(path)
