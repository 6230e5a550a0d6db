"""The methods by name. Each is imported only when chosen."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cardiotwin.errors import InputError

if TYPE_CHECKING:
    from cardiotwin.anatomy import Heart
    from cardiotwin.files import Recording
    from cardiotwin.network.clues import Clues
    from cardiotwin.twin.forecasters import Forecaster

PAPER_NETWORKS = ("meta-gru", "global-gru", "single-gru", "instance-gru")
METHODS = ("meta", "pvh", "eikonal", "population", "distance", *PAPER_NETWORKS)
EVALUATIONS = 100


@dataclass(frozen=True)
class Options:
    model: Path | None = None  # in place of the shipped weights
    evaluations: int = EVALUATIONS  # this and the rest are for `pvh`
    journal: Path | None = None  # keeps the evaluations, so that an interrupted fit resumes
    on_evaluation: Callable[[], object] | None = None


class Method(ABC):
    model_version: str | None = None
    adapts = True  # whether the recordings change the result
    weighs_clues = False  # whether voltage and imaging do
    solver_calls = 0  # beats simulated so far

    @abstractmethod
    def fit(self, recordings: Sequence[Recording]) -> Forecaster: ...

    def informed(self, clues: Clues) -> Method:
        return self

    def for_held_out(self) -> Method:
        """What makes the many fits that estimate the error."""
        return self


def prepare_method(name: str, heart: Heart, options: Options) -> Method:
    match name:
        case "meta" | "population":
            from cardiotwin.methods.meta import Network

            return Network(heart, options.model, adapts=name == "meta")
        case "pvh":
            from cardiotwin.methods.pvh import VirtualHeartSearch

            return VirtualHeartSearch(heart, options)
        case "eikonal":
            from cardiotwin.methods.eikonal import EikonalFit

            return EikonalFit(heart)
        case "distance":
            from cardiotwin.methods.distance import DistanceLine

            return DistanceLine(heart)
        case _ if name in PAPER_NETWORKS:
            from cardiotwin.methods.paper import PaperNetwork

            return PaperNetwork(heart, name, options.model)
    raise InputError(f"there is no method {name!r}. Choose one of {', '.join(METHODS)}.")
