"""Signs of scar that are not times: bipolar voltage and imaging. The network weighs them against the timing."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from cardiotwin.anatomy import Attachment
from cardiotwin.network.clock import Points
from cardiotwin.network.convolution import GraphCnn, Stencils
from cardiotwin.network.features import SMOOTHING_STEPS

CLUE_FEATURES = 2 * 2 * len(SMOOTHING_STEPS)
SUSPICION_RANGE = (-0.5, 1.5)


@dataclass(frozen=True)
class Clue:
    points: Attachment
    suspicion: np.ndarray  # (point,): 0 looks healthy, 1 looks like dense scar


@dataclass(frozen=True)
class Clues:
    voltage: Clue | None = None
    imaging: Clue | None = None

    def __bool__(self) -> bool:
        return bool(self.voltage or self.imaging)

    @torch.no_grad()
    def features(self, stencils: Stencils) -> Tensor:
        """(node, CLUE_FEATURES): of each kind and at four scales, the mean suspicion and how much there is of it."""
        count, device = len(stencils.unpool), stencils.unpool.device
        sums = torch.zeros(count, 2, 2, device=device)
        for kind, clue in enumerate((self.voltage, self.imaging)):
            if clue:
                amounts = np.column_stack([2 * clue.suspicion - 1, np.ones(len(clue.suspicion))])
                sums[:, kind] = Points.of(clue.points, device).gather(sums.new_tensor(amounts), count)
        features = []
        for steps in SMOOTHING_STEPS:
            for _ in range(steps):
                sums = stencils.smooth(sums.flatten(1)).view_as(sums)
            total, amount = sums.unbind(-1)
            features += [2 * total / (amount + 0.01), torch.log1p(20 * amount.clamp(max=1)) / 2]
        return torch.cat(features, dim=1)


def voltage_suspicion(bipolar_mv: np.ndarray, thresholds_mv: tuple[float, float]) -> np.ndarray:
    """Linear in the logarithm, from 0 at the upper threshold to 1 at the lower."""
    low_mv, high_mv = thresholds_mv
    return np.clip(np.log(high_mv / np.maximum(bipolar_mv, 1e-3)) / np.log(high_mv / low_mv), *SUSPICION_RANGE)


class ClueEncoder(nn.Module):
    """Amends what the recordings alone suggest. Untrained, it changes nothing."""

    def __init__(self, known: int, width: int) -> None:
        super().__init__()
        self.cnn = GraphCnn(CLUE_FEATURES + known, width, "nr")
        self.state, self.scar = nn.Linear(width, width), nn.Linear(width + CLUE_FEATURES, 1)
        for weight in (*self.state.parameters(), *self.scar.parameters()):
            nn.init.zeros_(weight)

    @property
    def is_trained(self) -> bool:
        return bool(self.scar.weight.any())

    def forward(self, clues: Tensor, known: Tensor, stencils: Stencils) -> tuple[Tensor, Tensor]:
        """Changes to each node's state, and to its log odds of scar."""
        hidden = self.cnn(torch.cat([clues, known], dim=1), stencils)
        return 0.3 * self.state(hidden), self.scar(torch.cat([hidden, clues], dim=1))[:, 0]
