"""What belongs to one beat and not to the heart: its time zero, its own pace, and a smooth error over the wall.

No two real beats are conducted or annotated alike, and the clock's own errors are smooth too. Taken as independent
noise, a dense map's many points would bend the tissue to fit them. Here they are integrated out, beat by beat.
"""

import torch
from torch import Tensor

from cardiotwin.network.evidence import Evidence


class BeatEffects:
    """`shapes` is (row, effect), scaled so that each effect of each beat has a standard normal prior."""

    def __init__(self, evidence: Evidence, shapes: Tensor, row_precision: Tensor) -> None:
        self.shapes, self.weighted = (
            x.split(evidence.rows_per_beat) for x in (shapes, shapes * row_precision[:, None])
        )
        # In double precision, since a free time zero has a far wider prior than the rest.
        information = torch.stack([a.double().T @ b.double() for a, b in zip(self.shapes, self.weighted, strict=True)])
        self.covariance = torch.linalg.inv(information + torch.eye(shapes.shape[1], device=shapes.device))

    def explain(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """For (row, column) values: the likeliest effects (beat, effect, column), and what they leave."""
        parts = values.split([len(shapes) for shapes in self.shapes])
        loads = torch.stack([weighted.T @ part for weighted, part in zip(self.weighted, parts, strict=True)])
        effects = (self.covariance @ loads.double()).float()
        return effects, values - torch.cat([shapes @ own for shapes, own in zip(self.shapes, effects, strict=True)])
