"""Small charts as inline SVG. They take the page's text colour, so they suit the viewer and paper alike."""

import numpy as np
from markupsafe import Markup
from matplotlib.colors import to_rgb

from cardiotwin.anatomy.segments import SEGMENT_BOUNDS, SEGMENT_NAMES, Segments
from cardiotwin.report.maps import Map
from cardiotwin.report.panels import Dots
from cardiotwin.report.raster import NO_VALUE_GREY
from cardiotwin.report.scales import ticks
from cardiotwin.report.templates import templates

MAX_SCATTER_POINTS = 1500
PLOT_WIDTH = 200
TEMPLATES = templates("report")
GREY = "#" + f"{round(255 * NO_VALUE_GREY):02x}" * 3
RINGS = ((0.75, 1.0, "basal"), (0.5, 0.75, "mid"), (0.25, 0.5, "apical"), (0.0, 0.25, "apex"))


def legend(drawn: Map, dots: Dots | None = None) -> Markup:
    scale = drawn.scale
    marks = [((tick - scale.low) / (scale.high - scale.low), tick) for tick in ticks(scale.low, scale.high)]
    return _chart("legend", drawn, marks, GREY, dots.keys if dots else {})


def bullseye(drawn: Map, segments: Segments) -> Markup:
    """The mean in each AHA segment or, where the walls cannot be told apart, in each ring."""
    assert drawn.in_muscle is not None
    if segments.oriented:
        names = [f"{number} {name}" for number, name in enumerate(SEGMENT_NAMES, 1)]
        parts = [*zip(SEGMENT_BOUNDS, names, segments.means(drawn.in_muscle), strict=True)]
    else:
        known, parts = np.isfinite(drawn.in_muscle), []
        for inner, outer, name in RINGS:
            values = drawn.in_muscle[known & (segments.radius >= inner) & (segments.radius <= outer)]
            parts.append(((inner, outer, 0, 360), name, values.mean() if len(values) else np.nan))
    return _chart("bullseye", drawn, [_sector(drawn, *part) for part in parts], segments.oriented)


def scatter(x_ms: np.ndarray, y_ms: np.ndarray, x_title: str, y_title: str) -> Markup:
    """With the line on which both agree."""
    pairs = np.column_stack([x_ms, y_ms])
    pairs = pairs[np.isfinite(pairs).all(axis=1)]
    span = 20 * (pairs.min(initial=0) // 20), 20 * (pairs.max(initial=0) // 20 + 1)
    shown = pairs[:: len(pairs) // MAX_SCATTER_POINTS + 1]
    return _plot("scatter", shown, span, span, x_title, y_title, PLOT_WIDTH)


def action_potential(time_ms: np.ndarray, potential_mv: np.ndarray) -> Markup:
    points = np.column_stack([time_ms, potential_mv])
    return _plot("trace", points, (0, time_ms[-1]), (-90, 30), "Time from the stimulus (ms)", "Potential (mV)", 84)


def _plot(
    kind: str,
    points: np.ndarray,
    x_span: tuple[float, float],
    y_span: tuple[float, float],
    x_title: str,
    y_title: str,
    height: int,
) -> Markup:
    def across(x: np.ndarray | list[float]) -> list[float]:
        return np.interp(np.array(x), x_span, (0, PLOT_WIDTH)).round(1).tolist()

    def down(y: np.ndarray | list[float]) -> list[float]:
        return np.interp(np.array(y), y_span, (height, 0)).round(1).tolist()

    x_ticks, y_ticks = ticks(*x_span), ticks(*y_span)
    axes = {
        "width": PLOT_WIDTH,
        "height": height,
        "x": {"title": x_title, "ticks": [*zip(across(x_ticks), x_ticks, strict=True)]},
        "y": {"title": y_title, "ticks": [*zip(down(y_ticks), y_ticks, strict=True)]},
    }
    return _chart(kind, axes, [*zip(across(points[:, 0]), down(points[:, 1]), strict=True)])


def _sector(drawn: Map, bounds: tuple[float, ...], name: str, value: float) -> dict[str, object]:
    inner, outer, start, end = bounds

    def place(radius: float, degrees: float) -> str:
        return f"{100 * radius * np.cos(np.radians(degrees)):.1f} {-100 * radius * np.sin(np.radians(degrees)):.1f}"

    def arc(radius: float, *degrees: float) -> str:
        sweep = int(degrees[0] > degrees[-1])
        steps = (f"A{100 * radius} {100 * radius} 0 0 {sweep} {place(radius, angle)}" for angle in degrees[1:])
        return place(radius, degrees[0]) + "".join(steps)

    middle, known = (start + end) / 2, np.isfinite(value)
    colour = drawn.scale.colour_of(value) if known else GREY
    join = "M" if end - start == 360 else "L"
    return {
        "name": name,
        "path": f"M{arc(outer, start, middle, end)}{join}{arc(inner, end, middle, start)}Z",
        "centre": place((inner + outer) / 2 if inner else 0, middle),
        "colour": colour,
        "ink": "#000" if np.dot(to_rgb(colour), (0.3, 0.59, 0.11)) > 0.5 else "#fff",
        "text": f"{value:.{drawn.digits}f}" if known else "",
    }


def _chart(name: str, *arguments: object) -> Markup:
    return getattr(TEMPLATES.get_template("charts.html").module, name)(*arguments)
