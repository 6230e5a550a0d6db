"""Smooth functions on the graph, in which the closed-form step moves the fields."""

from dataclasses import dataclass

import torch
from torch import Tensor

from cardiotwin.anatomy import Graph
from cardiotwin.anatomy.graph import NODE_FEATURES, REGION_COUNT
from cardiotwin.network.clock import FIBRE_COS, FIBRE_SIN, SPEED, TRANSMURAL
from cardiotwin.network.fronts import DELAY, FIELD_COUNT, LATENCY, TIMING_COUNT


@dataclass(frozen=True)
class Group:
    """Bumps over `regions` regions (one region: a constant), times an anatomical feature if one is named."""

    field: int
    regions: int
    feature: str | None
    scale: float  # the prior's standard deviation, before training adjusts it


GROUPS = (
    Group(SPEED, 1, None, 0.5),
    *(Group(SPEED, 1, name, 0.2) for name in ("epicardial", "septal", "right", "log_thickness")),
    Group(SPEED, 1, "endocardial", 0.7),
    Group(SPEED, 12, "endocardial", 0.15),
    Group(SPEED, 12, None, 0.15),
    Group(SPEED, 48, None, 0.2),
    Group(SPEED, REGION_COUNT, None, 0.2),
    *(Group(FIBRE_COS, 1, name, 0.3) for name in (None, "fibre_cos", "septal", "endocardial")),
    Group(FIBRE_COS, 24, None, 0.15),
    *(Group(FIBRE_SIN, 1, name, 0.3) for name in (None, "fibre_sin", "septal", "endocardial")),
    Group(FIBRE_SIN, 24, None, 0.15),
    Group(TRANSMURAL, 1, None, 0.5),
    Group(TRANSMURAL, 12, None, 0.2),
    Group(DELAY, 1, "depth", 0.1),
    Group(DELAY, 96, None, 0.06),
    Group(LATENCY, 1, None, 0.4),
    Group(LATENCY, 12, None, 0.06),
)
TIMING_SCALES = (0.3, 0.3, 0.3, 0.3, 0.3, 0.2)
BEAT_REGIONS = 24  # for the smooth error of a single beat


def region_bumps(region_distance: Tensor, count: int) -> Tensor:
    """(node, region) Gaussians in distance through the wall, about as wide as the regions lie apart."""
    distance = region_distance[:, :count]
    width = 1.15 * distance.amin(1).mean()
    return torch.exp(-(distance / width).square().clamp(max=40) / 2)


class Basis:
    """Coefficients are those of the groups in order, then the timing's."""

    def __init__(self, graph: Graph, device: torch.device | str = "cpu") -> None:
        distance = torch.tensor(graph.region_distance, device=device).float()
        features = dict(zip(NODE_FEATURES, torch.tensor(graph.features, device=device).T, strict=True))
        self.wall_is_assumed = bool(graph.feature("behind_epicardium")[0] or graph.feature("behind_endocardium")[0])
        shapes = {count: region_bumps(distance, count) for count in {group.regions for group in GROUPS}}
        shapes = {count: bumps / bumps.norm(dim=1, keepdim=True) for count, bumps in shapes.items()}
        columns = [shapes[g.regions] * features[g.feature][:, None] if g.feature else shapes[g.regions] for g in GROUPS]
        functions, self.beat_bumps = torch.cat(columns, dim=1), shapes[BEAT_REGIONS]
        self.footprints = (functions.square() / (functions.square().sum(0) + 1e-6)).T  # (function, node)
        counts = [sum(group.regions for group in GROUPS if group.field == field) for field in range(FIELD_COUNT)]
        self.sizes = [*counts, TIMING_COUNT]
        self.by_field = [part.contiguous() for part in functions.split(counts, dim=1)]
        group_sizes = torch.tensor([group.regions for group in GROUPS] + [1] * TIMING_COUNT, device=device)
        self.group = torch.repeat_interleave(group_sizes)
        self.size = len(self.group)

    def expand(self, coefficients: Tensor) -> tuple[Tensor, Tensor]:
        """(coefficient, ...) to the fields (node, FIELD_COUNT, ...) and the timing (TIMING_COUNT, ...)."""
        *parts, timing = coefficients.split(self.sizes)
        return torch.stack([basis @ part for basis, part in zip(self.by_field, parts, strict=True)], dim=1), timing
