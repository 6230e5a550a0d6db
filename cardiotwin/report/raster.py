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

SIZE_PX = 440
NO_VALUE_GREY = 0.62
MARKER_PX = 7


class View:
    """An orthographic view, in which any values on the nodes can be drawn. `axes` are right, into the page, and up."""

    def __init__(self, mesh: Mesh, axes: np.ndarray) -> None:
        modelled = mesh.points_mm[mesh.modelled] @ axes.T
        self._axes, self._middle = axes, (modelled.min(axis=0) + modelled.max(axis=0)) / 2
        self._px_per_mm = 0.96 * SIZE_PX / np.ptp(modelled, axis=0).max()
        projected = self._project(mesh.points_mm)
        triangle, weights, self._depth = _rasterise(projected, mesh.triangles.astype(np.int64), SIZE_PX)
        self._covered = triangle >= 0
        self._nodes, self._weights = mesh.triangles[triangle[self._covered]], weights[self._covered]
        a, b, c = projected[self._nodes.T]
        self._light = 0.5 + 0.5 * abs(unit(np.cross(b - a, c - a)) @ unit(np.array([0.25, 0.3, 1.0])))

    def image(self, values: np.ndarray, colours: Colormap, limits: tuple[float, float], marks_mm: np.ndarray) -> str:
        """A PNG as a data URL, with a ring on each mark that is in sight."""
        shown = (values[self._nodes] * self._weights).sum(axis=1)
        colour = colours((shown - limits[0]) / (limits[1] - limits[0]))[:, :3]
        pixels = np.ones((SIZE_PX, SIZE_PX, 3))
        pixels[self._covered] = np.where(np.isnan(shown)[:, None], NO_VALUE_GREY, colour) * self._light[:, None]
        rows, columns = np.ogrid[:SIZE_PX, :SIZE_PX]
        for column, row, depth in self._project(marks_mm):
            radius = np.hypot(rows - row, columns - column)
            if depth < self._depth[radius < 2].min(initial=np.inf) + 5 * self._px_per_mm:
                pixels[radius < MARKER_PX], pixels[radius < MARKER_PX - 2] = 0, 1
        file = BytesIO()
        Image.fromarray(np.uint8(255 * pixels)).save(file, "png", compress_level=3)
        return "data:image/png;base64," + b64encode(file.getvalue()).decode()

    def _project(self, points_mm: np.ndarray) -> np.ndarray:
        """Column, row and depth, in pixels."""
        right, away, up = ((points_mm @ self._axes.T - self._middle) * self._px_per_mm).T
        return np.column_stack([SIZE_PX / 2 + right, SIZE_PX / 2 - up, away])


@njit(cache=True)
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
