"""The report's pictures."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from torch import Tensor

from cardiotwin.validation.experiment import Picture

WIDTH = 11  # inches
TRUTH_COLOUR, FORECAST_COLOUR = np.array([0.1, 0.45, 0.9]), np.array([0.9, 0.55, 0.1])  # together: white


def _picture(title: str, figure: Figure) -> Picture:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=100, bbox_inches="tight")
    return Picture(title, png.getvalue())


def strips(title: str, rows: Mapping[str, np.ndarray], times: Sequence[int] | None = None) -> Picture:
    """Each row is (frame, y, x, rgb)."""
    tiles = np.pad(np.stack(list(rows.values())), [(0, 0), (0, 0), (0, 1), (0, 1), (0, 0)], constant_values=1)
    count, frames, side = tiles.shape[:3]
    figure = Figure((WIDTH, WIDTH * count / frames))
    axes = figure.add_subplot()
    mosaic = tiles.transpose(0, 2, 1, 3, 4).reshape(count * side, frames * side, 3).clip(0, 1)
    axes.imshow(mosaic, extent=(-0.5, frames - 0.5, count - 0.5, -0.5))
    axes.set_xticks(range(frames), [str(time) for time in times or range(frames)], fontsize=8)
    axes.set_yticks(range(count), list(rows), fontsize=8)
    axes.tick_params(length=0)
    axes.set_frame_on(False)
    return _picture(title, figure)


def overlay(forecast: Tensor, truth: Tensor) -> np.ndarray:
    return forecast.numpy()[..., None] * FORECAST_COLOUR + truth.numpy()[..., None] * TRUTH_COLOUR


def signed(field: Tensor, limit: float) -> np.ndarray:
    """Rows count up from the floor."""
    return colormaps["RdBu_r"](field.flip(-2).numpy() / (2 * limit) + 0.5)[..., :3]


def curves(title: str, lines: Mapping[str, Mapping[int, float]], x_label: str, y_label: str) -> Picture:
    figure = Figure((WIDTH / 2, 3.2))
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    for name, points in lines.items():
        axes.plot(list(points), list(points.values()), ".--" if name == "published" else ".-", label=name)
    axes.set_ylim(bottom=0)
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.legend(frameon=False, fontsize=8)
    return _picture(title, figure)


def clusters(title: str, maps: Mapping[str, np.ndarray], labels: np.ndarray) -> Picture:
    figure = Figure((WIDTH, 3.5))
    for axes, (name, points) in zip(figure.subplots(1, len(maps), squeeze=False)[0], maps.items(), strict=True):
        for label in dict.fromkeys(labels):
            axes.scatter(*points[labels == label].T, s=8, label=label)
        axes.set(title=name, xticks=[], yticks=[])
        axes.legend(frameon=False, fontsize=8)
    return _picture(title, figure)


def ode_panels(
    system: str,
    seen: Tensor,
    truth: Tensor,
    paths: Mapping[str, Tensor],
    errors: Mapping[str, Mapping[str, np.ndarray]],
) -> Picture:
    figure = Figure((WIDTH, 3))
    left, right = figure.subplots(1, 2)
    left.plot(range(-len(seen), 0), seen, ".", color="grey", markersize=2)
    left.plot(truth, color="black", linewidth=2.5, label="truth")
    for index, (model, path) in enumerate(paths.items()):
        left.plot(path, linewidth=1, label=model, color=f"C{index}")
        for place, runs in enumerate(errors[model].values()):
            right.plot(np.full(len(runs), place + 0.12 * (index - len(paths) / 2)), runs, "o", color=f"C{index}", ms=4)
        right.set_xticks(range(len(errors[model])), list(errors[model]))
    left.set(xlabel="Step", ylabel="First coordinate")
    left.legend(frameon=False, fontsize=8, ncols=2)
    right.set(ylabel="Error at the last step", ylim=(0, None))
    return _picture(f"{system}: a forecast in the second shifted set, and each training seed's error", figure)
