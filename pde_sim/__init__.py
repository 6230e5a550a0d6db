"""The Aliev-Panfilov monodomain model on tetrahedra. Lengths are in mm, times in ms and potentials in mV."""

from pde_sim.inputs import Stimulus, Tissue
from pde_sim.solver import Solution, Solver

__all__ = ["Solution", "Solver", "Stimulus", "Tissue"]
