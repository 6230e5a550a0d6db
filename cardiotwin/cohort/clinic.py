"""A virtual clinical study: a sinus map and a paced one, with voltage and imaging, and more beats as the truth."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from cardiotwin.anatomy.graph import spread_evenly
from cardiotwin.cohort import signs
from cardiotwin.cohort.patient import (
    LEFT_ENDOCARDIUM,
    RIGHT_ENDOCARDIUM,
    VirtualHeart,
    VirtualPatient,
    pace_heart,
    random_heart,
)
from cardiotwin.cohort.recordings import SURFACES
from cardiotwin.errors import InputError
from cardiotwin.files import Recording
from cardiotwin.files.recordings.recording import INTRINSIC, PACED
from pde_sim import Solver, Stimulus

NOISE_MS = 2.0


@dataclass(frozen=True)
class Sources:
    sites_mm: np.ndarray  # (source, 3)
    delay_ms: np.ndarray  # (source,)


@dataclass(frozen=True)
class Clinic:
    heart: VirtualHeart
    truth: VirtualPatient  # its single paced beats
    onsets: Sources  # of its intrinsic beat

    def simulate(self, *beats: Sources) -> np.ndarray:
        """(beat, point of the truth) times of activation."""
        heart = self.heart
        stimuli = [[Stimulus(*source) for source in zip(beat.sites_mm, beat.delay_ms, strict=True)] for beat in beats]
        lat_ms = Solver(heart.points_mm, heart.tets, heart.tissue.solver_tissue).run(stimuli, lat_only=True).lat_ms
        return lat_ms[:, KDTree(heart.points_mm).query(self.truth.points_mm)[1]]

    def map(
        self,
        rng: np.random.Generator,
        name: str,
        lat_ms: np.ndarray,
        points: int,
        paced: Sources | None,
        layers: tuple[int, ...] = SURFACES,
    ) -> Recording:
        """By a roving catheter, on a clock of its own. No scar is tagged: its points have a voltage and no time."""
        rows = rng.permutation(np.flatnonzero(np.isin(self.truth.layer, layers)))[:points]
        points_mm = self.truth.points_mm[rows].astype(float)
        measured_ms = lat_ms[rows] + rng.normal(0, NOISE_MS, len(rows)) - rng.uniform(0, 80)
        voltage_mv = signs.bipolar_mv(rng, self.truth, points_mm)
        seen = Recording(name, np.full(3, np.nan), points_mm, measured_ms, bipolar_mv=voltage_mv, rhythm=INTRINSIC)
        if paced is None:
            return seen
        others = {"other_sites_mm": paced.sites_mm[1:], "other_delays_ms": paced.delay_ms[1:]}
        return replace(seen, rhythm=PACED, site_mm=paced.sites_mm[0], **others)  # type: ignore[arg-type]


def random_clinic(seed: int, index: int) -> Clinic:
    """Two ventricles. In half of the patients the left bundle is blocked, so that only the right one has onsets."""
    rng = np.random.default_rng([seed, index])
    while True:
        with suppress(InputError):  # a random shape may fall apart
            heart = random_heart(rng)
            everywhere = np.ones(len(heart.points_mm), bool)
            if heart.anatomy.coordinates.chambers == 2 and (
                truth := pace_heart(rng, heart, heart.anatomy, everywhere, recovery_share=0)
            ):
                return Clinic(heart, truth, _onsets(rng, heart))


def _onsets(rng: np.random.Generator, heart: VirtualHeart) -> Sources:
    healthy = heart.tissue.speed_m_s > 0.6 * np.median(heart.tissue.speed_m_s)
    counts = {LEFT_ENDOCARDIUM: rng.integers(3, 6) * (rng.random() < 0.5), RIGHT_ENDOCARDIUM: rng.integers(2, 4)}
    sites_mm = []
    for layer, count in counts.items():
        candidates_mm = rng.permutation(heart.points_mm[healthy & (heart.layer == layer)])[:12]
        sites_mm += [*candidates_mm[spread_evenly(candidates_mm, int(count))]] if len(candidates_mm) else []
    delay_ms = rng.uniform(0, 20, len(sites_mm))
    return Sources(np.array(sites_mm), delay_ms - delay_ms.min())
