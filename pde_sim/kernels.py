# mypy: allow-untyped-defs
"""One time step for 16 beats."""

import numpy as np
from numba import njit

from pde_sim.cell import ACTIVATED, REPOLARIZED, TIME_UNIT_MS, rates
from pde_sim.lanes import WIDTH, lanes_less, load, magnitude, multiply_add, spread, store, where_less


@njit(inline="always")
def _react(u, v, threshold, rate, span):
    du, dv = rates(u, v, threshold, rate)
    du, dv = rates(multiply_add(du, span / 2, u), multiply_add(dv, span / 2, v), threshold, rate)
    u = multiply_add(du, span, u)
    return where_less(magnitude(u), 1e-10, 0.0, u), multiply_add(dv, span, v)


@njit(inline="always")
def _finish(flow, here, older, out, at, gain, momentum):
    store(out, at, multiply_add(flow, gain, multiply_add(here - load(older, at), momentum, here)))


@njit(cache=True)
def _diffuse(starts, columns, weights, y, older, out, gain, momentum):
    for block in range(len(starts) - 1):
        for row in range(0, WIDTH, 4):
            at = (block * WIDTH + row) * WIDTH
            y0, y1, y2, y3 = load(y, at), load(y, at + WIDTH), load(y, at + 2 * WIDTH), load(y, at + 3 * WIDTH)
            f0 = f1 = f2 = f3 = spread(0.0)
            for slot in range(starts[block], starts[block + 1]):
                k = np.uint64(slot * WIDTH + row)
                k1, k2, k3 = k + np.uint64(1), k + np.uint64(2), k + np.uint64(3)
                f0 = multiply_add(load(y, columns[k] * WIDTH) - y0, weights[k], f0)
                f1 = multiply_add(load(y, columns[k1] * WIDTH) - y1, weights[k1], f1)
                f2 = multiply_add(load(y, columns[k2] * WIDTH) - y2, weights[k2], f2)
                f3 = multiply_add(load(y, columns[k3] * WIDTH) - y3, weights[k3], f3)
            _finish(f0, y0, older, out, at, gain, momentum)
            _finish(f1, y1, older, out, at + WIDTH, gain, momentum)
            _finish(f2, y2, older, out, at + 2 * WIDTH, gain, momentum)
            _finish(f3, y3, older, out, at + 3 * WIDTH, gain, momentum)


@njit(cache=True)
def step(matrix, threshold, rate, stages, share, u, new, a, b, v, lat, repol, held, coverage, now_ms, step_ms):
    starts, columns, weights = matrix
    span = step_ms / 2 / TIME_UNIT_MS
    levels = u[held] + coverage * (1 - u[held])
    for node in range(len(threshold)):
        at = node * WIDTH
        x, w = _react(load(u, at), load(v, at), spread(threshold[node]), spread(rate[node]), span)
        store(new, at, x)
        store(v, at, w)
    new[held] = levels
    y, older = new, new
    for stage in range(len(stages)):
        out = b if stage % 2 else a
        _diffuse(starts, columns, weights, y, older, out, stages[stage, 0], stages[stage, 1])
        out[held] = levels
        y, older = out, y
    rising = excited = 0
    for node in range(len(threshold)):
        at = node * WIDTH
        x, before = load(new, at), load(u, at)
        x = multiply_add(load(y, at) - x, share, x)
        x, w = _react(x, load(v, at), spread(threshold[node]), spread(rate[node]), span)
        store(new, at, x)
        store(v, at, w)
        first = load(lat, at)
        waiting = lanes_less(1e30, first)
        rising |= waiting & lanes_less(before + 2e-4 * step_ms, x)
        excited |= lanes_less(0.01, x)
        if waiting & lanes_less(ACTIVATED, x):
            crossing = where_less(ACTIVATED, x, now_ms + step_ms * (ACTIVATED - before) / (x - before), first)
            store(lat, at, where_less(1e30, first, crossing, first))
        if ~waiting & lanes_less(x, REPOLARIZED) & ~lanes_less(before, REPOLARIZED):
            old = load(repol, at)
            crossing = where_less(x, REPOLARIZED, now_ms + step_ms * (REPOLARIZED - before) / (x - before), old)
            store(repol, at, where_less(first, now_ms, where_less(1e30, old, crossing, old), old))
    new[held] = levels
    return rising, excited
