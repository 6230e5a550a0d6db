"""One time step: half a step of reaction, a Chebyshev step of diffusion, and the other half (Strang splitting).

State arrays are flat. In a batch a vector holds one node's 16 beats; for a single beat it holds 16 nodes.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from numba import njit

from pde_sim.caching import CAN_CACHE
from pde_sim.cell import ACTIVATED, AMPLITUDE_MV, REPOLARIZED, REST_MV, TIME_UNIT_MS, rates
from pde_sim.frontier import list_blocks, wake
from pde_sim.lanes import WIDTH, gather, lanes_less, load, multiply_add, spread, store, where_less
from pde_sim.layout import Slices

prange: Any = numba.prange

NEVER_MS = 1e30
NEGLIGIBLE = 1e-6  # u below this becomes 0: tissue ahead of the wave is skipped, and denormal numbers never arise
AT_REST = 1e-3
RISING_PER_MS = 2e-4


class State(NamedTuple):
    u: np.ndarray
    next_u: np.ndarray
    v: np.ndarray
    even_stage: np.ndarray
    odd_stage: np.ndarray
    lat_ms: np.ndarray  # NEVER_MS until the crossing
    repolarization_ms: np.ndarray
    status: np.ndarray  # (blocks,) see `frontier`


@njit(cache=CAN_CACHE, nogil=True)
def step(
    state: State,
    slices: Slices,
    cells: np.ndarray,
    stages: np.ndarray,
    share: float,
    held: np.ndarray,
    levels: np.ndarray,
    now_ms: float,
    step_ms: float,
) -> tuple[int, int, int]:
    """Fills `next_u`, keeping the entries `held` at `levels`.

    Returns three masks with a bit per lane: a node activated for the first time, one that never has is rising, and
    one is not at rest.
    """
    u, next_u, v, even_stage, odd_stage, lat_ms, repolarization_ms, status = state
    blocks, reached, count = list_blocks(status)
    unheld = u[held]
    _hold(u, held, levels)
    _begin_step(blocks[:count], u, v, cells, step_ms, next_u)
    _hold(u, held, unheld)  # `u` stays the state before the stimulus, for crossings and frames
    _hold(next_u, held, levels)
    y, older = next_u, next_u
    for stage in range(len(stages)):
        out = odd_stage if stage % 2 else even_stage
        count = wake(y, slices, status, blocks, reached, count)
        gain, momentum = stages[stage, 0], stages[stage, 1]
        arguments = blocks[:count], slices.starts, slices.columns, slices.weights, y, older, gain, momentum, out
        if len(u) > cells.shape[1]:
            _diffuse_batch(*arguments)
        else:
            _diffuse_single(slices.diagonal, *arguments)
        _hold(out, held, levels)
        y, older = out, y
    signs = np.empty(count, np.int64)
    _end_step(blocks, u, v, cells, y, share, now_ms, step_ms, next_u, lat_ms, repolarization_ms, signs)
    _hold(next_u, held, levels)
    seen, every_lane = 0, (1 << WIDTH) - 1
    for index in range(count):
        seen |= signs[index]
    return seen & every_lane, seen >> WIDTH & every_lane, seen >> 2 * WIDTH


@njit(inline="always")
def _hold(y: np.ndarray, held: np.ndarray, levels: np.ndarray) -> None:
    for k in range(len(held)):
        y[held[k]] = levels[k]


@njit(inline="always")
def _flushed(u: Any) -> Any:
    return where_less(abs(u), NEGLIGIBLE, 0.0, u)


@njit(inline="always")
def _react(u: Any, v: Any, cells: np.ndarray, vector: int, batched: bool, step_ms: float) -> tuple[Any, Any]:
    """Half a time step by the midpoint rule."""
    if batched:
        a, b, rate = spread(cells[0, vector]), spread(cells[1, vector]), spread(cells[2, vector])
    else:
        at, rows = vector * WIDTH, cells.shape[1]
        a, b, rate = load(cells, at), load(cells, rows + at), load(cells, 2 * rows + at)
    span = step_ms / 2 / TIME_UNIT_MS
    du, dv = rates(u, v, a, b, rate)
    du, dv = rates(multiply_add(du, span / 2, u), multiply_add(dv, span / 2, v), a, b, rate)
    return _flushed(multiply_add(du, span, u)), multiply_add(dv, span, v)


@njit(cache=CAN_CACHE, parallel=True)
def _begin_step(
    blocks: np.ndarray, u: np.ndarray, v: np.ndarray, cells: np.ndarray, step_ms: float, out: np.ndarray
) -> None:
    batched = len(u) > cells.shape[1]
    per_block = WIDTH if batched else 1
    for index in prange(len(blocks)):
        for vector in range(blocks[index] * per_block, (blocks[index] + 1) * per_block):
            at = vector * WIDTH
            new_u, new_v = _react(load(u, at), load(v, at), cells, vector, batched, step_ms)
            store(out, at, new_u)
            store(v, at, new_v)


@njit(inline="always")
def _next_stage(flow: Any, y: Any, older: Any, gain: float, momentum: float) -> Any:
    return _flushed(multiply_add(flow, gain, multiply_add(y - older, momentum, y)))


@njit(cache=CAN_CACHE, parallel=True)
def _diffuse_batch(
    blocks: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    y: np.ndarray,
    older: np.ndarray,
    gain: float,
    momentum: float,
    out: np.ndarray,
) -> None:
    """Sums differences of neighbours, which float32 does far better than their values; four rows hide the latency."""
    for index in prange(len(blocks)):
        block = blocks[index]
        for row in range(0, WIDTH, 4):
            at = (block * WIDTH + row) * WIDTH
            y0, y1, y2, y3 = load(y, at), load(y, at + WIDTH), load(y, at + 2 * WIDTH), load(y, at + 3 * WIDTH)
            f0 = f1 = f2 = f3 = spread(0.0)
            for slot in range(starts[block], starts[block + 1]):
                k = slot * WIDTH + row
                k0, k1, k2, k3 = np.uint64(k), np.uint64(k + 1), np.uint64(k + 2), np.uint64(k + 3)  # no wraparound
                f0 = multiply_add(load(y, columns[k0] * WIDTH) - y0, weights[k0], f0)
                f1 = multiply_add(load(y, columns[k1] * WIDTH) - y1, weights[k1], f1)
                f2 = multiply_add(load(y, columns[k2] * WIDTH) - y2, weights[k2], f2)
                f3 = multiply_add(load(y, columns[k3] * WIDTH) - y3, weights[k3], f3)
            store(out, at, _next_stage(f0, y0, load(older, at), gain, momentum))
            store(out, at + WIDTH, _next_stage(f1, y1, load(older, at + WIDTH), gain, momentum))
            store(out, at + 2 * WIDTH, _next_stage(f2, y2, load(older, at + 2 * WIDTH), gain, momentum))
            store(out, at + 3 * WIDTH, _next_stage(f3, y3, load(older, at + 3 * WIDTH), gain, momentum))


@njit(cache=CAN_CACHE, parallel=True)
def _diffuse_single(
    diagonal: bool,
    blocks: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    y: np.ndarray,
    older: np.ndarray,
    gain: float,
    momentum: float,
    out: np.ndarray,
) -> None:
    for index in prange(len(blocks)):
        block = blocks[index]
        at = block * WIDTH
        here, flow = load(y, at), spread(0.0)
        for slot in range(starts[block], starts[block + 1]):
            there = load(y, columns[np.uint64(slot)] - WIDTH) if diagonal else gather(y, columns, slot * WIDTH)
            flow = multiply_add(there - here, load(weights, slot * WIDTH), flow)
        store(out, at, _next_stage(flow, here, load(older, at), gain, momentum))


@njit(cache=CAN_CACHE, parallel=True)
def _end_step(
    blocks: np.ndarray,
    u: np.ndarray,
    v: np.ndarray,
    cells: np.ndarray,
    last_stage: np.ndarray,
    share: float,
    now_ms: float,
    step_ms: float,
    next_u: np.ndarray,
    lat_ms: np.ndarray,
    repolarization_ms: np.ndarray,
    signs: np.ndarray,
) -> None:
    batched = len(u) > cells.shape[1]
    per_block = WIDTH if batched else 1
    for index in prange(len(signs)):
        block, seen = blocks[index], 0
        for vector in range(block * per_block, (block + 1) * per_block):
            at = vector * WIDTH
            before, start, lat = load(u, at), load(next_u, at), load(lat_ms, at)
            diffused = multiply_add(load(last_stage, at) - start, share, start)
            after, new_v = _react(diffused, load(v, at), cells, vector, batched, step_ms)
            store(next_u, at, after)
            store(v, at, new_v)

            waiting = ~lanes_less(lat, NEVER_MS)
            activated = waiting & lanes_less(ACTIVATED, after)
            rising = waiting & lanes_less(before + RISING_PER_MS * step_ms, after)
            seen = seen | activated | rising << WIDTH | lanes_less(AT_REST, after) << 2 * WIDTH
            if activated:
                crossing = _crossing_ms(before, after, ACTIVATED, now_ms, step_ms)
                store(lat_ms, at, where_less(ACTIVATED, after, where_less(lat, NEVER_MS, lat, crossing), lat))
            if ~waiting & lanes_less(after, REPOLARIZED) & ~lanes_less(before, REPOLARIZED):
                known = load(repolarization_ms, at)
                crossing = _crossing_ms(before, after, REPOLARIZED, now_ms, step_ms)
                crossing = where_less(before, REPOLARIZED, NEVER_MS, where_less(lat, now_ms, crossing, NEVER_MS))
                crossing = where_less(after, REPOLARIZED, crossing, NEVER_MS)
                store(repolarization_ms, at, where_less(known, NEVER_MS, known, crossing))
        signs[index] = seen


@njit(inline="always")
def _crossing_ms(before: Any, after: Any, level: float, now_ms: float, step_ms: float) -> Any:
    return now_ms + step_ms * (level - before) / (after - before)


@njit(cache=CAN_CACHE, nogil=True)
def sample_mv(before: np.ndarray, after: np.ndarray, fraction: float, rows: np.ndarray, out: np.ndarray) -> None:
    """Interpolates between two states (rows, lanes) into `out` (beats, probes). Row -1 is at rest."""
    weight, amplitude, rest = np.float32(fraction), np.float32(AMPLITUDE_MV), np.float32(REST_MV)
    for first in range(0, len(rows), 256):  # a tile that stays in the cache while it is transposed
        for beat in range(len(out)):
            for probe in range(first, min(first + 256, len(rows))):
                row = rows[probe]
                u = before[row, beat] + weight * (after[row, beat] - before[row, beat])
                out[beat, probe] = rest + amplitude * u if row >= 0 else rest
