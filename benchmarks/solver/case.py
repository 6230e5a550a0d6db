"""What every solver is asked, and how it answers. Runs in each solver's environment, so it needs only numpy."""

import json
import resource
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

TIME_UNIT_MS = 12.9


@dataclass(frozen=True)
class Case:
    """A slab at rest, except that it starts fully excited in a ball, which is held so for `hold_ms`."""

    size_mm: list[float]
    along_m_s: float
    across_m_s: float
    fibre: list[float]
    centre_mm: list[float]
    radius_mm: float
    duration_ms: float
    hold_ms: float = 0.0
    spacing_mm: float = 1.0

    @classmethod
    def load(cls, folder: Path) -> "Case":
        return cls(**json.loads((folder / "case.json").read_text()))

    def save(self, folder: Path, points_mm: np.ndarray, tets: np.ndarray) -> None:
        (folder / "case.json").write_text(json.dumps(asdict(self)))
        np.savez(folder / "mesh.npz", points_mm=points_mm, tets=tets)

    def excited(self, points_mm: np.ndarray) -> np.ndarray:
        return np.linalg.norm(points_mm - np.array(self.centre_mm), axis=-1) <= self.radius_mm

    @property
    def diffusivities_mm2_ms(self) -> np.ndarray:
        """Along and across, from speed = sqrt(2 K D / 12.9) (0.5 - a)."""
        return np.square([self.along_m_s, self.across_m_s]) * TIME_UNIT_MS / (2 * 8 * 0.35**2)


def answer(folder: Path, points_mm: np.ndarray, lat_ms: np.ndarray, **figures: float) -> None:
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    np.savez(folder / "answer.npz", points_mm=points_mm, lat_ms=lat_ms, peak_gb=peak_bytes / 1e9, **figures)


def crossing_ms(u: np.ndarray, frame_ms: float) -> np.ndarray:
    """Interpolated activation times from frames (frames, nodes); NaN where there is no upward crossing."""
    after, nodes = (u > 0.5).argmax(axis=0), np.arange(u.shape[1])
    high, low = u[after, nodes], u[after - 1, nodes]
    return np.where(after > 0, (after - (high - 0.5) / np.where(after > 0, high - low, 1)) * frame_ms, np.nan)
