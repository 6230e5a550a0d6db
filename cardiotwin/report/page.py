"""`report.html`: one page that needs no network."""

from dataclasses import dataclass

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import colormaps
from matplotlib.colors import Colormap, to_hex

from cardiotwin.files import Sites
from cardiotwin.report.raster import View
from cardiotwin.twin.summary import Study
from cardiotwin.twin.twin import Twin

MAX_SCATTER_POINTS = 1500
ISOCHRONE_MS = 10


@dataclass(frozen=True)
class Figure:
    title: str
    images: list[str]
    limits: tuple[float, float]
    unit: str
    legend: list[str]  # colours from low to high


def render_report(twin: Twin) -> str:
    axes, sites_mm = twin.study.view_axes, twin.study.sites_mm
    views = [
        View(twin.mesh, axes),
        View(twin.mesh, axes * [[-1], [-1], [1]]),
        View(twin.mesh, axes[[0, 2, 1]] * [[1], [-1], [1]]),
    ]

    def figure(
        title: str, values: np.ndarray, colours: Colormap, top: float, unit: str, marks_mm: np.ndarray
    ) -> Figure:
        images = [view.image(values, colours, (0, top), marks_mm) for view in views]
        return Figure(title, images, (0, top), unit, [to_hex(colour) for colour in colours(np.linspace(0, 1, 96))])

    beat = twin.forecast(Sites(sites_mm[:1], np.zeros(1, int), np.zeros(1), ("example",)), lat_only=True)
    bands = int(np.nanmax(beat.lat_ms, initial=0) // ISOCHRONE_MS) + 1
    speed = twin.tissue["conduction_velocity"]
    figures = [
        figure("Scar probability", twin.tissue["scar_probability"], colormaps["cividis"], 1, "", sites_mm),
        figure("Conduction velocity", speed, colormaps["viridis"], _round_up(speed, 0.1), "m/s", sites_mm),
        figure(
            "Activation, paced from the ring (grey: not activated)",
            beat.lat_ms[0],
            colormaps["rainbow_r"].resampled(max(bands, 2)),
            bands * ISOCHRONE_MS,
            "ms",
            sites_mm[:1],
        ),
    ]
    if beat.lat_low_ms is not None and beat.lat_high_ms is not None:
        half_width = (beat.lat_high_ms - beat.lat_low_ms)[0] / 2
        title = "Half-width of that beat's 90% interval"
        figures.append(figure(title, half_width, colormaps["magma_r"], _round_up(half_width, 5), "ms", sites_mm[:1]))
    environment = Environment(loader=PackageLoader("cardiotwin", "report"), autoescape=True, undefined=StrictUndefined)
    points, top_ms = _scatter(twin.study)
    template = environment.get_template("report.html")
    return template.render(summary=twin.summary, notes=beat.notes, figures=figures, points=points, top_ms=top_ms)


def _round_up(values: np.ndarray, step: float) -> float:
    """A top for a scale, which a few extreme values do not stretch."""
    known = np.append(values[np.isfinite(values)], 0)
    return round(step * (np.quantile(known, 0.99) // step + 1), 6)


def _scatter(study: Study) -> tuple[list[list[float]], float]:
    """Measured and held-out times in hundredths of the axes' length, and that length."""
    pairs = np.column_stack([study.measured_ms, study.held_out_ms])
    top_ms = _round_up(pairs, 20)
    return np.clip(100 * pairs[:: len(pairs) // MAX_SCATTER_POINTS + 1] / top_ms, 0, 100).round(1).tolist(), top_ms
