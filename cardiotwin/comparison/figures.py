"""The report's plots and maps, as data URLs."""

from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from cardiotwin.comparison.runner import Example
from cardiotwin.comparison.statistics import Estimate
from cardiotwin.files import Mesh
from cardiotwin.report.raster import View

MAP_COLOURS = colormaps["rainbow_r"].resampled(16)
REACH_MM = 9.0  # farther from every scored point, a map is grey


def error_plots(scores: pd.DataFrame, methods: Sequence[str]) -> str:
    """Error against support size, and against the time spent adapting."""
    figure = Figure((10, 3.8), layout="constrained")
    by_size, by_time = figure.subplots(1, 2, sharey=True)
    for index, method in enumerate(methods):
        sizes = scores[scores.index.get_level_values("method") == method].groupby("supports")
        estimates = {size: Estimate.of(rows["lat_mae_ms"]) for size, rows in sizes}
        means, margins = ([getattr(e, part) for e in estimates.values()] for part in ("mean", "margin"))
        style = {"color": f"C{index}", "marker": "osD^v<>PX"[index % 9], "markersize": 5}
        nudged = np.array([*estimates]) + 0.03 * (index - len(methods) / 2)
        by_size.errorbar(nudged, means, margins, label=method, elinewidth=0.6, **style)  # type: ignore[arg-type]
        by_time.plot(sizes["adapt_seconds"].mean(), means, **style)  # type: ignore[arg-type]
    by_size.set(xlabel="Supports", ylabel="Activation error (ms)", xticks=scores.index.unique("supports"))
    by_size.set_ylim(0, 1.15 * scores["lat_mae_ms"].groupby(["supports", "method"]).mean().max())
    by_time.set(xlabel="Time to adapt (s)", xscale="log")
    for axes in (by_size, by_time):
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right upper", frameon=False)
    file = BytesIO()
    figure.savefig(file, format="png", dpi=130)
    return "data:image/png;base64," + b64encode(file.getvalue()).decode()


def example_maps(example: Example, methods: Sequence[str]) -> tuple[dict[str, list[str]], tuple[float, float]]:
    """Two opposite views of the true beat and of each forecast, all drawn from the same points; and their scale."""
    heart, beat = example.case.heart, example.case.queries[0]
    mesh, axes = Mesh.from_arrays(*heart.wall.tetrahedra(0.3)), heart.view_axes()
    views = View(mesh, axes), View(mesh, axes * [[-1], [-1], [1]])
    gap_mm, nearest = KDTree(beat.points_mm).query(mesh.points_mm)
    timed = np.isfinite(beat.lat_ms)
    limits = 10 * np.floor(np.nanmin(beat.lat_ms) / 10), 10 * (np.nanquantile(beat.lat_ms, 0.99) // 10 + 1)
    maps = {"Truth" if example.case.against_truth else "Measured": beat.lat_ms[timed]}
    maps |= {method: example.forecasts_ms[method] for method in methods if method in example.forecasts_ms}
    row = np.cumsum(timed)[nearest] - 1
    shown = timed[nearest] & (gap_mm < REACH_MM)
    images = {
        name: [
            view.image(np.where(shown, times[row], np.nan), MAP_COLOURS, limits, beat.site_mm[None]) for view in views
        ]
        for name, times in maps.items()
    }
    return images, limits
