"""What every recording reader takes and gives."""

from dataclasses import dataclass

import numpy as np

from cardiotwin.files.meshes.mesh import Mesh

DEFAULT_RATE_HZ = 1000.0


@dataclass(frozen=True)
class Context:
    """What the rest of the patient folder says about a recording."""

    mesh: Mesh
    stimulus_ms: float  # NaN if not known
    sample_rate_hz: float | None
    needs_times: bool = True  # else voltages or scar tags will do

    def sample_step_ms(self, stored_hz: np.ndarray | None, suffix: str) -> tuple[float, tuple[str, ...]]:
        """By the user's rate, else the file's, else the default; with a note unless it is the user's."""
        if self.sample_rate_hz:
            return 1000 / self.sample_rate_hz, ()
        stated = [] if stored_hz is None else stored_hz[np.isfinite(stored_hz) & (stored_hz > 0)]
        rate_hz = float(stated[0]) if len(stated) else DEFAULT_RATE_HZ
        return 1000 / rate_hz, (f"Took the sample rate of {suffix} recordings to be {rate_hz:g} Hz.",)


@dataclass(frozen=True, eq=False)
class Measurements:
    """A file's own points and times, not yet checked against the mesh. The columns are those of `Recording`."""

    points_mm: np.ndarray  # [point, 3]
    nodes: np.ndarray  # [point]; -1 for a point given by its coordinates
    lat_ms: np.ndarray  # [point], on the file's clock
    repolarization_ms: np.ndarray
    silent: np.ndarray
    bipolar_mv: np.ndarray
    notes: tuple[str, ...] = ()
    site_mm: np.ndarray | None = None  # if the file names its own
    stimulus_ms: float = np.nan  # likewise
    rejected_count: int = 0  # points that are left out above, as they are evidence of nothing
