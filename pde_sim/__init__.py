"""The Aliev-Panfilov monodomain model on tetrahedra. Lengths are in mm, times in ms and potentials in mV."""

from pde_sim.cell import duration_scale_for
from pde_sim.pacing import Stimulus
from pde_sim.resolution import refinements_needed
from pde_sim.shapes import slab
from pde_sim.solver import Solution, Solver
from pde_sim.tissue import Tissue

__all__ = ["Solution", "Solver", "Stimulus", "Tissue", "duration_scale_for", "refinements_needed", "slab"]
