"""`ours` for one moving object: the paper's model, with parts that know what a position is.

Per image axis, the state is a position, a velocity, the object's size and a memory; the context is a constant force
and a few free numbers. Both axes share their weights. In training the context is tied to the true gravity and
friction, as Fotiadis et al. tie their latents. At test time the model sees pixels only.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from cardiotwin.meta.elbo import Gaussian, GaussianHead
from cardiotwin.meta.series_model import KlWeights, SeriesModel
from cardiotwin.validation.datasets import FRICTIONS
from cardiotwin.validation.forecaster import PaperModel, cross_entropy, sample_frames
from cardiotwin.validation.frames import Episode, Frames
from cardiotwin.validation.mechanics import FRAME_TIME, SIDE
from cardiotwin.validation.networks import OBSERVED, mlp

STATE, CONTEXT = 8, 4  # per axis
POSITION, VELOCITY, SIZE = range(3)
FORCE, FRICTION = range(2)
CENTRE = (SIDE - 1) / 2
POSITION_PX, VELOCITY_PX, FORCE_PX, RADIUS_PX = 6.0, 2.0, 0.15, 3.7  # the latents' units; time is in frames
WINDOW, STRIDE = 8, 2
APPEARANCE_WEIGHT, SUPERVISION_WEIGHT = 0.003, 1.0


def with_other_axis(features: Tensor) -> Tensor:
    """(..., axis, feature): each axis's own features, then the other's."""
    return torch.cat([features, features.flip(-2)], dim=-1)


def _track(series: Tensor, frames: Frames) -> tuple[Tensor, Tensor]:
    """Centroids (..., axis, time) in pixels from the middle, and the size (..., axis, 1)."""
    moments = frames.moments[series].mT
    size = (moments[..., 2:, :].mean(-1, keepdim=True) / torch.pi).sqrt() - RADIUS_PX
    return moments[..., :2, :] - CENTRE, size.expand(*size.shape[:-2], 2, 1)


class InitialTrack(nn.Module):
    def __init__(self, units: int) -> None:
        super().__init__()
        self.layers = mlp(2 * (OBSERVED + 1), units, units).append(nn.SiLU())
        self.head = GaussianHead(units, STATE, (-9.0, -3.0))

    def forward(self, first_frames: Tensor, frames: Frames) -> Gaussian:
        track, size = _track(first_frames, frames)
        first, second, third = track.split(1, dim=-1)
        measured = torch.cat([first / POSITION_PX, (third - first) / (2 * VELOCITY_PX), size], dim=-1)
        change = self.head(self.layers(with_other_axis(torch.cat([measured, first - 2 * second + third], dim=-1))))
        return Gaussian(_changed(measured, change.mean).flatten(-2), change.log_scale.flatten(-2))


def _changed(known: Tensor, change: Tensor) -> Tensor:
    """The leading latents of a state, plus a network's change to all but the size."""
    gains = change.new_tensor([0.1, 0.3, 0.0] + [0.3] * (STATE - 3))
    return torch.addcmul(nn.functional.pad(known, (0, STATE - known.shape[-1])), gains, change)


class TrackEncoder(nn.Module):
    """Fits a parabola to each window of a track, and learns which windows to trust: those without a bounce."""

    curvature: Tensor

    def __init__(self, units: int) -> None:
        super().__init__()
        self.layers = mlp(2 * (WINDOW + 1), units, units, 2 + 4 * CONTEXT)
        times = torch.arange(float(WINDOW))
        self.register_buffer("curvature", 2 * torch.linalg.pinv(torch.vander(times, 3))[0], persistent=False)

    def forward(self, series: Tensor, frames: Frames) -> Tensor:
        track, size = _track(series, frames)
        windows = track.unfold(-1, WINDOW, STRIDE).transpose(-2, -3)  # (..., window, axis, time)
        sizes = size.unsqueeze(-3).expand(*windows.shape[:-1], 1)
        features = torch.cat([windows.mean(-1, True) / POSITION_PX, windows.diff() / VELOCITY_PX, sizes], dim=-1)
        trust, correction, free = self.layers(with_other_axis(features)).split([1, 1, 4 * CONTEXT], dim=-1)
        trust, force = trust.sigmoid(), (windows @ self.curvature)[..., None] / FORCE_PX + correction
        return torch.cat([trust * force, trust, free], dim=-1).mean(-3).flatten(-2)


