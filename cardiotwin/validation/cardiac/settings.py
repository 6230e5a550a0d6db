"""The experiment's tasks. A setting is one heart with one pattern of scar; its series are beats from many sites."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count

import numpy as np

from cardiotwin.cohort.patient import VirtualHeart, VirtualPatient, pace_heart, random_heart
from cardiotwin.cohort.tissue import random_tissue
from cardiotwin.errors import InputError

SEED = 2023
SCAR_SHARE = (0.04, 0.25)
TRAINING_BEATS, TEST_BEATS, PROBES = 50, 16, 600


@dataclass(frozen=True)
class Setting:
    heart: int
    scar: int

    @property
    def name(self) -> str:
        return f"heart{self.heart + 1}-scar{self.scar + 1}"


# Three hearts with five scars each, split 9/3/3. Scar by scar, so that any first three lie on different hearts.
TRAINING = [Setting(heart, scar) for scar in range(3) for heart in range(3)]
VALIDATION = [Setting(heart, 3) for heart in range(3)]
NEW_SCARS = [Setting(heart, 4) for heart in range(3)]
NEW_HEARTS = [Setting(heart, 0) for heart in range(3, 9)]


def training_beats(setting: Setting) -> VirtualPatient:
    return _paced(setting, [SEED], TRAINING_BEATS, probes=1, parity=0)


def unseen_beats(setting: Setting, seed: int) -> VirtualPatient:
    """From other sites than any training beat."""
    return _paced(setting, [SEED, 1 + seed], TEST_BEATS, PROBES, parity=1)


def _paced(setting: Setting, seed: list[int], beats: int, probes: int, parity: int) -> VirtualPatient:
    heart, rng = _scarred_heart(setting), np.random.default_rng([setting.heart, setting.scar, *seed])
    nodes = np.arange(len(heart.points_mm)) % 2 == parity
    while not (patient := pace_heart(rng, heart, heart.anatomy, nodes, beats, probes, recovery_share=1)):
        pass  # too small a stimulus; the next draw has another
    return patient


def _scarred_heart(setting: Setting) -> VirtualHeart:
    """A heart keeps its healthy tissue from one scar to the next."""
    heart, scar_rng = _heart(setting.heart), np.random.default_rng([SEED, setting.heart, setting.scar, 1])
    while True:
        tissue = random_tissue(
            np.random.default_rng([SEED, setting.heart, 2]), heart.anatomy, heart.points_mm, scar_rng
        )
        if SCAR_SHARE[0] < tissue.scar.mean() < SCAR_SHARE[1]:
            return replace(heart, tissue=tissue)


@lru_cache(3)
def _heart(index: int) -> VirtualHeart:
    for attempt in count():
        with suppress(InputError):  # a random shape may fall apart
            heart = random_heart(np.random.default_rng([SEED, index, attempt, 3]))
            if heart.anatomy.coordinates.chambers == 2:
                break
    return heart
