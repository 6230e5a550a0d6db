"""Open the viewer in a browser: personalise, click to pace, check the twin and plan."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from cardiotwin.cli.arguments import count


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("twin", type=Path, nargs="?", metavar="TWIN", help="a twin or a patient folder to start with")
    parser.add_argument("--port", type=count, metavar="N", help="default: the first free one from 8501")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


def run(options: Namespace) -> None:
    from cardiotwin.viewer.server import serve

    serve(options.twin, options.port, not options.no_browser)
