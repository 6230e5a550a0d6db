"""Scores a model on a cohort's validation hearts: by setting, by amount of data, and with parts taken out."""

import argparse
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import torch

from cardiotwin.cohort.recordings import STANDARD_PROTOCOLS, SURFACES, VOLUME, Protocol
from cardiotwin.cohort.store import open_cohort
from cardiotwin.network.basis import GROUPS
from cardiotwin.network.model import MetaModel
from cardiotwin.network.weights import load_model, shipped
from cardiotwin.training.task import score_protocol

SOCK = STANDARD_PROTOCOLS["sock"]
ROVING = Protocol(3, 100, SURFACES, same_points=False)
TABLES = {
    "settings": STANDARD_PROTOCOLS
    | {
        "sock, no scar tags": replace(SOCK, scar="blank"),
        "sock, electrodes on scar left out": replace(SOCK, scar="omitted"),
        "catheter, both endocardia": replace(ROVING, layers=SURFACES[1:]),
        "catheter, left endocardium": replace(ROVING, layers=SURFACES[1:2]),
    },
    "beats": {str(beats): replace(SOCK, beats=beats) for beats in (1, 2, 3, 5, 10)},
    "points": {str(points): replace(ROVING, points=points, layers=VOLUME) for points in (20, 60, 200, 600, 3000)},
}


def ablations(path: Path) -> Iterator[tuple[str, MetaModel, AbstractContextManager]]:
    """Parts are taken out of the trained model, which is not trained again."""
    torch.manual_seed(0)
    yield "untrained: clock and closed-form step alone", MetaModel(), nullcontext()
    network = load_model(path, MetaModel(), "meta").network
    local = network.closed_form.gain_exponents.new_tensor([group.regions > 1 for group in GROUPS]).nonzero()
    network.closed_form.log_scales.data[local] = -9
    yield "closed-form step with no regional terms", network, nullcontext()
    yield (
        "one round, not three",
        load_model(path, MetaModel(), "meta").network,
        patch("cardiotwin.network.model.ROUNDS", 1),
    )
    network = load_model(path, MetaModel(), "meta").network
    for head in (network.decoder.site_head, network.decoder.front_head):
        head[-1].weight.data.zero_()
    yield "no learned corrections of the clock", network, nullcontext()


def print_row(name: str, scores: dict[str, float]) -> None:
    print(f"| {name} | {scores['lat_mae_ms']:.1f} | {scores['coverage']:.2f} | {scores['scar_dice']:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--model", type=Path, default=shipped("meta"))
    parser.add_argument("--tables", nargs="+", choices=[*TABLES, "ablations"], default=[*TABLES, "ablations"])
    options = parser.parse_args()
    patients, network = open_cohort(options.cohort).validation, load_model(options.model, MetaModel(), "meta").network
    for table in options.tables:
        print(f"\n| {table} ({len(patients)} hearts) | Error (ms) | Coverage | Scar Dice |\n|---|---|---|---|")
        for name, protocol in TABLES.get(table, {}).items():
            print_row(name, score_protocol(network, patients, protocol))
        for name, ablated, context in ablations(options.model) if table == "ablations" else ():
            with context:
                print_row(name, score_protocol(ablated, patients, SOCK))


if __name__ == "__main__":
    main()
