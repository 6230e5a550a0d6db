"""From a mesh file and pacing sites, through the Aliev-Panfilov solver, to a file of beats."""

from cardiotwin.simulation.protocol import Protocol
from cardiotwin.simulation.runner import Outcome, simulate
from cardiotwin.simulation.tissue import tissue_of

__all__ = ["Outcome", "Protocol", "simulate", "tissue_of"]
