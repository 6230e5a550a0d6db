"""The closed-form step: a robust Bayesian linear solve for what the network left unexplained.

About the current tissue, arrival times are linear in the coefficients of `basis.py` and in an offset per recording.
Each call linearises again, so successive calls are Gauss-Newton steps. Times are in units of the clock's tau.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from cardiotwin.network.basis import GROUPS, TIMING_SCALES, Basis
from cardiotwin.network.clock import EDGE_FIELDS, FAINTEST, Clock, travel
from cardiotwin.network.evidence import Evidence
from cardiotwin.network.fronts import DELAY, LATENCY, LOG_TAU_MS, Conduction, warp_terms

DRAW_COUNT = 24
TAIL_DEGREES = 3.0  # of the Student-t noise, which gross errors then barely move
PRIOR_TRUST = 6.0  # pseudo-observations that hold a group's scale at its trained value
FREE_OFFSET = 30.0


@dataclass(frozen=True)
class Fit:
    log_tau: Tensor  # a first guess, about which the timing's prior is centred
    zero_ms: Tensor  # (beat,) likewise for the stimulus time on each recording's clock
    offsets: Tensor  # (beat,)
    coefficients: Tensor
    widening: Tensor  # (group,) of the prior's variance, as this patient's data ask
    misfit: Tensor
    root: Tensor  # (coefficient, coefficient): its product with its transpose is the posterior's covariance

    def apply(self, basis: Basis, prior: Conduction) -> Conduction:
        change, timing = basis.expand(self.coefficients)
        return replace(prior, fields=prior.fields + change, timing=torch.cat([timing[:1] + self.log_tau, timing[1:]]))


@dataclass(frozen=True)
class Comparison:
    """The clock run for some recordings."""

    clock: Clock
    waves: Tensor  # (node, beat)
    travel: Tensor  # (point,)
    arrival: Tensor  # (point,)
    residual: Tensor  # (point,)


def compare(clock: Clock, conduction: Conduction, evidence: Evidence, zero_ms: Tensor) -> Comparison:
    fronts = conduction.fronts(clock, evidence.sites)
    point_travel = travel(evidence.points.read_own(fronts.waves, evidence.beat))
    expected = conduction.arrival(point_travel, evidence.points.read_own(fronts.lag, evidence.beat))
    measured = (evidence.lat_ms - zero_ms[evidence.beat]) / conduction.tau_ms
    return Comparison(clock, fronts.waves, point_travel, expected, measured - expected.clamp(min=0))


class ClosedFormStep(nn.Module):
    draws: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.log_scales = nn.Parameter(torch.tensor([group.scale for group in GROUPS] + [*TIMING_SCALES]).log())
        self.shell_log_scales = nn.Parameter(torch.zeros_like(self.log_scales))  # added where the wall is a guess
        self.gain_exponents = nn.Parameter(torch.tensor([group.regions / 160 for group in GROUPS]))
        # share of the misfit that is noise; least noise; error common to a patch; offset of a timed beat
        self.log_noise = nn.Parameter(torch.tensor([1.0, 0.1, 0.15, 0.15]).log())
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
        return Fit(LOG_TAU_MS * one, nothing, nothing, self.draws.new_zeros(basis.size), widening, one, root)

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
        return replace(fit, log_tau=tau_ms.log(), zero_ms=zero_ms, offsets=torch.zeros_like(zero_ms))

    def forward(
        self, basis: Basis, evidence: Evidence, seen: Comparison, log_gain: Tensor, fit: Fit
    ) -> tuple[Fit, Comparison]:
        """One step from `fit`, under which the recordings compare as `seen`; and what it should leave of them."""
        residual = seen.residual - fit.offsets[evidence.beat]
        misfit = 1.5 * residual.detach().abs().median() + 0.02
        share, least, common, offset_scale = self.log_noise.exp()
        # A fit to few points leaves small residuals whatever the noise, so their size counts for less.
        noise = (share * misfit) ** 2 + least**2 * (1 + 100 / len(residual))
        weight = (TAIL_DEGREES + 1) / (TAIL_DEGREES * noise + residual.detach() ** 2)
        total = evidence.sum_rows(weight)
        row_residual = evidence.sum_rows(weight * residual) / total
        row_precision = 1 / (1 / total + common**2)
        scales = self.prior_scales(basis, log_gain)
        offset_scales = torch.where(evidence.timed_from_stimulus, offset_scale, FREE_OFFSET)
        # Offsets come first, so that the rest of the factor does not depend on the order of the recordings.
        all_scales = torch.cat([offset_scales, scales * fit.widening[basis.group].sqrt()])
        start, beats = torch.cat([fit.offsets, fit.coefficients]), evidence.beat_count

        with torch.no_grad():
            jacobian = _jacobian(basis, evidence, seen, weight / total[evidence.row])
            whitened = jacobian * all_scales * row_precision.sqrt()[:, None]
            identity = torch.eye(len(start), device=start.device)
            factor = torch.linalg.cholesky((whitened.T @ whitened).double() * (1 + 1e-5 * identity) + identity).float()
            root = all_scales[:, None] * torch.linalg.solve_triangular(factor, identity, upper=False).T

        def improve(estimate: Tensor) -> Tensor:
            left = row_residual - jacobian @ (estimate - start)
            return estimate + root @ (root.T @ (jacobian.T @ (row_precision * left) - estimate / all_scales**2))

        # The second pass changes only rounding, but its gradient is that of the exact solution.
        solution = improve(improve(start).detach())
        with torch.no_grad():
            # MacKay's (1992) update: a group's variance is its squared size per well-determined coefficient.
            determined = 1 - (root.square().sum(1) / all_scales**2)[beats:]
            size, count = (
                torch.full_like(fit.widening, PRIOR_TRUST).index_add(0, basis.group, values)
                for values in ((solution[beats:] / scales) ** 2, determined)
            )
            left = residual - (jacobian @ (solution - start))[evidence.row]
        fitted = Fit(
            fit.log_tau, fit.zero_ms, solution[:beats], solution[beats:], size / count, misfit, root[beats:, beats:]
        )
        return fitted, replace(seen, residual=left)


def _jacobian(basis: Basis, evidence: Evidence, seen: Comparison, share: Tensor) -> Tensor:
    """(row, offset and coefficient), by one adjoint solve per patch and per site."""
    sources = evidence.sites.points.columns(len(seen.waves))
    receivers = torch.cat([evidence.patches, sources], dim=1)
    adjoints, arriving = seen.clock.solver.solve(receivers), receivers.T @ seen.waves
    blocks = []
    for beat, wave in enumerate(seen.waves.T):
        patches = evidence.row_patch[evidence.row_beat == beat]
        chosen = nn.functional.pad(patches, (0, 1), value=evidence.patches.shape[1] + beat)
        by_node = seen.clock.sensitivity(wave, adjoints.index_select(1, chosen))
        block = torch.cat([by_node[field].T @ basis.by_field[field] for field in range(EDGE_FIELDS)], dim=1)
        block /= arriving[chosen, beat, None] + FAINTEST
        blocks.append(block[:-1] - block[-1])  # time counts from the site
    timing = torch.cat([seen.arrival[:, None], warp_terms(seen.travel)], dim=1)
    return torch.cat(
        [
            nn.functional.one_hot(evidence.row_beat, evidence.beat_count),
            torch.cat(blocks),
            (evidence.patches.T @ basis.by_field[DELAY])[evidence.row_patch],
            (sources.T @ basis.by_field[LATENCY])[evidence.row_beat],
            evidence.sum_rows(share[:, None] * timing),
        ],
        dim=1,
    )
