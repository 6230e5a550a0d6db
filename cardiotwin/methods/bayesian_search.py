"""Bayesian optimisation that resumes: Optuna's Matern-5/2 Gaussian process with expected improvement."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import optuna

from cardiotwin.errors import InputError
from cardiotwin.files import atomic_file

RANDOM_STARTS = 5


class Journal:
    """The points and values so far of each problem, in a file if there is one."""

    def __init__(self, path: Path | None) -> None:
        self._path, self._problems = path, {}
        if path and path.exists():
            try:
                self._problems = dict(json.loads(path.read_bytes())["evaluations"])
            except (ValueError, LookupError, TypeError) as error:
                raise InputError(f"{path}: is not the journal of a pvh fit. Remove it, or name another.") from error

    def evaluations(self, problem: str) -> list[tuple[list[float], float]]:
        return self._problems.setdefault(problem, [])

    def save(self) -> None:
        if self._path:
            with atomic_file(self._path) as temporary:
                temporary.write_text(json.dumps({"evaluations": self._problems}))


def minimise(
    loss: Callable[[np.ndarray], float],
    dimensions: int,
    budget: int,
    journal: Journal,
    problem: str,
    on_evaluation: Callable[[], object] | None,
) -> np.ndarray:
    """The best point found in the cube from -1 to 1, starting at its centre. `problem` tells one loss from another."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space: dict = {f"{axis:02}": optuna.distributions.FloatDistribution(-1, 1) for axis in range(dimensions)}
    study, done = optuna.create_study(), journal.evaluations(problem)
    for index in range(budget):
        if index == len(done):
            point = _next_point(study, space, index)
            done.append((point.tolist(), loss(point)))
            journal.save()
        params = dict(zip(space, done[index][0], strict=True))
        study.add_trial(optuna.trial.create_trial(params=params, distributions=space, value=done[index][1]))
        if on_evaluation:
            on_evaluation()
    return np.array([study.best_params[axis] for axis in space])


def _next_point(study: optuna.Study, space: dict, index: int) -> np.ndarray:
    """Depends on the earlier evaluations alone, so that a resumed search is the same search."""
    if index <= RANDOM_STARTS:
        return np.random.default_rng(index).normal(0, 0.4 * (index > 0), len(space)).clip(-1, 1)
    study.sampler = optuna.samplers.GPSampler(seed=index, n_startup_trials=0)
    trial = study.ask(space)
    study.tell(trial, state=optuna.trial.TrialState.FAIL)  # it comes back with its value, as a resumed one does
    return np.array([trial.params[axis] for axis in space])
