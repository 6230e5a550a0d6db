"""The classical method: anisotropic conduction fitted to the times by regularised Gauss-Newton. Nothing is learned.

It shares the eikonal-diffusion clock and the smooth basis with `meta`, so the two differ by the network alone.
"""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from cardiotwin.anatomy import Heart
from cardiotwin.files import Recording
from cardiotwin.methods.line import median_duration_ms
from cardiotwin.methods.meta import support_of
from cardiotwin.methods.registry import Method
from cardiotwin.network import waveform
from cardiotwin.network.clock import DRAIN, FIBRE_COS, FIBRE_SIN, SPEED, TRANSMURAL
from cardiotwin.network.closed_form import ClosedFormStep, compare
from cardiotwin.network.evidence import Evidence
from cardiotwin.network.fronts import (
    CODE_SIZE,
    FIELD_COUNT,
    FRONT_FEATURES,
    SITE_FEATURES,
    TIMING_COUNT,
    Conduction,
    Head,
)
from cardiotwin.network.model import Domain, clock_log_speed_m_s
from cardiotwin.network.physiology import SPREAD_FEATURES, Physiology
from cardiotwin.twin.forecasters import ClockForecaster

# Chosen on the validation hearts, by benchmarks/rival_settings.py.
STEPS = 9
PRIOR_SCALE = 2.0  # times that of `basis.GROUPS`
SCAR_SPEED, SCAR_DRAIN = -2.5, 0.8
FIBRES, ENDOCARDIAL_SPEED, TRANSMURAL_SPEED = 1.3, 0.6, -0.6
TAG_SMOOTHING, TAG_DOUBT = 9, 0.003  # slowing reaches well beyond a scar
MAP_SMOOTHING, SCAR_LOG_ODDS = 2, 0.85  # for the best Dice on those hearts: 30% of silent tags make scar


class EikonalFit(Method):
    def __init__(self, heart: Heart) -> None:
        self.heart, self._domain = heart, Domain(heart.graph)
        self._support = cache(partial(support_of, heart))
        self._step = ClosedFormStep().requires_grad_(False)
        self._step.log_scales[:-TIMING_COUNT] += np.log(PRIOR_SCALE)

    @torch.inference_mode()
    def fit(self, recordings: Sequence[Recording]) -> ClockForecaster:
        domain, step = self._domain, self._step
        evidence = Evidence(domain.graph, [self._support(recording) for recording in recordings])
        scar = self._scar_probability(evidence, MAP_SMOOTHING)
        prior = self._textbook_tissue(self._scar_probability(evidence, TAG_SMOOTHING))
        fit = step.first_guess(prior.clock(domain.lattice), domain.basis, evidence)
        for _ in range(STEPS):
            conduction = fit.apply(domain.basis, prior)
            seen = compare(conduction.clock(domain.lattice), conduction, evidence, fit.zero_ms)
            fit = step(domain.basis, evidence, seen, torch.zeros_like(scar), fit)[0]
        physiology = Physiology(
            fit.apply(domain.basis, prior),
            *domain.basis.expand(fit.root @ step.draws),
            roughness=fit.roughness,
            time_zero_known=bool(evidence.timed_from_stimulus.any()),
            log_duration=self._log_duration(evidence, median_duration_ms(recordings)),
            spread_head=_silent_head(SPREAD_FEATURES, 3),
        )
        logit = scar.logit(1e-3).numpy() + SCAR_LOG_ODDS
        log_speed = clock_log_speed_m_s(domain, physiology).numpy()
        waveforms = waveform.generic_shape().repeat(len(scar), 1)
        return ClockForecaster(self.heart.wall, domain.graph, physiology, logit, logit, log_speed, waveforms)

    def _spread(self, amounts: Tensor, steps: int) -> Tensor:
        for _ in range(steps):
            amounts = self._domain.stencils.smooth(amounts)
        return amounts

    def _scar_probability(self, evidence: Evidence, steps: int) -> Tensor:
        """A kernel average of the tags, within the wall."""
        tags = evidence.all_points.gather(evidence.states[:, :2], len(self._domain.anatomy)) / evidence.beat_count
        near = self._spread(tags, steps)
        alive, silent = (tags + near + 0.1 * self._spread(near, 2 * steps)).T
        return silent / (alive + silent + TAG_DOUBT)

    def _log_duration(self, evidence: Evidence, median_ms: float) -> Tensor:
        departure = (evidence.log_duration - np.log(median_ms)).clamp(-0.5, 0.5)
        amounts = torch.stack([departure.nan_to_num(), departure.isfinite().float()], dim=1)
        total, count = self._spread(evidence.points.gather(amounts, len(self._domain.anatomy)), 2).T
        return np.log(median_ms) + total / (count + 0.01)

    def _textbook_tissue(self, scar: Tensor) -> Conduction:
        def feature(name: str) -> Tensor:
            return torch.tensor(self.heart.graph.feature(name))

        fields = torch.zeros(len(scar), FIELD_COUNT)
        fields[:, SPEED] = ENDOCARDIAL_SPEED * feature("endocardial") + SCAR_SPEED * scar
        fields[:, FIBRE_COS], fields[:, FIBRE_SIN] = FIBRES * feature("fibre_cos"), FIBRES * feature("fibre_sin")
        fields[:, TRANSMURAL], fields[:, DRAIN] = TRANSMURAL_SPEED, SCAR_DRAIN * scar
        heads = _silent_head(SITE_FEATURES, 1), _silent_head(FRONT_FEATURES, 1)
        return Conduction(fields, torch.zeros(TIMING_COUNT), torch.zeros(len(scar), CODE_SIZE), *heads)


def _silent_head(inputs: int, outputs: int) -> Head:
    """No learned correction."""
    return Head(*(torch.zeros(shape) for shape in ((1, inputs), (1,), (1, 1), (1,), (outputs, 1), (outputs,))))
