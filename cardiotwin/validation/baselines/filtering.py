"""What the models that infer a state at each observed frame have in common."""

from torch import Tensor

from cardiotwin.meta.elbo import Gaussian
from cardiotwin.validation.forecaster import Forecaster, reconstruction, warm_up
from cardiotwin.validation.frames import Episode, Frames
from cardiotwin.validation.networks import ImageDecoder

OBSERVED = 8
LOG_SCALES = (-7.0, 0.0)


class Filter(Forecaster):
    """Trained as it is tested: on the observed frames, and on its forecast of the rest."""

    observed = OBSERVED
    decoder: ImageDecoder
    kl_weight = 0.01

    def states(self, supports: Tensor, first_frames: Tensor, length: int, frames: Frames) -> tuple[Tensor, Tensor]:
        """(frame, series, task, latent) for the decoder, and the KL divergence per observed frame."""
        raise NotImplementedError

    def draw(self, distribution: Gaussian) -> Tensor:
        return distribution.sample() if self.training else distribution.mean

    def loss(self, episode: Episode, step: int, steps: int) -> Tensor:
        first_frames, length = episode.queries[..., : self.observed], episode.queries.shape[-1]
        states, divergence = self.states(episode.supports, first_frames, length, episode.frames)
        return reconstruction(self.decoder, states, episode) + warm_up(step) * self.kl_weight * divergence

    def forecast(self, supports: Tensor, first_frames: Tensor, length: int, frames: Frames) -> Tensor:
        return self.decoder(self.states(supports, first_frames, length, frames)[0]).sigmoid()
