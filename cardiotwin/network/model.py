"""The meta-model: a context field inferred from the support set, decoded into a heart that the clock can pace."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from cardiotwin.anatomy import Graph
from cardiotwin.anatomy.graph import NODE_FEATURES
from cardiotwin.meta.elbo import Gaussian, GaussianHead
from cardiotwin.meta.set_encoder import SetEncoder
from cardiotwin.network import features
from cardiotwin.network.basis import Basis
from cardiotwin.network.clock import BASE_DRAIN, DRAIN, SPEED, Lattice
from cardiotwin.network.closed_form import ClosedFormStep, Comparison, Fit, compare
from cardiotwin.network.clues import ClueEncoder, Clues
from cardiotwin.network.convolution import GraphCnn, Stencils, perceptron
from cardiotwin.network.decoder import Decoder, Tissue
from cardiotwin.network.evidence import Evidence
from cardiotwin.network.fronts import Head
from cardiotwin.network.physiology import Physiology
from cardiotwin.network.recovery import RecoveryFit

WIDTH, EMBEDDING, LATENTS = 48, 16, 32
ROUNDS = 3


class Domain:
    """All that the model needs of one heart's graph, prepared once."""

    def __init__(self, graph: Graph, device: torch.device | str = "cpu") -> None:
        self.graph = graph
        self.anatomy = torch.tensor(graph.features, device=device)
        self.lattice, self.stencils, self.basis = Lattice(graph, device), Stencils(graph, device), Basis(graph, device)


@dataclass(frozen=True)
class Adaptation:
    state: Tensor  # (node, WIDTH)
    embedding: Tensor  # (node, EMBEDDING), the mean over the supports
    context: Gaussian  # p(c | S)
    tissues: list[Tissue]  # before any evidence, then after each round
    fit: Fit
    log_duration: Tensor  # (node,) or (); the decoded durations are relative to it
    time_zero_known: bool = True
    seen: Comparison | None = None


class MetaModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.anatomy_encoder = GraphCnn(len(NODE_FEATURES) + 1, WIDTH, "n")
        self.set_encoder = SetEncoder(perceptron(features.SUPPORT_FEATURES, 2 * EMBEDDING, EMBEDDING))
        inputs = WIDTH + EMBEDDING + features.SURVEY_FEATURES + features.FIT_FEATURES + 1
        self.evidence_encoder = GraphCnn(inputs, WIDTH, "nrnn")
        self.update = nn.GRUCell(WIDTH, WIDTH)
        self.context_head = GaussianHead(WIDTH + EMBEDDING, LATENTS)
        self.decoder = Decoder(LATENTS, WIDTH)
        self.closed_form = ClosedFormStep()
        self.recovery = RecoveryFit()
        self.clue_encoder = ClueEncoder(inputs, WIDTH)

    def context(self, state: Tensor, embedding: Tensor) -> Gaussian:
        return self.context_head(torch.cat([state, embedding], dim=1))

    def decode(self, domain: Domain, context: Tensor, scar_shift: Tensor | float = 0.0) -> Tissue:
        return self.decoder(context, domain.anatomy, domain.stencils, scar_shift)

    def population(self, domain: Domain) -> Adaptation:
        """The heart as its anatomy alone suggests."""
        size = nn.functional.pad(domain.anatomy, (0, 1), value=4 * math.log(domain.graph.spacing_mm / 4.5))
        state = self.anatomy_encoder(size, domain.stencils).tanh()
        embedding = state.new_zeros(len(state), EMBEDDING)
        context, fit = self.context(state, embedding), self.closed_form.without_evidence(domain.basis)
        log_duration = state.new_tensor(features.TYPICAL_LOG_DURATION)
        return Adaptation(state, embedding, context, [self.decode(domain, context.mean)], fit, log_duration)

    def adapt(
        self, domain: Domain, evidence: Evidence, population: Adaptation, clues: Clues | None = None
    ) -> Adaptation:
        """Alternates the closed-form step with the network, which sees what that step did and what it left."""
        state, tissues = population.state, [*population.tissues]
        survey = features.survey_features(domain.stencils, evidence, len(state))
        clue_features = clues.features(domain.stencils) if clues else None
        with torch.no_grad():
            first_clock = tissues[0].conduction.clock(domain.lattice)
        fit = self.closed_form.first_guess(first_clock, domain.basis, evidence)

        def step(fit: Fit) -> tuple[Fit, Comparison]:
            conduction = fit.apply(domain.basis, tissues[-1].conduction)
            clock = first_clock if len(tissues) == 1 else conduction.clock(domain.lattice)
            seen = compare(clock, conduction, evidence, fit.zero_ms)
            return self.closed_form(domain.basis, evidence, seen, tissues[-1].log_gain, fit)

        for _ in range(ROUNDS):
            with torch.no_grad():
                fit, seen = step(fit)
            embedding = self.set_encoder(features.support_features(evidence, seen, fit.misfit))
            fitted = features.fit_features(domain.basis, fit, self.closed_form.draws)
            inputs = torch.cat([state, embedding, survey, fitted, tissues[-1].scar_logit.sigmoid()[:, None]], dim=1)
            state = self.update(self.evidence_encoder(inputs, domain.stencils), state)
            scar_shift = 0.0
            if clue_features is not None:
                change, scar_shift = self.clue_encoder(clue_features, inputs, domain.stencils)
                state = state + change
            context = self.context(state, embedding)
            tissues.append(self.decode(domain, context.mean, scar_shift))
        fit, seen = step(fit)
        log_duration = self.recovery(domain.stencils, evidence, tissues[-1].log_duration)
        return Adaptation(
            state, embedding, context, tissues, fit, log_duration, bool(evidence.timed_from_stimulus.any()), seen
        )

    def physiology(self, domain: Domain, adaptation: Adaptation, tissue: Tissue | None = None) -> Physiology:
        """With the last round's tissue, unless another is given."""
        tissue, fit = tissue or adaptation.tissues[-1], adaptation.fit
        return Physiology(
            fit.apply(domain.basis, tissue.conduction),
            *domain.basis.expand(fit.root @ self.closed_form.draws),
            roughness=fit.roughness,
            time_zero_known=adaptation.time_zero_known,
            log_duration=adaptation.log_duration + tissue.log_duration,
            spread_head=Head(*self.decoder.spread_head.parameters()),
        )


def clock_log_speed_m_s(domain: Domain, physiology: Physiology) -> Tensor:
    """(node,) planar speed in the wall's plane: the clock's decay length per tau."""
    fields, log_tau = physiology.conduction.fields.detach(), physiology.conduction.timing[0].detach()
    log_length = math.log(domain.graph.spacing_mm / BASE_DRAIN**0.5) + (fields[:, SPEED] - fields[:, DRAIN]) / 2
    return log_length - log_tau


def log_speed_m_s(domain: Domain, tissue: Tissue, physiology: Physiology) -> Tensor:
    """The clock's speed, corrected by the decoder."""
    return clock_log_speed_m_s(domain, physiology) + tissue.log_speed
