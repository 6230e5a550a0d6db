"""`ours` for the flow: each eddy is a sum of oscillators, whose strengths a network reads from the data.

Stratified smoke sloshes at frequencies that its buoyancy sets. Given a power spectrum in time, the best linear
forecast from five frames is closed-form (Wiener's). The network chooses that spectrum for each band of eddy sizes,
from the five frames and from the supports' periodograms. It has no weights tied to a flow's shape to overfit with.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, one_hot

from cardiotwin.meta.set_encoder import SetEncoder
from cardiotwin.validation.flow_data import AHEAD, MODES, OBSERVED, FlowFrames
from cardiotwin.validation.forecaster import Forecaster
from cardiotwin.validation.frames import Episode, Frames, cosine_basis
from cardiotwin.validation.networks import mlp

BAND_STARTS = (0, 1, 2, 3, 4, 6, 8, 12, 18)  # modes, along each axis
BANDS = len(BAND_STARTS) ** 2
FREQUENCIES = torch.cat([torch.zeros(1), torch.logspace(-1.7, 0.45, 39)]).double()  # radians per frame
PAIRS = torch.triu_indices(OBSERVED, OBSERVED)
CONTEXT, UNITS = 16, 64
QUIET = 1e-12  # an energy


def _band_of_mode() -> Tensor:
    along = torch.bucketize(torch.arange(MODES), torch.tensor(BAND_STARTS), right=True) - 1
    return (along[:, None] * len(BAND_STARTS) + along).flatten()


def _by_band(spectra: Tensor) -> tuple[Tensor, ...]:
    bands = _band_of_mode()
    return spectra[..., bands.argsort()].split(bands.bincount().tolist(), dim=-1)


def _pooled(energies: Tensor) -> Tensor:
    """(..., feature, mode) summed into (..., band, feature)."""
    return (energies @ one_hot(_band_of_mode()).to(energies)).mT


def _beside_total(per_band: Tensor) -> Tensor:
    """Appends the whole flow as a last band."""
    return torch.cat([per_band, per_band.sum(-2, keepdim=True)], dim=-2)


def _with_total(features: Tensor) -> Tensor:
    """Each band's features, then the whole flow's."""
    own, total = features.split([BANDS, 1], dim=-2)
    return torch.cat([own, total.expand_as(own)], dim=-1)


class Periodogram(nn.Module):
    bins = 10

    def __init__(self) -> None:
        super().__init__()
        self.layers = mlp(2 * self.bins, 32, CONTEXT)

    def forward(self, series: Tensor, frames: Frames) -> Tensor:
        basis = cosine_basis(self.bins, AHEAD).to(series.device)
        power = _beside_total(_pooled((basis @ embedding(series[..., OBSERVED:], frames.spectrum)).square())) + QUIET
        return self.layers(_with_total((power / power.sum(-1, keepdim=True)).sqrt()))


class Oscillators(Forecaster):
    observed = OBSERVED

    def __init__(self, adapts: bool = True) -> None:
        super().__init__()
        self.set_encoder = SetEncoder(Periodogram()) if adapts else None
        self.band = nn.Parameter(0.3 * torch.randn(BANDS, 8))
        self.layers = mlp(2 * PAIRS.shape[1] + 8 + CONTEXT * adapts, UNITS, UNITS, len(FREQUENCIES) + 2)

    def _describe(self, history: Tensor) -> Tensor:
        """Per band, the sizes of the differences in time of order 0 to 4, and the cosines between them."""
        differences = torch.stack([history.diff(order, -2)[..., -1, :] for order in range(OBSERVED)], dim=-2)
        first, second = PAIRS.to(history.device)
        products = _beside_total(_pooled(differences[..., first, :] * differences[..., second, :]))
        sizes = (products[..., first == second] + QUIET).sqrt()
        cosines = (products / (sizes[..., first] * sizes[..., second]))[..., first != second]
        return _with_total(torch.cat([sizes[..., :1].log() / 4, sizes.log().diff() / 2 + 0.7, cosines], dim=-1))

    def gains(self, supports: Tensor, history: Tensor, frames: Frames) -> Tensor:
        """(series, task, band, frame ahead, frame seen): the weights of the seen frames in each forecast one."""
        described = self._describe(history)
        known = [self.band] + ([self.set_encoder(supports, frames)] if self.set_encoder else [])
        outputs = self.layers(torch.cat([described, *(part.expand(*described.shape[:-1], -1) for part in known)], -1))
        strengths, noise, decay = outputs.split([len(FREQUENCIES), 1, 1], dim=-1)
        times = torch.arange(OBSERVED + AHEAD, device=history.device)
        frequencies = FREQUENCIES.to(history.device)
        strengths = (3 * strengths - 6 * frequencies.sqrt()).softmax(-1)
        kernel = strengths @ torch.cos(frequencies[:, None] * times)  # by lag
        past, ahead = kernel[..., (times[:, None] - times[:OBSERVED]).abs()].split([OBSERVED, AHEAD], dim=-2)
        past = past + ((3 * noise - 9).exp() + 1e-10)[..., None] * torch.eye(OBSERVED, device=history.device)
        return ahead @ torch.linalg.inv(past) * torch.exp(-0.02 * decay * (times[:AHEAD] + 1))[..., None]

    def loss(self, episode: Episode, step: int, steps: int) -> Tensor:
        """The RMSE, expanded into each band's inner products so that no gradient passes through single modes."""
        spectra = embedding(episode.queries, episode.frames.spectrum)
        gains = self.gains(episode.supports, spectra[..., :OBSERVED, :], episode.frames)
        bands = (band.double() for band in _by_band(spectra))
        products = torch.stack([band @ band[..., :OBSERVED, :].mT for band in bands], dim=-3)
        past, ahead = products.split([OBSERVED, AHEAD], dim=-2)
        errors = (gains * (gains @ past - 2 * ahead)).sum((-3, -2, -1)) + spectra[..., OBSERVED:, :].square().sum(
            (-2, -1)
        )
        return (errors.clamp(min=1e-4) / AHEAD).sqrt().mean()

    def forecast(self, supports: Tensor, first_frames: Tensor, length: int, frames: Frames) -> Tensor:
        assert isinstance(frames, FlowFrames)
        history = embedding(first_frames, frames.spectrum)
        gains = self.gains(supports, history, frames).float()[..., _band_of_mode(), :, :]
        ahead = torch.einsum("...mas,...sm->a...m", gains, history)
        return frames.synthesise(torch.cat([history.movedim(-2, 0), ahead])[:length])