class ForceHead(nn.Module):
    """The force is the trusted windows' mean acceleration, so it extends to pulls that training never showed."""

    def __init__(self) -> None:
        super().__init__()
        self.head = GaussianHead(4 * CONTEXT, CONTEXT, (-7.0, -1.0))

    def forward(self, embedding: Tensor) -> Gaussian:
        pull, trust, free = embedding.unflatten(-1, (2, -1)).split([1, 1, 4 * CONTEXT], dim=-1)
        context = self.head(free)
        mean = torch.cat([pull / (trust + 0.01), context.mean[..., 1:]], dim=-1)
        return Gaussian(mean.flatten(-2), context.log_scale.flatten(-2))


class SecondOrderStep(nn.Module):
    """Free flight under the context's force, plus whatever a network adds: walls, a rod, a spring, friction."""

    flight: Tensor

    def __init__(self, units: int) -> None:
        super().__init__()
        self.layers = mlp(2 * (STATE + CONTEXT), units, units, STATE)
        flight = torch.eye(STATE + CONTEXT, STATE)
        flight[VELOCITY, POSITION] = VELOCITY_PX / POSITION_PX
        flight[STATE + FORCE, VELOCITY] = FORCE_PX / VELOCITY_PX
        flight[STATE + FORCE, POSITION] = -FORCE_PX / (2 * POSITION_PX)  # the velocity is that of the next frame
        self.register_buffer("flight", flight, persistent=False)

    def forward(self, state: Tensor, context: Tensor) -> Tensor:
        joined = torch.cat([state.unflatten(-1, (2, -1)), context.unflatten(-1, (2, -1))], dim=-1)
        return _changed(joined @ self.flight, self.layers(with_other_axis(joined))).flatten(-2)


def positions_px(states: Tensor) -> Tensor:
    return CENTRE + POSITION_PX * states[..., POSITION::STATE]


class DiscDecoder(nn.Module):
    """Draws a disc at the state's position, with a learned radius and softness."""

    def __init__(self, units: int) -> None:
        super().__init__()
        self.layers = mlp(2 * STATE, units, 2)

    def forward(self, states: Tensor, *_: Frames) -> Tensor:
        centres = positions_px(states).detach()  # positions answer to the centroids alone
        across, down = ((torch.arange(SIDE, device=states.device) - centres[..., None]) ** 2).unbind(-2)
        distances = (down[..., None] + across[..., None, :]).flatten(-2).sqrt()
        growth, sharpness = self.layers(states).split(1, dim=-1)
        radius = (RADIUS_PX + states[..., SIZE, None]) * (0.3 * growth.tanh()).exp()
        return (0.3 + 3 * softplus(sharpness)) * (radius - distances)


class Tracker(PaperModel):
    def __init__(self, units: int = 96) -> None:
        parts = InitialTrack(48), SecondOrderStep(units), DiscDecoder(32)
        super().__init__(SeriesModel(*parts, "set", TrackEncoder(48), ForceHead()), KlWeights(1e-4, 1e-4, 1e-4))

    def log_likelihood(self, states: Tensor, episode: Episode) -> Tensor:
        """A Laplace law for the centroid of every frame, and the cross-entropy of one."""
        misses = positions_px(states) - episode.frames.moments[episode.queries.movedim(-1, 0), :2]
        chosen, targets = sample_frames(states, episode.queries, 1)
        appearance = cross_entropy(self.model.decoder(chosen), episode.frames[targets])
        return -(misses.square().sum(-1) + 1e-4).sqrt().mean() - APPEARANCE_WEIGHT * appearance

    def supervision(self, context: Gaussian, episode: Episode) -> Tensor:
        gravity, friction = episode.parameters.split([2, 1], dim=-1)
        force_error = context.mean[..., FORCE::CONTEXT] - gravity * FRAME_TIME**2 / FORCE_PX
        friction_error = context.mean[..., FRICTION::CONTEXT] - friction / max(FRICTIONS)
        return SUPERVISION_WEIGHT * (force_error.abs().mean() + friction_error.abs().mean())
