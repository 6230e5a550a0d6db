"""The networks of Jiang et al. (2023): adapting is one pass of the context encoder."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch.nn.utils import parameters_to_vector

from cardiotwin.anatomy import Heart
from cardiotwin.files import Recording
from cardiotwin.methods.registry import Method
from cardiotwin.network.weights import load_model
from cardiotwin.rivals.levels import Levels
from cardiotwin.rivals.movies import support_movie
from cardiotwin.rivals.paper_network import build_network
from cardiotwin.twin.recurrent import RecurrentForecaster


class PaperNetwork(Method):
    def __init__(self, heart: Heart, variant: str, model: Path | None) -> None:
        trained = load_model(model, build_network(variant), variant)
        self.heart, self.variant, self.model_version = heart, variant, trained.version
        self._network, self._levels = trained.network, Levels(heart.graph)
        self.adapts = self._network.conditioning != "none"

    @torch.no_grad()
    def fit(self, recordings: Sequence[Recording]) -> RecurrentForecaster:
        supports = torch.stack([support_movie(self._levels.points_mm, recording) for recording in recordings])
        context = self._network.context(supports, self._levels)
        mean = context.mean if context else None
        weights = parameters_to_vector(self._network.parameters())
        return RecurrentForecaster(self.heart.wall, self.heart.graph, self.variant, weights, mean)
