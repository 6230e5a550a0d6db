"""A comparison's folder: the table, the report, and the kept fits from which it resumes."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import pandas as pd
from matplotlib.colors import to_hex

from cardiotwin.comparison.figures import MAP_COLOURS, error_plots, example_maps
from cardiotwin.comparison.runner import Results
from cardiotwin.comparison.statistics import Estimate, by_patient, difference
from cardiotwin.files import atomic_file, check_output_folder
from cardiotwin.files.tables.writer import write_table
from cardiotwin.report.templates import templates

MARKER, FITS, TABLE, REPORT = ".cardiotwin-comparison", "fits", "scores.csv", "report.html"
COLUMNS = {  # heading and format
    "lat_mae_ms": ("Error (ms)", "%.2f"),
    "mse": ("MSE", "%.4f"),
    "spatial_cc": ("Spatial CC", "%.3f"),
    "temporal_cc": ("Temporal CC", "%.3f"),
    "scar_dice": ("Scar Dice", "%.2f"),
    "coverage": ("Coverage", "%.2f"),
    "adapt_seconds": ("Adapt (s)", "%.3g"),
    "solver_calls": ("Solver calls", "%.0f"),
}
PAIRED = ("lat_mae_ms", "mse", "spatial_cc", "temporal_cc", "scar_dice")


def open_output(folder: Path) -> Path:
    """Where the fits are kept."""
    check_output_folder(folder, MARKER)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).touch()
    return folder / FITS


def write_results(folder: Path, results: Results, methods: Sequence[str], title: str, notes: Sequence[str]) -> None:
    """Differences are from the first of `methods`."""
    table = results.table
    groups = dict.fromkeys([*(example.source.group for example in results.examples), *table["group"]])
    template = templates("comparison").get_template("report.html")
    page = template.render(
        title=title,
        notes=notes,
        problems=results.problems,
        sections=[_section(group, table[table["group"] == group], results, methods) for group in groups],
        reference=methods[0],
        columns=COLUMNS,
        paired=PAIRED,
        legend=[to_hex(colour) for colour in MAP_COLOURS(range(MAP_COLOURS.N))],
        version=version("cardiotwin"),
    )
    columns = table.drop(columns=[] if table["group"].any() else "group")
    write_table(folder / TABLE, columns.astype({"split": "Int64", "supports": "Int64"}).to_dict("list"))
    with atomic_file(folder / REPORT) as temporary:
        temporary.write_text(page, "utf-8", "replace")


def summary_text(table: pd.DataFrame) -> str:
    """Means over patients, for a terminal."""
    means = by_patient(table).groupby(["supports", "method"])[[*COLUMNS]].mean().dropna(axis=1, how="all")
    return means.to_string(na_rep="", formatters={name: form.__mod__ for name, (_, form) in COLUMNS.items()})


def _section(group: str, table: pd.DataFrame, results: Results, methods: Sequence[str]) -> dict:
    scores = by_patient(table)
    rows = [
        {
            "supports": size,
            "method": method,
            "means": {metric: Estimate.of(scores.loc[size, method][metric]) for metric in COLUMNS},
            "differences": {metric: difference(scores.loc[size], metric, method, methods[0]) for metric in PAIRED},
        }
        for size in sorted(scores.index.unique("supports"), reverse=True)
        for method in methods
        if method in scores.loc[size].index
    ]
    examples = [example for example in results.examples if example.source.group == group and example.forecasts_ms]
    return {
        "title": group,
        "rows": rows,
        "plots": error_plots(scores, methods) if rows else None,
        "examples": [(example, *example_maps(example, methods)) for example in examples],
    }
