"""Finds the blocks of rows that a wave has reached. The rest hold exact zeros, so skipping them changes nothing."""

from typing import Any

import numpy as np
from numba import njit

from pde_sim.caching import CAN_CACHE
from pde_sim.lanes import WIDTH, lanes_less, load
from pde_sim.layout import Slices

ASLEEP, AWAKE, REACHED = range(3)  # an awake block borders on a reached one, which has held a value other than 0


@njit(cache=CAN_CACHE)
def list_blocks(status: np.ndarray) -> tuple[np.ndarray, int, int]:
    """A list of the reached blocks, then the awake ones, with room for all; and where those two parts end."""
    blocks, count = np.empty(len(status), np.int64), 0
    for wanted in (REACHED, AWAKE):
        reached_count = count
        for block in range(len(status)):
            if status[block] == wanted:
                blocks[count], count = block, count + 1
    return blocks, reached_count, count


@njit(cache=CAN_CACHE)
def wake(y: np.ndarray, slices: Slices, status: np.ndarray, blocks: np.ndarray, first: int, count: int) -> int:
    """Appends the neighbours of those in blocks[first:count] that `y` has reached, and returns the new count."""
    block_size = len(y) // len(status)
    per_slot = 1 if slices.diagonal else WIDTH
    for block in blocks[first:count]:
        if status[block] == REACHED:
            continue
        nonzero = 0
        for at in range(block * block_size, (block + 1) * block_size, WIDTH):
            nonzero |= lanes_less(0.0, abs(load(y, at)))
        if not nonzero:
            continue
        status[block] = REACHED
        for column in slices.columns[slices.starts[block] * per_slot : slices.starts[block + 1] * per_slot]:
            row: Any = np.int64(column)  # signed
            for end in (row - WIDTH, row - 1) if slices.diagonal else (row, row):
                other = min(max(end // WIDTH, 0), len(status) - 1)
                if status[other] == ASLEEP:
                    status[other], blocks[count], count = AWAKE, other, count + 1
    return count
