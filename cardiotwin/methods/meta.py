"""The meta-model, adapted to the recordings (`meta`) or left as the anatomy alone has it (`population`)."""

from collections.abc import Sequence
from copy import copy
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch

from cardiotwin.anatomy import Heart
from cardiotwin.files import Recording
from cardiotwin.methods.registry import Method
from cardiotwin.network.clues import Clues
from cardiotwin.network.evidence import Evidence, Support
from cardiotwin.network.model import Domain, MetaModel, log_speed_m_s
from cardiotwin.network.weights import load_model
from cardiotwin.twin.forecasters import ClockForecaster

MOST_POINTS = 3000  # timed in a recording, as in training; more cost time and gain nothing


class Network(Method):
    def __init__(self, heart: Heart, model: Path | None, adapts: bool) -> None:
        trained = load_model(model, MetaModel(), "meta")
        self.heart, self.adapts, self.model_version = heart, adapts, trained.version
        self._network = trained.network.requires_grad_(False)
        self._domain = Domain(heart.graph)
        self._population = self._network.population(self._domain)
        self._support = cache(partial(support_of, heart))  # held-out fits use each recording many times
        self._clues, self.weighs_clues = Clues(), adapts and self._network.clue_encoder.is_trained

    def informed(self, clues: Clues) -> Method:
        informed = copy(self)
        informed._clues = clues
        return informed

    @torch.inference_mode()
    def fit(self, recordings: Sequence[Recording]) -> ClockForecaster:
        network, domain, adaptation = self._network, self._domain, self._population
        if self.adapts:
            evidence = Evidence(domain.graph, [self._support(recording) for recording in recordings])
            adaptation = network.adapt(domain, evidence, adaptation, self._clues)
        tissue, physiology = adaptation.tissues[-1], network.physiology(domain, adaptation)
        return ClockForecaster(
            wall=self.heart.wall,
            graph=self.heart.graph,
            physiology=physiology,
            scar_logit=tissue.scar_logit.numpy(),
            silent_logit=tissue.silent_logit.numpy(),
            log_speed_m_s=log_speed_m_s(domain, tissue, physiology).numpy(),
            waveforms=network.decoder.waveforms(tissue.conduction.code),
        )


def support_of(heart: Heart, recording: Recording) -> Support:
    if (timed := np.isfinite(recording.lat_ms).sum()) > MOST_POINTS:
        # Evenly by time and then distance, so that the choice depends on neither the rows' order nor the pose.
        order = np.lexsort([np.linalg.norm(recording.points_mm - recording.site_mm, axis=1), recording.lat_ms])
        recording = recording.at(order[np.linspace(0, len(order) - 1, len(order) * MOST_POINTS // timed).astype(int)])
    return Support(
        site=heart.attach_stimulus(recording.site_mm[None]),
        points=heart.attach(recording.points_mm),
        lat_ms=recording.lat_ms,
        silent=recording.silent,
        duration_ms=recording.repolarization_ms - recording.lat_ms,
        timed_from_stimulus=recording.timed_from_stimulus,
    )
