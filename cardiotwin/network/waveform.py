"""Action potentials in a phase of their own: -1 at the foot, 0 at activation, 1 on the plateau, 2 at repolarisation."""

import numpy as np
import torch
from torch import Tensor

from pde_sim.cell import ACTIVATED, AMPLITUDE_MV, REST_MV

UPSTROKE_TAU = 3.0  # length of the phases from -1 to 0 and from 0 to 1
KNOTS = (
    -1,
    -0.6,
    -0.4,
    -0.25,
    -0.125,
    0,
    0.125,
    0.25,
    0.4,
    0.6,
    1,
    1.2,
    1.4,
    1.6,
    1.725,
    1.825,
    1.9,
    1.95,
    2,
    2.05,
    2.125,
    2.25,
)
TABLE_STEP = 0.025
TABLE_PHASES = np.arange(KNOTS[0], KNOTS[-1] + TABLE_STEP / 2, TABLE_STEP)


def generic_shape() -> Tensor:
    """(knot,) a plain action potential on the scale 0 to 1, which the network reshapes."""
    phase = torch.tensor(KNOTS)
    return torch.sigmoid(9 * phase) * torch.sigmoid(14 * (1.84 - phase))


def tabulate(at_knots: Tensor) -> Tensor:
    """(..., knot) to (..., phase) at even steps, pinned to rest at both ends and to -30 mV at activation."""
    knots = at_knots.new_tensor(KNOTS)
    pinned = torch.where(knots == 0, ACTIVATED, at_knots) * ((knots > KNOTS[0]) & (knots < KNOTS[-1]))
    hats = np.array([np.interp(TABLE_PHASES, KNOTS, row) for row in np.eye(len(KNOTS))])
    return pinned @ at_knots.new_tensor(hats)


def upstroke_ms(tau_ms: float, duration_ms: Tensor) -> Tensor:
    return (duration_ms / 3).clamp(max=UPSTROKE_TAU * tau_ms)


def recovered_after_ms(tau_ms: float, duration_ms: Tensor) -> Tensor:
    return duration_ms + (KNOTS[-1] - 2) * (duration_ms - upstroke_ms(tau_ms, duration_ms))


def potential_mv(table: Tensor, row: Tensor, since_ms: Tensor, duration_ms: Tensor, tau_ms: float) -> Tensor:
    """(time, point) from the times since activation (NaN: never), and each point's row of the table and duration."""
    upstroke = upstroke_ms(tau_ms, duration_ms)
    # The plateau is longer than the upstroke, so the phase is the lesser of the two lines.
    phase = torch.minimum(since_ms / upstroke, 1 + (since_ms - upstroke) / (duration_ms - upstroke))
    position = ((phase - KNOTS[0]) / TABLE_STEP).nan_to_num(0).clamp(0, table.shape[1] - 1.001)
    below, table_mv = position.long() + row * table.shape[1], REST_MV + AMPLITUDE_MV * table
    return torch.lerp(table_mv.take(below), table_mv.take(below + 1), position.frac())
