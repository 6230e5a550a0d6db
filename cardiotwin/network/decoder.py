"""From a context to tissue, scar and action potentials."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from cardiotwin.anatomy.graph import NODE_FEATURES
from cardiotwin.meta.transitions import OdeGru
from cardiotwin.network import waveform
from cardiotwin.network.clock import DRAIN, FIBRE_COS, FIBRE_SIN, SPEED, TRANSMURAL
from cardiotwin.network.convolution import GraphCnn, Stencils
from cardiotwin.network.fronts import (
    CODE_SIZE,
    FIELD_COUNT,
    FRONT_FEATURES,
    SITE_FEATURES,
    TIMING_COUNT,
    Conduction,
    Head,
)
from cardiotwin.network.physiology import SPREAD_FEATURES

STATE_SIZE = 16
HEAD_WIDTH = 32


@dataclass(frozen=True)
class Tissue:
    """Per node."""

    conduction: Conduction  # before the closed-form step; its code also conditions the dynamics
    scar_logit: Tensor
    silent_logit: Tensor  # of never activating: scar, or muscle cut off by it
    log_gain: Tensor  # of the closed-form step's prior
    log_duration: Tensor  # relative to the recordings' median
    log_speed: Tensor  # of the planar speed relative to the clock's own


class Decoder(nn.Module):
    def __init__(self, latents: int, width: int) -> None:
        super().__init__()
        self.cnn = GraphCnn(latents, width, "n")
        self.out = _quiet(nn.Linear(width, FIELD_COUNT + CODE_SIZE + 5))
        # Training starts from textbook tissue: fast along the fibres, slow across the wall, blocked by scar.
        self.from_anatomy = _quiet(nn.Linear(len(NODE_FEATURES), FIELD_COUNT))
        self.from_scar = nn.Parameter(torch.zeros(FIELD_COUNT))
        with torch.no_grad():
            self.from_anatomy.weight[FIBRE_COS, NODE_FEATURES.index("fibre_cos")] = 0.8
            self.from_anatomy.weight[FIBRE_SIN, NODE_FEATURES.index("fibre_sin")] = 0.8
            self.from_anatomy.weight[SPEED, NODE_FEATURES.index("endocardial")] = 0.6
            self.from_anatomy.bias[TRANSMURAL] = -0.6
            self.from_scar[SPEED], self.from_scar[DRAIN] = -2.5, 0.8
        self.site_head, self.front_head = _head_layers(SITE_FEATURES, 1), _head_layers(FRONT_FEATURES, 1)
        self.spread_head = _head_layers(SPREAD_FEATURES, 3)
        self.dynamics = OdeGru(CODE_SIZE, STATE_SIZE)
        self.potential = _quiet(nn.Linear(STATE_SIZE, 1))
        self.shape = nn.Parameter(waveform.generic_shape())

    def forward(self, context: Tensor, anatomy: Tensor, stencils: Stencils, scar_shift: Tensor | float) -> Tissue:
        fields, code, rest = self.out(self.cnn(context, stencils)).split([FIELD_COUNT, CODE_SIZE, 5], dim=1)
        scar, silent, gain, duration, speed = rest.T
        scar_logit = 4 * scar - 2.5 + scar_shift
        fields = (
            3 * torch.tanh(fields / 6) + self.from_anatomy(anatomy) + scar_logit.sigmoid()[:, None] * self.from_scar
        )
        heads = Head(*self.site_head.parameters()), Head(*self.front_head.parameters())
        conduction = Conduction(fields, fields.new_zeros(TIMING_COUNT), code, *heads)
        return Tissue(
            conduction,
            scar_logit,
            scar_logit + silent,
            2 * gain.tanh(),
            0.2 * duration.clamp(-3, 3).sinh(),
            0.3 * speed,
        )

    def waveforms(self, code: Tensor) -> Tensor:
        """(point, knot) action potentials, from the ODE-GRU run in each point's own phase."""
        return self.shape + 0.3 * self.potential(self.dynamics(code, waveform.KNOTS))[..., 0]


def _head_layers(inputs: int, outputs: int) -> nn.ModuleList:
    return nn.ModuleList(
        [nn.Linear(inputs, HEAD_WIDTH), nn.Linear(HEAD_WIDTH, HEAD_WIDTH), _quiet(nn.Linear(HEAD_WIDTH, outputs))]
    )


def _quiet(layer: nn.Linear) -> nn.Linear:
    """Starts a layer near zero, so that the untrained model is the physics alone."""
    nn.init.normal_(layer.weight, std=0.005)
    nn.init.zeros_(layer.bias)
    return layer
