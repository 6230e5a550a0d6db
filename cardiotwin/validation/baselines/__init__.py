"""The earlier sequence models that Jiang et al. (2023) compare with. They share the image networks."""

from cardiotwin.validation.baselines.dkf import DeepKalmanFilter
from cardiotwin.validation.baselines.dona import SeparatedVariables
from cardiotwin.validation.baselines.dvbf import VariationalBayesFilter
from cardiotwin.validation.baselines.kvae import KalmanVae
from cardiotwin.validation.baselines.vrnn import VariationalRnn

__all__ = ["DeepKalmanFilter", "KalmanVae", "SeparatedVariables", "VariationalBayesFilter", "VariationalRnn"]
