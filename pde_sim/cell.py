"""The cell model of Aliev and Panfilov (1996). Potential is 100 u - 80 mV, and v is the recovery variable."""

from typing import Any

from numba.extending import register_jitable

GAIN = 8.0
HEALTHY_THRESHOLD = 0.15
RECOVERY_FLOOR = 0.002
RECOVERY_GAIN = 0.2
RECOVERY_OFFSET = 0.3
TIME_UNIT_MS = 12.9

REST_MV = -80.0
AMPLITUDE_MV = 100.0
ACTIVATED = (-30.0 - REST_MV) / AMPLITUDE_MV
REPOLARIZED = (-70.0 - REST_MV) / AMPLITUDE_MV

# A front is u = 1 / (1 + exp(-t / UPSTROKE_MS)) at any speed, so its length scale is speed * UPSTROKE_MS.
UPSTROKE_MS = TIME_UNIT_MS / (GAIN * (0.5 - HEALTHY_THRESHOLD))


@register_jitable
def rates(u: Any, v: Any, threshold: Any, recovery_rate: Any) -> tuple[Any, Any]:
    """du/dt and dv/dt per model time unit, for floats, arrays or lanes."""
    excess = u - threshold
    du = u * (GAIN * excess * (1.0 - u) - v)
    dv = recovery_rate * (RECOVERY_FLOOR + RECOVERY_GAIN * v / (u + RECOVERY_OFFSET)) * (GAIN * u * (1.0 - excess) - v)
    return du, dv


def diffusivity_mm2_ms(speed_m_s: Any) -> Any:
    """The diffusivity at which a planar front crosses healthy tissue at this speed."""
    return speed_m_s**2 * TIME_UNIT_MS / (2 * GAIN * (0.5 - HEALTHY_THRESHOLD) ** 2)
