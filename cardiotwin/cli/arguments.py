"""Argument types that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, _ActionsContainer

from cardiotwin.methods.registry import EVALUATIONS


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def whole(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def add_evaluations(parser: ArgumentParser) -> None:
    text = f"tissues that pvh tries (default {EVALUATIONS})"
    parser.add_argument("--evaluations", type=count, default=EVALUATIONS, metavar="N", help=text)


def add_intrinsic(parser: _ActionsContainer, text: str) -> None:
    parser.add_argument("--intrinsic", type=float, nargs="?", const=0.0, metavar="MS", help=f"{text} (default 0)")
