"""The cell model of Aliev and Panfilov (1996). The potential is 100 u - 80 mV, and v is the recovery variable."""

from typing import Any

from numba.extending import register_jitable

GAIN = 8.0
HEALTHY_THRESHOLD = 0.15
UNEXCITABLE_THRESHOLD = 0.5
RECOVERY_FLOOR = 0.002
RECOVERY_GAIN = 0.2
RECOVERY_OFFSET = 0.3
TIME_UNIT_MS = 12.9

REST_MV = -80.0
AMPLITUDE_MV = 100.0
ACTIVATED = (-30.0 - REST_MV) / AMPLITUDE_MV
REPOLARIZED = (-70.0 - REST_MV) / AMPLITUDE_MV
DURATIONS_MS = (60.0, 1500.0)  # the action potentials that `duration_scale_for` can give

# A healthy front is u = 1 / (1 + exp(-t / UPSTROKE_MS)) at any speed, so its length scale is speed * UPSTROKE_MS.
UPSTROKE_MS = TIME_UNIT_MS / (GAIN * (UNEXCITABLE_THRESHOLD - HEALTHY_THRESHOLD))


@register_jitable
def rates(u: Any, v: Any, threshold: Any, recovery_threshold: Any, recovery_rate: Any) -> tuple[Any, Any]:
    """du/dt and dv/dt per model time unit, for floats, arrays or lanes."""
    du = u * (GAIN * (u - threshold) * (1.0 - u) - v)
    # The equation keeps u at or above 0; abs keeps a mesh's undershoot beside a stimulus away from the pole.
    pace = RECOVERY_FLOOR + RECOVERY_GAIN * v / (abs(u) + RECOVERY_OFFSET)
    return du, recovery_rate * pace * (GAIN * u * (1.0 + recovery_threshold - u) - v)


def diffusivity_mm2_ms(speed_m_s: Any) -> Any:
    """The diffusivity at which a planar front crosses healthy tissue at this speed, recovery neglected."""
    return speed_m_s**2 * TIME_UNIT_MS / (2 * GAIN * (UNEXCITABLE_THRESHOLD - HEALTHY_THRESHOLD) ** 2)


def duration_scale_for(duration_ms: Any) -> Any:
    """The `duration_scale` at which healthy tissue takes this long from activation to repolarisation."""
    return duration_ms / 323.9 + 0.0083 + 3.74 / duration_ms  # fitted to this model's planar waves
