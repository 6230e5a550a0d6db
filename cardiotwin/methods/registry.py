"""The methods by name. Each is imported only when chosen."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from cardiotwin.errors import InputError

if TYPE_CHECKING:
    from cardiotwin.anatomy import Heart
    from cardiotwin.files import Recording
    from cardiotwin.twin.forecasters import Forecaster

METHODS = ("meta", "population", "distance")


class Method(Protocol):
    @property
    def model_version(self) -> str | None: ...

    @property
    def adapts(self) -> bool:
        """Whether the recordings change the result."""

    def fit(self, recordings: Sequence[Recording]) -> Forecaster: ...


def prepare_method(name: str, heart: Heart, model: Path | None) -> Method:
    if name not in METHODS:
        raise InputError(f"there is no method {name!r}. Choose one of {', '.join(METHODS)}.")
    if name == "distance":
        from cardiotwin.methods.distance import DistanceLine

        return DistanceLine(heart)
    from cardiotwin.methods.meta import Network

    return Network(heart, model, adapts=name == "meta")
