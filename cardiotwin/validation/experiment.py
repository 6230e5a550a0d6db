"""What an experiment offers to the command: models to train, their scores, and pages to read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from cardiotwin.validation.weights import Job

TRAINING_SEEDS = (0, 1, 2)  # the first one's weights are shipped
Load = Callable[[str], Any]  # a job's name to its trained model
Metrics = dict[str, float]
Results = dict[str, Any]  # what --json stores


@dataclass(frozen=True)
class Scorecard:
    """One model's metrics per split, such as `seen` and `unseen`; the same again for each family or system."""

    splits: dict[str, Metrics]
    parts: dict[str, dict[str, Metrics]] = field(default_factory=dict)


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


@dataclass(frozen=True)
class Claim:
    statement: str
    holds: bool
    evidence: str


@dataclass(frozen=True)
class Picture:
    title: str
    png: bytes


@dataclass
class Page:
    claims: list[Claim] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)


class Experiment:
    name: str
    description: str  # the protocol, with the choices that the paper leaves open
    repeated: Sequence[str] = ()  # the models that are trained from three seeds
    needs_seeds = False  # its claims rest on their stored figures
    parts_key = "by_family"

    @property
    def models(self) -> Sequence[str]:
        raise NotImplementedError

    def jobs(self, model: str) -> dict[str, Job]:
        raise NotImplementedError

    def score(self, model: str, load: Load, seed: int) -> Scorecard:
        raise NotImplementedError

    def fine_tune(self, model: str, load: Load, seed: int) -> Scorecard | None:
        return None

    def present(self, results: Results, load: Load, seed: int) -> Page:
        """May add findings of its own to `results`."""
        raise NotImplementedError


def mean_of_parts(parts: dict[str, dict[str, Metrics]]) -> Scorecard:
    first = next(iter(parts.values()))
    splits = {
        split: {name: sum(part[split][name] for part in parts.values()) / len(parts) for name in metrics}
        for split, metrics in first.items()
    }
    return Scorecard(splits, parts)


def at_most(statement: str, value: float, limit: float) -> Claim:
    return Claim(statement, value <= limit, f"{value:.3g} against {limit:.3g}")


def cell(value: float | None, published: float | None = None, digits: int = 2) -> str:
    ours = "" if value is None else f"{value:.{digits}f}"
    return ours if published is None else f"{ours} [{published:.3g}]"


def seed_table(results: Results, metric: str, digits: int = 2) -> list[Table]:
    """The stored runs of the models that were trained more than once, if any."""
    rows = [
        [model, *(cell(card["splits"]["unseen"][metric], digits=digits) for card in stored["seeds"].values())]
        for model, stored in results["stored"].items()
        if "seeds" in stored
    ]
    header = ["Model", *(f"Seed {seed}" for seed in TRAINING_SEEDS)]
    return [Table(f"Unseen {metric} by training seed", header, rows, "Stored figures.")] if rows else []
