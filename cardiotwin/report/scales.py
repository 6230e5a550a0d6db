"""From values to colours."""

from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.ticker import MaxNLocator

CLINICAL, COLOUR_BLIND_SAFE = "clinical", "viridis_r"
RED_TO_PURPLE = LinearSegmentedColormap.from_list(
    CLINICAL, ["#e3170d", "#ff8c00", "#ffe600", "#37c837", "#16d2dc", "#1e5aff", "#a420d8"]
)
SMOOTH_COLOURS, LEAST_BANDS, MAX_BANDS = 96, 7, 60
USUAL_BANDS_MS = (10.0, 5.0, 2.0, 1.0)
TAIL_SHARE = 0.01  # of the values may lie beyond either end, so that a few extreme ones do not stretch a scale


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    colours: tuple[str, ...]  # in equal steps from low to high
    band: float = 0.0  # the width of each colour, where they are isochrones

    @classmethod
    def fixed(cls, low: float, high: float, palette: str, band: float = 0.0) -> "Scale":
        count = round((high - low) / band) if band else SMOOTH_COLOURS
        colours = (RED_TO_PURPLE if palette == CLINICAL else colormaps[palette])(np.linspace(0, 1, count))
        return cls(float(low), float(high), tuple(map(to_hex, colours)), float(band))

    @classmethod
    def over(cls, values: np.ndarray, palette: str, step: float, *, low: float | None = None) -> "Scale":
        """With ends that are multiples of `step`."""
        return cls.fixed(*limits(values, step, low), palette)

    @classmethod
    def isochrones(cls, times_ms: np.ndarray, palette: str, band_ms: float | None) -> "Scale":
        """From the very earliest time, so that the site of origin has a band of its own."""
        if band_ms is None:
            span_ms = np.ptp(limits(times_ms, 1))
            band_ms = next((ms for ms in USUAL_BANDS_MS if span_ms >= LEAST_BANDS * ms), USUAL_BANDS_MS[-1])
        earliest_ms = min(times_ms[np.isfinite(times_ms)], default=0.0)
        low, high = limits(times_ms, band_ms, band_ms * float(earliest_ms // band_ms))
        if high - low > MAX_BANDS * band_ms:
            return cls.isochrones(times_ms, palette, 2 * band_ms)
        return cls.fixed(low, high, palette, band_ms)

    @classmethod
    def differences(cls, values: np.ndarray, step: float) -> "Scale":
        top = limits(abs(values), step, 0)[1]
        return cls.fixed(-top, top, "RdBu_r")

    def colour_of(self, value: float) -> str:
        index = int((value - self.low) / (self.high - self.low) * len(self.colours))
        return self.colours[min(max(index, 0), len(self.colours) - 1)]


def limits(values: np.ndarray, step: float, low: float | None = None) -> tuple[float, float]:
    known = values[np.isfinite(values)]
    least, most = np.quantile(known, [TAIL_SHARE, 1 - TAIL_SHARE]).tolist() if len(known) else (0.0, 0.0)
    low = step * (least // step) if low is None else low
    return round(low, 6), round(max(step * -(-most // step), low + step), 6)


def ticks(low: float, high: float) -> list[float]:
    found = np.round(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high), 6) + 0.0
    return found[(found >= low) & (found <= high)].tolist()
