"""Make virtual patients to train on. Run it again to resume or to add more."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from cardiotwin.cli.arguments import count, whole


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the cohort's folder")
    parser.add_argument("--patients", type=count, default=200, metavar="N", help="size of the cohort (default 200)")
    parser.add_argument("--seed", type=whole, default=0, metavar="N", help="default 0")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--workers", type=count, metavar="N", help="local processes (default: one per core)")
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask cluster at this address")


def run(options: Namespace) -> None:
    from cardiotwin.cohort.store import make_cohort

    cohort = make_cohort(options.out, options.patients, options.seed, options.workers, options.scheduler)
    print(f"{options.out}: {len(cohort.training)} patients for training, {len(cohort.validation)} for validation")
