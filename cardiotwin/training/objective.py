"""The loss of one episode: the ELBO of a query beat, and direct terms on what simulation tells for free."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from cardiotwin.cohort.patient import FRAME_MS, PROBE_COUNT
from cardiotwin.meta.elbo import negative_elbo
from cardiotwin.network import waveform
from cardiotwin.network.clock import Points, Sources
from cardiotwin.network.closed_form import compare
from cardiotwin.network.decoder import Tissue
from cardiotwin.network.evidence import Evidence
from cardiotwin.network.features import support_features
from cardiotwin.network.fronts import LOG_TAU_MS
from cardiotwin.network.model import Adaptation, Domain, MetaModel, log_speed_m_s
from cardiotwin.network.physiology import Pacer
from cardiotwin.training.episodes import Episode, whole_beat

INTERVAL_LEVEL = 0.9
TIME_SCALE_MS = 4.0  # of the Laplace likelihood of activation times
CONTEXT_KL_WEIGHT, BOUND_KL_WEIGHT = 0.1, 1e-4
WEIGHTS = {
    "time": 1.0,
    "interval": 1.0,
    "duration": 10.0,
    "scar": 4.0,
    "silent": 0.5,
    "speed": 0.5,
    "settling": 0.5,
    "elbo": 0.3,
    "population": 0.12,
}


class Objective:
    """Times are compared before their stretch, so that quick and slow hearts count alike."""

    def __init__(self, model: MetaModel, episode: Episode) -> None:
        self.model, self.episode = model, episode
        patient, self.device = episode.patient, model.closed_form.draws.device
        self.domain = Domain(patient.graph, self.device)
        self.evidence = Evidence(patient.graph, episode.supports, self.device)
        self.points = Points.of(patient.points, self.device)
        self.sites = Sources.of(patient.sites[episode.queries], self.device)
        self.lat_ms = self._tensor(patient.lat_ms[episode.queries].T)
        self.duration_ms = self._tensor(patient.duration_ms[episode.queries].T)
        self.scar = self._tensor(patient.scar)
        self.population = model.population(self.domain)
        self.adapted = model.adapt(self.domain, self.evidence, self.population, episode.clues)

    def loss(self, rng: np.random.Generator) -> Tensor:
        """The costly terms that matter least are drawn for a share of the episodes."""
        terms = self.forecast_terms(self.adapted) | self.tissue_terms()
        if self.episode.patient.potential_mv.size:
            terms["elbo"] = self.elbo()
        # Without recordings no time scale can be known, so the population learns from hearts at their own pace.
        if self.episode.stretch == 1 and rng.random() < 0.3:
            terms["population"] = sum(self.forecast_terms(self.population).values()) + 10 * self._scar_loss(
                self.population.tissues[0]
            )
        return torch.stack([WEIGHTS[name] * value for name, value in terms.items()]).sum()

    def errors(self, adaptation: Adaptation) -> tuple[Tensor, Tensor, Tensor]:
        """Error in ms, half-width of the interval, and error in log duration, each where the truth has a value."""
        beats = Pacer(self.domain.lattice, self.model.physiology(self.domain, adaptation))(self.sites, self.points)
        assert beats.half_width_ms is not None
        active = self.lat_ms.isfinite()
        error_ms = beats.lat_ms - self.lat_ms
        error_ms = (error_ms if adaptation.time_zero_known else error_ms - error_ms.detach().nanmedian(0).values)[
            active
        ]
        stretch = self.episode.stretch
        return (
            error_ms / stretch,
            beats.half_width_ms[active] / stretch,
            _log_ratio(beats.duration_ms, self.duration_ms),
        )

    def forecast_terms(self, adaptation: Adaptation) -> dict[str, Tensor]:
        error_ms, half_width_ms, duration_error = self.errors(adaptation)
        # Least at the quantile, like the pinball loss, but in proportion, so that wide intervals do not dominate.
        excess = (error_ms.detach().abs() + 0.1).log() - half_width_ms.log()
        return {
            # Concave, so that a study which says little does not outweigh those that say much.
            "time": 2 * torch.log1p(_absolute(error_ms / TIME_SCALE_MS, 0.2)),
            "interval": torch.maximum(INTERVAL_LEVEL * excess, (INTERVAL_LEVEL - 1) * excess).mean(),
            "duration": self._duration_loss(duration_error),
        }

    def tissue_terms(self) -> dict[str, Tensor]:
        *earlier, last = self.adapted.tissues[1:]
        physiology = self.model.physiology(self.domain, self.adapted)
        silent_logit, log_speed = self.points.read(
            torch.stack([last.silent_logit, log_speed_m_s(self.domain, last, physiology)], dim=1)
        ).T
        speed_m_s = self._tensor(self.episode.patient.speed_m_s).masked_fill(self.scar > 0, math.nan)
        return {
            "scar": self._scar_loss(last) + 0.15 * torch.stack([self._scar_loss(tissue) for tissue in earlier]).sum(),
            "silent": binary_cross_entropy_with_logits(silent_logit, self.lat_ms.isnan().float().mean(1)),
            "speed": _absolute(_log_ratio(log_speed.exp(), speed_m_s), 0.05),
            # The earlier rounds set where the closed-form step linearises, so they should be near the last.
            "settling": torch.stack(
                [_absolute(t.conduction.fields - last.conduction.fields.detach(), 0.1) for t in earlier]
            ).sum(),
        }

    def elbo(self) -> Tensor:
        """The first query under a context drawn from q(c | supports and query): its times, durations and potentials."""
        model, domain, adapted = self.model, self.domain, self.adapted
        assert adapted.seen is not None
        with torch.no_grad():
            query = Evidence(domain.graph, [whole_beat(self.episode.patient, self.episode.queries[0])], self.device)
            conduction = adapted.fit.apply(domain.basis, adapted.tissues[-1].conduction)
            seen = compare(adapted.seen.clock, conduction, query, self.scar.new_zeros(1))
        member = support_features(query, seen, adapted.fit.misfit)[0]
        posterior = model.context(
            adapted.state, model.set_encoder.extended(adapted.embedding, self.evidence.beat_count, member)
        )
        tissue = model.decode(domain, posterior.sample())
        beat = Pacer(domain.lattice, model.physiology(domain, adapted, tissue))(query.sites, self.points)
        error_ms = (beat.lat_ms - self.lat_ms[:, :1])[self.lat_ms[:, :1].isfinite()] / self.episode.stretch
        log_likelihood = (
            -_absolute(error_ms / TIME_SCALE_MS, 0.2)
            - WEIGHTS["duration"] * self._duration_loss(_log_ratio(beat.duration_ms, self.duration_ms[:, :1]))
            - self._potential_misfit(tissue)
        )
        return negative_elbo(log_likelihood, posterior, adapted.context, CONTEXT_KL_WEIGHT, BOUND_KL_WEIGHT)

    def _potential_misfit(self, tissue: Tissue) -> Tensor:
        """Of the first query's waveforms, given their times of activation and durations."""
        episode = self.episode
        measured_mv = self._tensor(episode.patient.potential_mv[episode.queries[0]])
        recovered = self.duration_ms[:PROBE_COUNT, 0].isfinite()
        if not recovered.any():
            return measured_mv.new_zeros(())
        lat_ms = self.lat_ms[:PROBE_COUNT, 0][recovered] / episode.stretch - episode.latency_ms
        duration_ms = self.duration_ms[:PROBE_COUNT, 0][recovered] / episode.duration_stretch
        table = waveform.tabulate(
            self.model.decoder.waveforms(self.points[:PROBE_COUNT].read(tissue.conduction.code)[recovered])
        )
        since_ms = FRAME_MS * torch.arange(len(measured_mv), device=self.device)[:, None] - lat_ms
        rows = torch.arange(len(table), device=self.device)
        forecast_mv = waveform.potential_mv(table, rows, since_ms, duration_ms, math.exp(LOG_TAU_MS))
        return ((forecast_mv - measured_mv[:, recovered]) / 4).square().mean()

    def _duration_loss(self, log_errors: Tensor) -> Tensor:
        """Where no recovery was recorded, most of the error cannot be helped and would only add noise."""
        return _absolute(log_errors, 0.03) * (1.0 if self.evidence.log_duration.isfinite().any() else 0.1)

    def scar_logits(self, tissue: Tissue) -> Tensor:
        return self.points.read(tissue.scar_logit[:, None])[:, 0]

    def _scar_loss(self, tissue: Tissue) -> Tensor:
        return binary_cross_entropy_with_logits(self.scar_logits(tissue), self.scar)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)


def _absolute(errors: Tensor, rounding: float) -> Tensor:
    """Mean absolute value, rounded near zero; zero when there are none."""
    return smooth_l1_loss(errors, torch.zeros_like(errors), reduction="sum", beta=rounding) / max(errors.numel(), 1)


def _log_ratio(forecast: Tensor, truth: Tensor) -> Tensor:
    known = truth > 0
    return (forecast[known] / truth[known]).log()
