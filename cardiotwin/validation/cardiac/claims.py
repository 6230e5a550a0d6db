"""The paper's claims, each judged from paired differences."""

from collections.abc import Sequence

import pandas as pd

from cardiotwin.comparison.statistics import Estimate, by_patient, difference
from cardiotwin.validation.cardiac.settings import TRAINING

NEW_SITES, NEW_SCARS, NEW_HEARTS = "New pacing sites", "New scars", "New hearts"
NEURAL_BASELINES = ("global-gru", "single-gru", "instance-gru")
FOUND_FROM_DICE = 0.5


def judge(table: pd.DataFrame) -> list[dict[str, str]]:
    """At the largest support size. A verdict is `holds`, `fails`, or `open` where the interval holds zero."""
    size = table["supports"].max()
    groups = {group: by_patient(rows).loc[size] for group, rows in table.groupby("group", sort=False)}
    claims = []
    for group in (NEW_SITES, NEW_SCARS, NEW_HEARTS):
        for rival in (*NEURAL_BASELINES, "pvh"):
            gain = difference(groups[group], "mse", rival, "meta-gru")
            claims.append(_claim(f"{group}: meta-gru has a lower MSE than {rival}", [gain], f"by {_text(gain, 4)}"))

    dice = {name: Estimate.of(rows["scar_dice"]) for name, rows in groups[NEW_SCARS].groupby("method")}
    dice = {name: dice[name] for name in ("meta-gru", *NEURAL_BASELINES)}
    margins = [
        Estimate((found.mean - FOUND_FROM_DICE) * (1 if name == "meta-gru" else -1), found.margin, found.count)
        for name, found in dice.items()
    ]
    evidence = ", ".join(f"{name} {_text(found, 2)}" for name, found in dice.items())
    text = f"Of the networks, only meta-gru places a new scar (Dice above {FOUND_FROM_DICE})"
    claims.append(_claim(text, margins, evidence))

    single = groups[NEW_SITES].loc["single-gru", "mse"]
    own, others = single[TRAINING[0].name], single.drop(TRAINING[0].name)
    evidence = f"MSE {own:.4f} there, {_text(Estimate.of(others), 4)} on the other training settings"
    claims.append(_claim("single-gru works only on its own setting", [Estimate.of(others - own)], evidence))

    seconds = table[table["supports"] == size].groupby("method")["adapt_seconds"].mean()
    ratio = Estimate(seconds["pvh"] / seconds["meta-gru"] - 100, 0, 1)
    evidence = f"{seconds['meta-gru']:.3g} s against {seconds['pvh']:.3g} s"
    return [*claims, _claim("meta-gru adapts over a hundred times faster than pvh", [ratio], evidence)]


def _claim(text: str, positive_if_true: Sequence[Estimate], evidence: str) -> dict[str, str]:
    verdict = {1: "holds", 0: "open", -1: "fails"}[min(estimate.sign for estimate in positive_if_true)]
    return {"claim": text, "verdict": verdict, "evidence": evidence}


def _text(estimate: Estimate, digits: int) -> str:
    return f"{estimate.mean:.{digits}f} ± {estimate.margin:.{digits}f}"
