"""Where and when an unpaced beat starts: the sources whose earliest fronts best match its map."""

from dataclasses import dataclass

import numpy as np

NOISE_MS = 4.0  # errors beyond this count for ever less
# A source's delay is near the top of (measured time - its travel time): no point can fire after its front has passed.
QUANTILES = (0.4, 0.55, 0.7, 0.8, 0.87, 0.92, 0.95, 0.975)
CAUTIOUS = 2  # the last of those, which alone are tried while the other onsets are unknown


@dataclass(frozen=True)
class Thoroughness:
    most_onsets: int
    least_gain: float  # share of the misfit that a further onset must remove


# A few leave fronts long enough to show the tissue; many reproduce the beat best.
FEW, MANY = Thoroughness(10, 0.04), Thoroughness(40, 0.005)


@dataclass(frozen=True)
class Onsets:
    source: np.ndarray  # rows of the travel times
    delay_ms: np.ndarray  # on the map's clock


def find_onsets(travel_ms: np.ndarray, lat_ms: np.ndarray, how: Thoroughness = FEW) -> Onsets:
    """From each candidate's times (candidate, point), by adding the best one and then refitting each in turn."""
    travel_ms, lat_ms = travel_ms.astype(np.float32), lat_ms.astype(np.float32)
    delays_ms = np.quantile(lat_ms - travel_ms, QUANTILES, axis=1).astype(np.float32)
    errors_ms = travel_ms + delays_ms[..., None] - lat_ms  # (quantile, candidate, point)

    def others_ms(chosen: list[tuple[int, float]]) -> np.ndarray:
        arrivals = [travel_ms[source] + np.float32(delay) - lat_ms for source, delay in chosen]
        return np.min([np.full_like(lat_ms, np.inf), *arrivals], axis=0)

    def best_beside(chosen: list[tuple[int, float]], first_quantile: int) -> tuple[int, float]:
        rest_ms = others_ms(chosen)
        misfits = _misfit(np.minimum(errors_ms[first_quantile:], rest_ms))
        quantile, source = np.unravel_index(misfits.argmin(), misfits.shape)
        own_ms, delay_ms = errors_ms[first_quantile + quantile, source], delays_ms[first_quantile + quantile, source]
        shifts_ms = np.linspace(-6, 6, 25, dtype=np.float32)
        return int(source), delay_ms + shifts_ms[_misfit(np.minimum(own_ms + shifts_ms[:, None], rest_ms)).argmin()]

    chosen: list[tuple[int, float]] = []
    while len(chosen) < how.most_onsets:
        more = [*chosen, best_beside(chosen, -CAUTIOUS)]
        if chosen and _misfit(others_ms(more)) > (1 - how.least_gain) * _misfit(others_ms(chosen)):
            break
        chosen = more
    for index in [*range(len(chosen))] * 2:
        rest = chosen[:index] + chosen[index + 1 :]
        chosen[index] = min(chosen[index], best_beside(rest, 0), key=lambda one: _misfit(others_ms([*rest, one])))
    for one in chosen[::-1]:  # refitting may have made some redundant
        rest = [other for other in chosen if other is not one]
        if rest and _misfit(others_ms(rest)) < (1 + how.least_gain / 2) * _misfit(others_ms(chosen)):
            chosen = rest
    sources, delays = zip(*chosen, strict=True)
    return Onsets(np.array(sources), np.array(delays, float))


def _misfit(errors_ms: np.ndarray) -> np.ndarray:
    return np.log1p(np.square(errors_ms / NOISE_MS)).mean(axis=-1)
