"""Cardiac digital twins from a heart mesh and a few paced recordings. For research, not a medical device."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cardiotwin.errors import InputError
    from cardiotwin.files import Mesh, Patient, Recording, Sites, read_patient, read_sites
    from cardiotwin.methods.personalize import personalize, refit
    from cardiotwin.storage import load_twin, save_twin
    from cardiotwin.twin.twin import Forecast, Twin

__all__ = [
    "Forecast",
    "InputError",
    "Mesh",
    "Patient",
    "Recording",
    "Sites",
    "Twin",
    "load_twin",
    "personalize",
    "read_patient",
    "read_sites",
    "refit",
    "save_twin",
]
_HOMES = ("errors", "files", "twin.twin", "storage", "methods.personalize")  # lightest first


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line starts without torch."""
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := import_module(f"{__name__}.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
