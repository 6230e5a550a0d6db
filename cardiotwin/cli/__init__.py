"""The `cardiotwin` command. Each subcommand is a module with `add_arguments` and `run`.

Those modules import the heavy libraries inside `run`, so that `--help` answers at once.
"""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from cardiotwin.errors import InputError

COMMANDS = (
    "demo",
    "view",
    "init",
    "check",
    "personalize",
    "forecast",
    "plan",
    "export",
    "simulate",
    "compare",
    "cohort",
    "train",
    "validate",
)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cardiotwin",
        description="Cardiac digital twins from paced recordings. For research, not a medical device.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"{__name__}.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show must not end the command
        sys.stdout.reconfigure(errors="replace")
    options = build_parser().parse_args(arguments)
    if options.command != "simulate":  # the solver times its own threads
        # torch's threads spin while they wait, which makes it ten times slower when another program holds a core.
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    try:
        options.run(options)
    except (InputError, OSError) as error:
        print(f"cardiotwin: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("cardiotwin: interrupted", file=sys.stderr)
        return 130
    return 0
