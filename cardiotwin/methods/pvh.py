"""The personalised virtual heart: the solver, its tissue found by Bayesian optimisation (Dhamala et al. 2018)."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np
import torch

from cardiotwin.anatomy import Attachment, Heart
from cardiotwin.anatomy.heart import fibres_at
from cardiotwin.files import Recording
from cardiotwin.methods.bayesian_search import Journal, minimise
from cardiotwin.methods.held_out import fold_evaluations
from cardiotwin.methods.line import Line, fit_line, median_duration_ms, scar_tags
from cardiotwin.methods.registry import Method, Options
from cardiotwin.network.weights import load_model
from cardiotwin.records import fingerprint
from cardiotwin.rivals.nearest import as_matrix, attach_nearest
from cardiotwin.rivals.scar_prior import ScarPrior, chart
from cardiotwin.twin.simulated import SolverForecaster

SCAR_DIRECTIONS, SCAR_REACH = 4, 2.5  # searched in the latent space, and how far in standard deviations
# Least, typical and greatest.
RANGES = {"anisotropy": (1.0, 1.7, 3.0), "endocardial_gain": (1.0, 1.4, 3.0), "border_slowing": (0.0, 0.35, 0.7)}
SPEED_M_S, ENDOCARDIUM_MM = 0.65, 2.2  # on 2 mm voxels
TAG_WEIGHT = 1.0  # of the share of scar tags that disagree, against the logarithm of the error in time
LARGEST_SCAR = 0.6  # share of the wall


class VirtualHeartSearch(Method):
    def __init__(self, heart: Heart, options: Options) -> None:
        trained = load_model(options.model, ScarPrior(), "pvh")
        self.heart, self.options, self.model_version = heart, options, trained.version
        self._prior, self._journal = trained.network.requires_grad_(False), Journal(options.journal)
        self._points_mm, self._tets = heart.wall.tetrahedra(0.3)
        voxel = heart.wall.nearest_voxel(self._points_mm)
        self._fibres = fibres_at(heart.coordinates, voxel)
        self._endocardial = np.exp(-((heart.coordinates.to_endocardium_mm[voxel] / ENDOCARDIUM_MM) ** 4))
        self._chart = chart(heart.graph)
        self._from_graph = as_matrix(heart.attach(self._points_mm), len(heart.graph.volume))

    def for_held_out(self) -> Method:
        quicker = copy(self)
        quicker.options = replace(self.options, evaluations=fold_evaluations(self.options.evaluations))
        return quicker

    def fit(self, recordings: Sequence[Recording]) -> SolverForecaster:
        tagged_mm, tags = scar_tags(recordings)
        centre, directions = self._scar_region(tagged_mm, tags)
        at_tags = attach_nearest(self._points_mm, tagged_mm)
        electrodes = [attach_nearest(self._points_mm, recording.points_mm) for recording in recordings]

        def candidate(point: np.ndarray) -> SolverForecaster:
            latent = centre + directions @ torch.tensor(SCAR_REACH * point[:SCAR_DIRECTIONS], dtype=torch.float32)
            ranges = zip(point[SCAR_DIRECTIONS:], RANGES.values(), strict=True)
            return self._virtual_heart(latent, *(float(np.interp(x, (-1, 0, 1), limits)) for x, limits in ranges))

        def loss(point: np.ndarray) -> float:
            virtual = candidate(point)
            error_ms = np.minimum(abs(self._timing(virtual, recordings, electrodes).residuals_ms), 40).mean()
            wrong_tags = np.mean((at_tags.interpolate(virtual.scar_probability) > 0.5) != tags)
            # The prior of the latent, which keeps a few points from inventing scar.
            prior = np.sum((SCAR_REACH * point[:SCAR_DIRECTIONS]) ** 2) / (2 * min(len(tags), 300))
            return float(np.log(error_ms + 0.5) + TAG_WEIGHT * wrong_tags + prior)

        problem = fingerprint((self.model_version, self._points_mm, self._fibres, *recordings))
        dimensions, options = SCAR_DIRECTIONS + len(RANGES), self.options
        best = candidate(minimise(loss, dimensions, options.evaluations, self._journal, problem, options.on_evaluation))
        line = self._timing(best, recordings, electrodes)
        return replace(best, stretch=line.slope, latency_ms=line.latency_ms, duration_ms=median_duration_ms(recordings))

    def _timing(
        self, virtual: SolverForecaster, recordings: Sequence[Recording], electrodes: Sequence[Attachment]
    ) -> Line:
        """Global speed and time offsets need no search: they stretch and shift the simulated times."""
        sites_mm, site = np.unique([recording.site_mm for recording in recordings], axis=0, return_inverse=True)
        lat_ms = virtual.simulate_lat_ms(sites_mm)[site]
        self.solver_calls += len(sites_mm)
        simulated = [points.interpolate(beat) for points, beat in zip(electrodes, lat_ms, strict=True)]
        return fit_line(np.concatenate(simulated), recordings, typical_slope=1.0)

    def _scar_region(self, tagged_mm: np.ndarray, tags: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        """The latent that the scar tags suggest, and the directions in which they leave the scar most open."""
        cells = as_matrix(self.heart.attach(tagged_mm), self._chart.shape[0]) @ self._chart
        centre, root = self._prior.explaining(cells, tags)
        probability = (torch.from_numpy(self._chart @ self._prior.decode(centre).numpy()) / 2).sigmoid()
        change = torch.from_numpy(self._chart @ (self._prior.slopes(centre) @ root).numpy())
        principal = torch.linalg.svd(change * (probability * (1 - probability))[:, None], full_matrices=False).Vh
        return centre, root @ principal[:SCAR_DIRECTIONS].T

    def _virtual_heart(
        self, latent: torch.Tensor, anisotropy: float, endocardial_gain: float, border_slowing: float
    ) -> SolverForecaster:
        logit = self._from_graph @ (self._chart @ self._prior.decode(latent).numpy())
        logit = logit - max(np.quantile(logit, 1 - LARGEST_SCAR), 0)
        probability = 1 / (1 + np.exp(-logit.clip(-30, 30)))
        along_m_s = SPEED_M_S * np.sqrt(self.heart.wall.grid.spacing_mm / 2)
        along_m_s *= 1 + (endocardial_gain - 1) * self._endocardial
        along_m_s *= 1 - border_slowing * np.minimum(2 * probability, 1)
        return SolverForecaster(
            self.heart.wall, self._points_mm, self._tets, self._fibres, along_m_s, anisotropy, probability
        )
