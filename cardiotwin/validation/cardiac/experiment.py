"""Scores every method on new pacing sites, new scars and new hearts."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from cardiotwin.comparison.cases import Case, virtual_case
from cardiotwin.comparison.output import open_output, summary_text, write_results
from cardiotwin.comparison.runner import METRICS, Source, run_comparison
from cardiotwin.comparison.statistics import by_patient
from cardiotwin.methods.registry import EVALUATIONS, PAPER_NETWORKS, Options
from cardiotwin.training.paper_task import DENSE
from cardiotwin.validation.cardiac import claims, settings
from cardiotwin.validation.cardiac.training import train_network

GROUPS = {
    claims.NEW_SITES: settings.TRAINING,
    claims.NEW_SCARS: settings.NEW_SCARS,
    claims.NEW_HEARTS: settings.NEW_HEARTS,
}
SIZES = (1, 2, 3, 4, 5)
NOTES = (
    "Three hearts with five scars each are split 9/3/3 into training, validation and test settings. Six more hearts "
    "are new. No test beat is paced from a training site.",
    "Supports are noise-free beats at 3,000 points. As published, the four networks see the first five frames of "
    "each query; meta and pvh get only its pacing site.",
    "meta is the shipped model, trained on 950 other hearts. The networks are trained on the nine settings, and "
    "single-gru on the first alone.",
    "pvh is costly. It runs on three settings of each group with five supports, and on the first of each with fewer.",
)


def validate(
    out: Path,
    seed: int,
    retrain: bool,
    steps: int | None,
    evaluations: int = EVALUATIONS,
    sizes: Sequence[int] = SIZES,
    per_group: int | None = None,
) -> dict:
    """Writes the table and the report into `out`, and resumes from it. The last three arguments make it smaller."""
    store = open_output(out)
    methods = {}
    for name in PAPER_NETWORKS:
        shipped = Path(__file__).with_name(f"{name}.safetensors")
        methods[name] = Options(train_network(name, out / "training", steps) if retrain else shipped)
    methods |= {"pvh": Options(evaluations=evaluations), "meta": Options()}
    sources = [
        Source(setting.name, partial(_cases, setting, seed), group, partial(_fits, rank, max(sizes)))
        for group, members in GROUPS.items()
        for rank, setting in enumerate(members[:per_group])
    ]
    results = run_comparison(sources, methods, sizes, store)
    table = results.table
    verdicts = claims.judge(table)
    lines = [f"{claim['verdict'].capitalize()}. {claim['claim']}: {claim['evidence']}." for claim in verdicts]
    write_results(out, results, [*methods], "The paper's cardiac experiment", [*NOTES, *lines])
    groups = {group: table[table["group"] == group] for group in GROUPS}
    for group, rows in groups.items():
        print(group, summary_text(rows), "", sep="\n")
    print(*results.problems, *lines, sep="\n")
    by_size = {group: {str(size): _means(rows, size) for size in sizes} for group, rows in groups.items()}
    seen, unseen = (by_size[group][str(max(sizes))] for group in (claims.NEW_SITES, claims.NEW_SCARS))
    return {"seen": seen, "unseen": unseen, "by_group": by_size, "claims": verdicts}


def _cases(setting: settings.Setting, seed: int) -> tuple[list[Case], list[str]]:
    case = virtual_case(np.random.default_rng(seed), settings.unseen_beats(setting, seed), DENSE)
    return [replace(case, shows_first_frames=True)], []


def _fits(rank: int, largest_size: int, method: str, size: int) -> bool:
    return method != "pvh" or rank < (3 if size == largest_size else 1)


def _means(table: pd.DataFrame, size: int) -> dict[str, dict[str, float]]:
    means = by_patient(table).loc[size].groupby("method")[METRICS].mean()
    return {str(method): json.loads(row.dropna().to_json()) for method, row in means.iterrows()}
