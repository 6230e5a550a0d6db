"""The closed-form step: a robust Bayesian linear solve for what the network left unexplained.

About the current tissue, arrival times are linear in the coefficients of `basis.py` and in each beat's own effects.
Each call linearises again, so successive calls are Gauss-Newton steps. Times are in units of the clock's tau.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from cardiotwin.network.basis import BEAT_REGIONS, GROUPS, TIMING_SCALES, Basis
from cardiotwin.network.beat_effects import BeatEffects
from cardiotwin.network.clock import EDGE_FIELDS, FAINTEST, Clock, travel
from cardiotwin.network.evidence import Evidence
from cardiotwin.network.fronts import DELAY, LATENCY, LOG_TAU_MS, TIMING_COUNT, Conduction, warp_terms

DRAW_COUNT = 24
TAIL_DEGREES = 3.0  # of the Student-t noise, which gross errors then barely move
PRIOR_TRUST = 6.0  # pseudo-observations that hold a group's scale at its trained value
WIDENING_RANGE = (0.2, 3.0)  # of the tissue's prior variance; wider, and the steps leave the linear range
FREE_OFFSET = 30.0
BEAT_SCALES = (0.15, 0.012, 0.12)  # of a timed beat's own offset, of its pace, and of its smooth error


@dataclass(frozen=True)
class Fit:
    log_tau: Tensor  # a first guess, about which the timing's prior is centred
    zero_ms: Tensor  # (beat,) likewise for the stimulus time on each recording's clock
    beat_shifts: Tensor  # (row,) what each beat's own effects add
    coefficients: Tensor
    widening: Tensor  # (group,) of the prior's variance, as this patient's data ask
    beat_widening: Tensor  # (3,) likewise for BEAT_SCALES
    misfit: Tensor  # typical residual
    root: Tensor  # (coefficient, coefficient): its product with its transpose is the posterior's covariance

    @property
    def roughness(self) -> Tensor:
        """(4,) for the network: how noisy the points are, and how much the beats differ."""
        return torch.cat([self.misfit.log()[None] + 1.5, self.beat_widening.log()])

    def apply(self, basis: Basis, prior: Conduction) -> Conduction:
        change, timing = basis.expand(self.coefficients)
        return replace(prior, fields=prior.fields + change, timing=torch.cat([timing[:1] + self.log_tau, timing[1:]]))


@dataclass(frozen=True)
class Comparison:
    """The clock run for some recordings."""

    clock: Clock
    waves: Tensor  # (node, beat)
    travel: Tensor  # (point,)
    blurs: Tensor  # (point, BLUR_COUNT)
    arrival: Tensor  # (point,)
    residual: Tensor  # (point,)


def compare(clock: Clock, conduction: Conduction, evidence: Evidence, zero_ms: Tensor) -> Comparison:
    fronts = conduction.fronts(clock, evidence.sites)
    point_travel = travel(evidence.points.read_own(fronts.waves, evidence.beat))
    expected = conduction.arrival(point_travel, evidence.points.read_own(fronts.lag, evidence.beat))
    measured = (evidence.lat_ms - zero_ms[evidence.beat]) / conduction.tau_ms
    blurs = torch.stack([evidence.points.read_own(blur, evidence.beat) for blur in fronts.blurs.unbind(-1)], dim=1)
    return Comparison(clock, fronts.waves, point_travel, blurs, expected, measured - expected.clamp(min=0))


class ClosedFormStep(nn.Module):
    draws: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.log_scales = nn.Parameter(torch.tensor([group.scale for group in GROUPS] + [*TIMING_SCALES]).log())
        self.shell_log_scales = nn.Parameter(torch.zeros_like(self.log_scales))  # added where the wall is a guess
        self.gain_exponents = nn.Parameter(torch.tensor([group.regions / 160 for group in GROUPS]))
        # share of the misfit that is noise; least noise; error common to a patch
        self.log_noise = nn.Parameter(torch.tensor([1.0, 0.1, 0.15]).log())
        self.log_beat_scales = nn.Parameter(torch.tensor(BEAT_SCALES).log())
        size = sum(group.regions for group in GROUPS) + len(TIMING_SCALES)
        self.register_buffer("draws", torch.randn(size, DRAW_COUNT, generator=torch.Generator().manual_seed(0)))

    def prior_scales(self, basis: Basis, log_gain: Tensor) -> Tensor:
        """The network raises `log_gain` (node,) where it is unsure of the tissue."""
        functions = len(basis.footprints)
        local = self.gain_exponents[basis.group[:functions]] * (basis.footprints @ log_gain)
        log_scales = self.log_scales + basis.wall_is_assumed * self.shell_log_scales
        return (log_scales[basis.group] + nn.functional.pad(local, (0, basis.size - functions))).exp()

    def without_evidence(self, basis: Basis) -> Fit:
        nothing, one = self.draws.new_zeros(0), self.draws.new_ones(())
        root = self.log_scales.detach()[basis.group].exp().diag() / 2
        widening = torch.ones_like(self.log_scales)
        return Fit(
            LOG_TAU_MS * one, nothing, nothing, self.draws.new_zeros(basis.size), widening, one.expand(3), one, root
        )

    @torch.no_grad()
    def first_guess(self, clock: Clock, basis: Basis, evidence: Evidence) -> Fit:
        """Matches the spread of the measured times, and the middle of each recording whose time zero is unknown."""
        waves = clock.waves(evidence.sites.points)[0]
        times, travels = evidence.lat_ms, travel(evidence.points.read_own(waves, evidence.beat))
        centres = [evidence.beat_medians(values) * ~evidence.timed_from_stimulus for values in (times, travels)]
        spreads = [(x - c[evidence.beat]).abs().quantile(0.6) for x, c in zip((times, travels), centres, strict=True)]
        fit = self.without_evidence(basis)
        tau_ms = (spreads[0] + 0.1 * fit.log_tau.exp()) / (spreads[1] + 0.1)
        zero_ms = evidence.beat_medians(times - tau_ms * travels) * ~evidence.timed_from_stimulus
        return replace(fit, log_tau=tau_ms.log(), zero_ms=zero_ms, beat_shifts=times.new_zeros(len(evidence.row_beat)))

    def forward(
        self, basis: Basis, evidence: Evidence, seen: Comparison, log_gain: Tensor, fit: Fit
    ) -> tuple[Fit, Comparison]:
        """One step from `fit`, under which the recordings compare as `seen`; and what it should leave of them."""
        residual = seen.residual - fit.beat_shifts[evidence.row]
        misfit = 1.5 * residual.detach().abs().median() + 0.02
        share, least, common = self.log_noise.exp()
        # A fit to few points leaves small residuals whatever the noise, so their size counts for less.
        noise = (share * misfit) ** 2 + least**2 * (1 + 100 / len(residual))
        weight = (TAIL_DEGREES + 1) / (TAIL_DEGREES * noise + residual.detach() ** 2)
        total = evidence.sum_rows(weight)
        row_residual = evidence.sum_rows(weight * seen.residual) / total
        row_precision = 1 / (1 / total + common**2)
        scales = self.prior_scales(basis, log_gain) * fit.widening[basis.group].sqrt()
        with torch.no_grad():
            jacobian = _jacobian(basis, evidence, seen, weight / total[evidence.row])
        offset_scale, pace_scale, smooth_scale = self.log_beat_scales.exp() * fit.beat_widening.sqrt()
        shapes = [
            torch.where(evidence.timed_from_stimulus, offset_scale, FREE_OFFSET)[evidence.row_beat, None],
            pace_scale * jacobian[:, -TIMING_COUNT, None],
            smooth_scale * (evidence.patches.T @ basis.beat_bumps)[evidence.row_patch],
        ]
        beats = BeatEffects(evidence, torch.cat(shapes, dim=1), row_precision)

        with torch.no_grad():
            absorbed, remaining = beats.explain(jacobian * scales)
            whitened = torch.cat([remaining * row_precision.sqrt()[:, None], absorbed.flatten(0, 1)])
            identity = torch.eye(basis.size, device=scales.device)
            factor = torch.linalg.cholesky((whitened.T @ whitened) * (1 + 1e-5 * identity) + identity)
            white_root = torch.linalg.solve_triangular(factor, identity, upper=False).T
            root = scales[:, None] * white_root

        def unexplained(estimate: Tensor) -> tuple[Tensor, Tensor]:
            return beats.explain((row_residual - jacobian @ (estimate - fit.coefficients))[:, None])

        def improve(estimate: Tensor) -> Tensor:
            pull = jacobian.T @ (row_precision * unexplained(estimate)[1][:, 0]) - estimate / scales**2
            return estimate + root @ (root.T @ pull)

        # The second pass changes only rounding, but its gradient is that of the exact solution.
        solution = improve(improve(fit.coefficients).detach())
        with torch.no_grad():
            effects, row_left = unexplained(solution)
            variances = beats.covariance.diagonal(dim1=1, dim2=2).float() + (absorbed @ white_root).square().sum(-1)
            # A free time zero says nothing of the timed beats' offsets.
            effects[~evidence.timed_from_stimulus, 0], variances[~evidence.timed_from_stimulus, 0] = 0, 1
            kinds = torch.tensor([0, 1] + [2] * BEAT_REGIONS, device=scales.device).repeat(evidence.beat_count)
            widening = _widened(fit.widening, basis.group, solution / scales, white_root.square().sum(1))
            fitted = replace(
                fit,
                beat_shifts=row_residual - jacobian @ (solution - fit.coefficients) - row_left[:, 0],
                # One coefficient says nothing of its own prior.
                widening=torch.where(basis.group.bincount() > 1, widening.clamp(*WIDENING_RANGE), 1),
                beat_widening=_widened(fit.beat_widening, kinds, effects.ravel(), variances.ravel()),
                misfit=misfit,
                root=root,
            )
            left = seen.residual - (row_residual - row_left[:, 0])[evidence.row]
        return replace(fitted, coefficients=solution), replace(seen, residual=left)


def _widened(widening: Tensor, group: Tensor, means: Tensor, variances: Tensor) -> Tensor:
    """MacKay's (1992) update: a group's variance is its squared size per well-determined coefficient.

    `means` and `variances` are the posterior's, in units of the present prior.
    """
    trust = torch.full_like(widening, PRIOR_TRUST)
    return trust.index_add(0, group, widening[group] * means**2) / trust.index_add(0, group, 1 - variances)


def _jacobian(basis: Basis, evidence: Evidence, seen: Comparison, share: Tensor) -> Tensor:
    """(row, coefficient), by one adjoint solve per patch and per site."""
    sources = evidence.sites.points.columns(len(seen.waves))
    receivers = torch.cat([evidence.patches, sources], dim=1)
    adjoints, arriving = seen.clock.solver.solve(receivers), receivers.T @ seen.waves
    blocks = []
    for beat, wave in enumerate(seen.waves.T):
        patches = evidence.row_patch[evidence.row_beat == beat]
        chosen = nn.functional.pad(patches, (0, 1), value=evidence.patches.shape[1] + beat)
        by_node = seen.clock.lattice.links.sensitivity(seen.clock.conductance, wave, adjoints.index_select(1, chosen))
        block = torch.cat([by_node[field].T @ basis.by_field[field] for field in range(EDGE_FIELDS)], dim=1)
        block /= arriving[chosen, beat, None] + FAINTEST
        blocks.append(block[:-1] - block[-1])  # time counts from the site
    timing = torch.cat([seen.arrival[:, None], warp_terms(seen.travel), seen.blurs], dim=1)
    return torch.cat(
        [
            torch.cat(blocks),
            (evidence.patches.T @ basis.by_field[DELAY])[evidence.row_patch],
            (sources.T @ basis.by_field[LATENCY])[evidence.row_beat],
            evidence.sum_rows(share[:, None] * timing),
        ],
        dim=1,
    )
