"""Reproduce an experiment of the two papers behind the model, and set the figures beside the published ones."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from cardiotwin.cli.arguments import count, whole
from cardiotwin.errors import InputError

TASKS = ("gravity-16", "mixed-physics", "turbulent-flow", "disentanglement", "cardiac")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("task", type=str.lower, choices=TASKS, metavar="TASK", help=", ".join(TASKS))
    parser.add_argument("--seed", type=whole, default=0, metavar="N", help="of the test data (default 0)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    parser.add_argument("--out", type=Path, metavar="DIR", help="for the report (default cardiotwin-validation/TASK)")
    parser.add_argument("--models", type=str.lower, nargs="+", default=[], metavar="NAME", help="default: all")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--train", action="store_true", help="train from scratch into --out; run again to resume")
    source.add_argument("--weights", type=Path, metavar="DIR", help="score the `weights` folder of an earlier --train")
    parser.add_argument("--steps", type=count, metavar="N", help="with --train, in place of each recipe's length")


def run(options: Namespace) -> None:
    if options.steps and not options.train:
        raise InputError("--steps: sets the length of training. Add --train, or leave it out.")
    if options.seed >= 2**32:
        raise InputError(f"--seed: {options.seed} is too large. Give a number below {2**32}.")
    if options.task == "cardiac" and (options.models or options.weights):
        raise InputError("cardiac: always runs all of its own models. Leave out --models and --weights.")
    if options.json and options.json.suffix.lower() != ".json" and options.json.exists():
        raise InputError(f"{options.json}: exists and would be replaced. Give --json a name that ends in .json.")
    from cardiotwin.files.atomic import atomic_file, check_output_file

    if options.json:
        check_output_file(options.json)
    out = options.out or Path("cardiotwin-validation", options.task)
    if options.task == "cardiac":
        from cardiotwin.validation import cardiac

        results = cardiac.validate(out, options.seed, options.train, options.steps)
    else:
        from cardiotwin.validation.run import validate

        results = validate(
            options.task, out, options.seed, options.train, options.steps, options.models, options.weights
        )
    if options.json:
        with atomic_file(options.json) as temporary:
            temporary.write_text(json.dumps(results, indent=1) + "\n", "utf-8")
