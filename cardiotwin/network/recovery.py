"""Brings the decoded action potential durations to the measured ones."""

import torch
from torch import Tensor, nn

from cardiotwin.network.convolution import Stencils
from cardiotwin.network.evidence import Evidence
from cardiotwin.network.features import mean_log_duration

SMOOTHING_STEPS = (8, 2, 1, 0, 0)


class RecoveryFit(nn.Module):
    """Successive corrections, from broad to fine, each by a local mean of the residuals shrunk towards zero."""

    def __init__(self) -> None:
        super().__init__()
        self.log_shrinkage = nn.Parameter(torch.tensor([-4.0, -3.0, -2.0, -0.5, 0.0]))

    def forward(self, stencils: Stencils, evidence: Evidence, decoded: Tensor) -> Tensor:
        """What to add to the decoded (node,) log durations."""
        addition, recovered = mean_log_duration(evidence), evidence.log_duration.isfinite()
        if not recovered.any():
            return addition
        points, measured = evidence.points[recovered], evidence.log_duration[recovered]
        for steps, log_shrinkage in zip(SMOOTHING_STEPS, self.log_shrinkage, strict=True):
            residual = (measured[:, None] - points.read((decoded + addition)[:, None])).clamp(-0.5, 0.5)
            sums = points.gather(nn.functional.pad(residual, (0, 1), value=1), len(decoded))
            for _ in range(steps):
                sums = stencils.smooth(sums)
            addition = addition + sums[:, 0] / (sums[:, 1] + log_shrinkage.exp() * evidence.beat_count / 5)
        return addition
