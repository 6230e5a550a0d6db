"""Train a network on a cohort. Run it again to resume."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from cardiotwin.cli.arguments import count, whole
from cardiotwin.methods.registry import PAPER_NETWORKS


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--cohort", type=Path, required=True, metavar="DIR", help="made by `cardiotwin cohort`")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the checkpoint, log and model")
    parser.add_argument(
        "--method",
        type=str.lower,
        choices=["meta", "pvh", *PAPER_NETWORKS],
        default="meta",
        help="whose network to train; pvh's is its scar prior (default meta)",
    )
    parser.add_argument("--clues", action="store_true", help="train only how meta weighs voltage and imaging")
    parser.add_argument("--steps", type=count, default=3000, metavar="N", help="default 3000")
    parser.add_argument("--seed", type=whole, default=0, metavar="N", help="default 0")
    parser.add_argument("--start-from", type=Path, metavar="MODEL", help="a model to train further")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="default cpu")
    parser.add_argument("--workers", type=count, metavar="N", help="CPU processes (default: one per core, up to 4)")


def run(options: Namespace) -> None:
    from cardiotwin.training.run import train_model

    path, scores = train_model(
        options.cohort,
        options.out,
        options.steps,
        options.seed,
        options.start_from,
        options.device,
        options.workers,
        options.method,
        options.clues,
    )
    for name, value in scores.items():
        print(f"{name:22} {value:.3f}")
    print(f"Use the model with: cardiotwin personalize --method {options.method} --model {path}")
