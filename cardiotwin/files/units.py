"""Length units, and which one a heart of a given size must be in."""

import numpy as np

from cardiotwin.errors import InputError

MM_PER_UNIT = {"um": 0.001, "mm": 1.0, "cm": 10.0, "m": 1000.0}
# The range for cm stops early, because a rat's heart in mm measures about 20.
_HEART_SIZES = {"um": (40e3, 250e3), "mm": (40.0, 250.0), "cm": (5.0, 16.0), "m": (0.04, 0.25)}
MAX_VENTRICLES_MM = 160.0  # across; dilated ventricles stay below it
UNIT_REMEDY = (
    "Give the unit (um, mm, cm or m) as `unit` in patient.toml, or as --unit where the mesh is given directly."
)


def unit_name(text: str) -> str:
    return text.strip().casefold().replace("\N{GREEK SMALL LETTER MU}", "u")


def size_of(points: np.ndarray) -> float:
    """The largest distance across the points, nearly: two sweeps, so that their pose does not matter."""
    end = points[np.argmax(np.linalg.norm(points - points.mean(axis=0), axis=1))]
    return float(np.linalg.norm(points - end, axis=1).max())


def infer_unit(source: object, size: float) -> str:
    for unit, (smallest, largest) in _HEART_SIZES.items():
        if smallest <= size <= largest:
            return unit
    raise InputError(f"{source}: the mesh is {size:.4g} across, which leaves its length unit in doubt. {UNIT_REMEDY}")
