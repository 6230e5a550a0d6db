"""What a mesh file says of its own anatomy, and how far the shape bears it out."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

SURFACE_LABELS = ("epi", "lv_epi", "rv_epi", "endo", "lv_endo", "rv_endo")
MIN_AGREEMENT = 0.75  # with the shape; labels below it are swapped, partial or mean something else


@dataclass(frozen=True)
class Labels:
    """Masks by name, over the nodes of the wall's boundary: `SURFACE_LABELS`, `base`, `lv` and `rv`."""

    points_mm: np.ndarray
    masks: Mapping[str, np.ndarray]

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points_mm)

    def at(self, points_mm: np.ndarray, *groups: tuple[str, ...]) -> list[np.ndarray]:
        """For each group of names, whether the node nearest each point has one of them."""
        nearest, unlabelled = self._tree.query(points_mm)[1], np.zeros(len(self.points_mm), bool)
        return [np.any([self.masks.get(name, unlabelled) for name in group], axis=0)[nearest] for group in groups]

    def surfaces(self, skin_mm: np.ndarray, sheltered: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The endocardium and the epicardium among these points, if both are labelled and the shape agrees."""
        inner, outer, base = self.at(skin_mm, SURFACE_LABELS[3:], SURFACE_LABELS[:3], ("base",))
        inner, outer = inner & ~outer, outer & ~inner & ~base
        agree = _mostly(sheltered, inner) and _mostly(inner, sheltered) and _mostly(outer, ~sheltered)
        return (inner, outer) if agree else None

    def cavities(self, inner_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The left and the right endocardium among these points, if both are labelled."""
        left, right = self.at(inner_mm, ("lv_endo",), ("rv_endo",))
        return (left, right & ~left) if min(left.mean(), (right & ~left).mean()) > 0.1 else None

    def swaps(self, first_mm: np.ndarray, second_mm: np.ndarray) -> bool | None:
        """Whether the first of two cavities is the right one; None if the ventricles' labels do not tell."""
        # The septum usually counts as left ventricle, so only part of the right cavity's lining is labelled right.
        sides = [self.at(points_mm, ("rv",), ("lv",)) for points_mm in (first_mm, second_mm)]
        first, second = (right.mean() if "rv" in self.masks else 1 - left.mean() for right, left in sides)
        return bool(first > second) if min(first, second) < 0.1 and max(first, second) > 0.3 else None


def _mostly(mask: np.ndarray, where: np.ndarray) -> bool:
    return bool(where.any() and mask[where].mean() > MIN_AGREEMENT)
