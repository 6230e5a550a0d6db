"""Draws a heart without a display or OpenGL."""

from base64 import b64encode
from io import BytesIO

import numpy as np
from matplotlib.colors import Colormap
from numba import njit
from PIL import Image

from cardiotwin.anatomy.coordinates import unit
from cardiotwin.anatomy.grid import lattice_points_within
from cardiotwin.files import Mesh
from cardiotwin.report.panels import DISC, LATE, MISSING, UNEXCITABLE
from pde_sim.caching import CAN_CACHE

SIZE_PX = 440
NO_VALUE_GREY = 0.62
MARKER_PX = 7
DOT_PX = 5
HIDDEN_BEHIND_MM = 3


class View:
    """An orthographic view, in which any values on the nodes can be drawn. `axes` are right, into the page, and up."""

    def __init__(self, mesh: Mesh, axes: np.ndarray, normals: np.ndarray | None = None) -> None:
        """With the nodes' `normals`, the shading is smooth."""
        modelled = mesh.points_mm[mesh.modelled] @ axes.T
        self._axes, self._middle = axes, (modelled.min(axis=0) + modelled.max(axis=0)) / 2
        self._px_per_mm = 0.96 * SIZE_PX / np.ptp(modelled, axis=0).max()
        projected = self._project(mesh.points_mm)
        triangle, weights, self._depth = _rasterise(projected, mesh.triangles.astype(np.int64), SIZE_PX)
        self._covered = triangle >= 0
        self._nodes, self._weights = mesh.triangles[triangle[self._covered]], weights[self._covered]
        light = unit(np.array([0.25, 1.0, -0.3])) @ axes
        if normals is None:
            a, b, c = mesh.points_mm[self._nodes.T]
            facing = unit(np.cross(b - a, c - a)) @ light
        else:
            facing = self._sample(normals @ light)
        self._light = 0.5 + 0.5 * abs(facing)

    def image(self, values: np.ndarray, colours: Colormap, limits: tuple[float, float], marks_mm: np.ndarray) -> str:
        """A PNG as a data URL, with a ring on each mark that is in sight."""
        return data_url(self.pixels(values, colours, limits, marks_mm))

    def pixels(
        self,
        values: np.ndarray,
        colours: Colormap,
        limits: tuple[float, float],
        marks_mm: np.ndarray,
        band: float = 0.0,
        zones: np.ndarray | None = None,
    ) -> np.ndarray:
        """(row, column, 3) bytes, with a line every `band`, and hatching where `zones` is above 0."""
        shown = self._sample(values)
        colour = colours((shown - limits[0]) / (limits[1] - limits[0]))[:, :3]
        colour[np.isnan(shown)] = NO_VALUE_GREY
        if band:
            level = np.full((SIZE_PX, SIZE_PX), np.nan)
            level[self._covered] = np.floor((shown.clip(*limits) - limits[0]) / band)
            steps = [abs(np.diff(level, axis=axis, append=np.nan)) > 0 for axis in (0, 1)]
            colour[np.logical_or(*steps)[self._covered]] *= 0.6
        if zones is not None:
            rows, columns = np.nonzero(self._covered)
            colour[(self._sample(zones) > 0) & np.isfinite(shown) & ((columns - rows) % 9 < 3)] = 1
        pixels = np.full((SIZE_PX, SIZE_PX, 3), 255, np.uint8)
        pixels[self._covered] = 255 * colour * self._light[:, None]
        rows, columns = np.ogrid[:SIZE_PX, :SIZE_PX]
        for column, row, depth in self._project(marks_mm):
            squared = (rows - row) ** 2 + (columns - column) ** 2
            if depth < self._depth[squared < 4].min(initial=np.inf) + 5 * self._px_per_mm and (
                self._covered[squared < 4 * MARKER_PX**2].any()  # else it is on a part that is not shown
            ):
                pixels[squared < MARKER_PX**2], pixels[squared < (MARKER_PX - 2) ** 2] = 0, 255
        return pixels

    def add_dots(self, pixels: np.ndarray, points_mm: np.ndarray, kinds: np.ndarray, colours: np.ndarray) -> None:
        """Those that are in sight, each in the shape of its kind. `colours` (dot, 3) are bytes, for the discs."""
        down, right = np.mgrid[-2 * DOT_PX : 2 * DOT_PX + 1, -2 * DOT_PX : 2 * DOT_PX + 1]
        round_, square, diamond = np.hypot(down, right), np.maximum(abs(down), abs(right)), abs(down) + abs(right)
        black, white = np.zeros_like(colours), np.full_like(colours, 255)
        layers = [
            (DISC, round_ < DOT_PX, black),
            (DISC, round_ < DOT_PX - 1.2, colours),
            (MISSING, abs(round_ - DOT_PX + 1) < 2, black),
            (MISSING, abs(round_ - DOT_PX + 1) < 1, white),
            (UNEXCITABLE, square <= DOT_PX, white),
            (UNEXCITABLE, square < DOT_PX, black),
            (LATE, diamond <= DOT_PX + 3, black),
            (LATE, diamond <= DOT_PX + 1, white),
        ]
        column, row, depth = self._project(points_mm).T
        column, row = np.rint([column, row]).astype(int).clip(0, SIZE_PX - 1)
        nearest = self._depth[row, column]
        in_sight = (depth < nearest + HIDDEN_BEHIND_MM * self._px_per_mm) & np.isfinite(nearest)
        for kind, shape, colour in layers:
            dots = np.flatnonzero(in_sight & (kinds == kind))[:, None]
            rows, columns = (
                (row[dots] + down[shape]).clip(0, SIZE_PX - 1),
                (column[dots] + right[shape]).clip(0, SIZE_PX - 1),
            )
            pixels[rows, columns] = colour[dots]

    def _sample(self, values: np.ndarray) -> np.ndarray:
        """Per covered pixel, from the corners that have a value, if they weigh half or more."""
        corners = values[self._nodes]
        weights = self._weights * np.isfinite(corners)
        known = np.einsum("pc->p", weights)
        return np.einsum("pc,pc->p", np.nan_to_num(corners), weights) / np.where(known < 0.5, np.nan, known)

    def _project(self, points_mm: np.ndarray) -> np.ndarray:
        """Column, row and depth, in pixels."""
        right, away, up = ((points_mm @ self._axes.T - self._middle) * self._px_per_mm).T
        return np.column_stack([SIZE_PX / 2 + right, SIZE_PX / 2 - up, away])


def data_url(pixels: np.ndarray) -> str:
    file = BytesIO()
    Image.fromarray(pixels).save(file, "png", compress_level=3)
    return "data:image/png;base64," + b64encode(file.getvalue()).decode()


@njit(cache=CAN_CACHE)
def _rasterise(points: np.ndarray, triangles: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per pixel: the nearest triangle, its corners' weights, and its depth."""
    nearest, weights, depth = np.full((size, size), -1), np.zeros((size, size, 3)), np.full((size, size), np.inf)
    for index in range(len(triangles)):
        a, b, c = points[triangles[index, 0]], points[triangles[index, 1]], points[triangles[index, 2]]
        for column, row, to_b, to_c in lattice_points_within(a, b, c):
            here = a[2] + to_b * (b[2] - a[2]) + to_c * (c[2] - a[2])
            if here < depth[row, column]:
                nearest[row, column], depth[row, column] = index, here
                weights[row, column, 0], weights[row, column, 1], weights[row, column, 2] = 1 - to_b - to_c, to_b, to_c
    return nearest, weights, depth
