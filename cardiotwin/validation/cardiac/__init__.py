"""The cardiac experiment of Jiang et al. (2023), on our own solver and hearts."""

from cardiotwin.validation.cardiac.experiment import validate

__all__ = ["validate"]
