"""Spreads the fits over workers, keeps each result, and carries on past failures."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import asdict, dataclass, field, fields
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from cardiotwin.comparison.cases import Case
from cardiotwin.comparison.scores import Outcome, Scores, run_case
from cardiotwin.errors import InputError
from cardiotwin.files import atomic_file
from cardiotwin.methods.registry import Options
from cardiotwin.network.weights import shipped
from cardiotwin.records import fingerprint, load_record, save_record
from cardiotwin.workers import open_workers

EXAMPLES_PER_GROUP = 2
BACKLOG = 256  # fits handed out at once; bounds the patients held in memory
KEYS = ["group", "patient", "split", "method", "supports"]
METRICS = [metric.name for metric in fields(Scores)]


@dataclass(frozen=True)
class Source:
    """A patient, loaded only when its turn comes."""

    name: str
    load: Callable[[], tuple[list[Case], list[str]]]  # its cases, and remarks
    group: str = ""
    fits: Callable[[str, int], bool] = lambda method, size: True  # which of them are made


@dataclass(frozen=True)
class Example:
    """A beat to draw."""

    source: Source
    case: Case
    size: int
    forecasts_ms: dict[str, np.ndarray] = field(default_factory=dict)  # by method


@dataclass
class Results:
    rows: list[dict] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    reused: int = 0

    @property
    def table(self) -> pd.DataFrame:
        """A row per fit. One that failed has an `error` and no scores."""
        table = pd.DataFrame(self.rows, columns=[*KEYS, "scored_against", *METRICS, "error"])
        return table.sort_values(KEYS, ignore_index=True)


@dataclass(frozen=True)
class _Job:
    keys: dict
    case: Case
    options: Options
    path: Path  # of its result; named after all that the result depends on
    example: Example | None


def run_comparison(
    sources: Sequence[Source],
    methods: Mapping[str, Options],
    sizes: Sequence[int],
    store: Path,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Results:
    results = Results()
    jobs = (
        job
        for source in tqdm(sources, "patients", disable=None)
        for job in _jobs(source, methods, sizes, store, results)
        if not _reuse(job, results)
    )
    job = next(jobs, None)
    while job:  # once, unless a worker dies
        pending: dict[Future, _Job] = {}
        with open_workers(workers, scheduler) as pool:
            while job:
                try:
                    pending[pool.submit(run_case, job.case, job.keys["method"], job.keys["supports"], job.options)] = (
                        job
                    )
                except BrokenExecutor:
                    break
                _collect(pending, results, BACKLOG)
                job = next(jobs, None)
            _collect(pending, results, 0)
    return results


def _jobs(
    source: Source, methods: Mapping[str, Options], sizes: Sequence[int], store: Path, results: Results
) -> Iterator[_Job]:
    keys: dict = {"group": source.group, "patient": source.name}
    try:
        cases, remarks = source.load()
    except Exception as error:  # one patient must not stop the rest
        _fail(keys, error, results)
        return
    results.problems += [f"{source.name}: {remark}" for remark in remarks]
    available = min(len(case.supports) for case in cases)
    possible = [size for size in sizes if size <= available]
    if skipped := ", ".join(str(size) for size in sizes if size > available):
        results.problems.append(f"{source.name}: has {available} recording(s) to give as supports, not {skipped}.")
    example = None
    if possible and sum(shown.source.group == source.group for shown in results.examples) < EXAMPLES_PER_GROUP:
        results.examples.append(example := Example(source, cases[0], max(possible)))
    for split, case in enumerate(cases):
        inputs, against = fingerprint(case), "truth" if case.against_truth else "held-out"
        for method, options in methods.items():
            for size in possible:
                if source.fits(method, size):
                    name = sha256(f"{inputs} {_method_fingerprint(method, options)} {size}".encode()).hexdigest()[:24]
                    own = keys | {"split": split, "method": method, "supports": size, "scored_against": against}
                    yield _Job(own, case, options, store / f"{name}.npz", example if split == 0 else None)


def _method_fingerprint(method: str, options: Options) -> str:
    model = options.model or shipped("meta" if method == "population" else method)
    weights = sha256(model.read_bytes()).hexdigest() if model.exists() else None
    return f"{version('cardiotwin')} {method} {weights} {options.evaluations if method == 'pvh' else None}"


def _reuse(job: _Job, results: Results) -> bool:
    try:
        _keep(job, load_record(job.path, Outcome), results)
    except InputError:  # not made yet
        return False
    results.reused += 1
    return True


def _collect(pending: dict[Future, _Job], results: Results, leave: int) -> None:
    """Keeps the fits that are ready, and waits until at most `leave` are not."""
    while done := wait(pending, None if len(pending) > leave else 0, FIRST_COMPLETED).done:
        for future in done:
            job = pending.pop(future)
            if error := future.exception():
                _fail(job.keys, error, results)
                continue
            with atomic_file(job.path) as temporary:
                save_record(temporary, future.result())
            _keep(job, future.result(), results)


def _keep(job: _Job, outcome: Outcome, results: Results) -> None:
    results.rows.append(job.keys | asdict(outcome.scores))
    if job.example and job.example.size == job.keys["supports"]:
        job.example.forecasts_ms[job.keys["method"]] = outcome.example_ms


def _fail(keys: dict, error: BaseException, results: Results) -> None:
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    fit = f" ({keys['method']}, {keys['supports']} supports)" if "method" in keys else ""
    results.rows.append(keys | {"error": cause})
    results.problems.append(f"{keys['patient']}{fit} failed: {cause}")
