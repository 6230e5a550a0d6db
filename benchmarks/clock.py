"""How well can a clock follow the solver when it is told the tissue? Ours, beside shortest paths on the same graph.

Each gets the true scar and speed and the anatomy at every node. The linear map from those to its fields, and a latency,
are fitted to each heart's own beats, so what remains is the clock's error.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from torch import Tensor

from cardiotwin.cohort.patient import VirtualPatient
from cardiotwin.cohort.store import load_patient, open_cohort
from cardiotwin.network.clock import FIELDS, Clock, Lattice, Points, Sources, travel

STEPS = 150
Timer = Callable[[Tensor], Tensor]  # fields (node, FIELDS) to times (point, beat) in ms, up to a factor


def diffusive_clock(patient: VirtualPatient) -> Timer:
    lattice, points, sites = Lattice(patient.graph), Points.of(patient.points), Sources.of(patient.sites).points
    return lambda fields: 13 * travel(points.read(Clock(lattice, fields).waves(sites)[0]))


def shortest_paths(patient: VirtualPatient) -> Timer:
    """From each site's true position, and on to each point's, by a last straight step."""
    graph, lattice = patient.graph, Lattice(patient.graph)
    count, beats = lattice.node_count, len(patient.sites_mm)
    lengths = torch.tensor(graph.edge_steps[0]).float().norm(dim=1)

    def straight_ms(places_mm: np.ndarray, nodes: np.ndarray) -> Tensor:
        return 8 * torch.tensor(graph.points_mm[nodes] - places_mm[:, None]).float().norm(dim=2) / graph.spacing_mm

    first, last = (
        straight_ms(patient.sites_mm, patient.sites.nodes),
        straight_ms(patient.points_mm, patient.points.nodes),
    )
    starts = [count + np.arange(beats).repeat(first.shape[1]), patient.sites.nodes.ravel()]
    tails, heads = np.hstack([graph.edges, graph.edges[::-1], starts])
    edge_between = np.zeros((count + beats, count + beats), int)
    edge_between[tails, heads] = np.arange(len(tails))

    def times(fields: Tensor) -> Tensor:
        isotropic = lattice.ends(fields[:, :1])[:, 0] / 2
        directional = 3 * (lattice.conductance_change(fields[..., None])[:, 0] - isotropic) / lengths**2
        costs = torch.cat([(8 * lengths * torch.exp(-(isotropic + directional) / 2)).repeat(2), first.ravel() + 1e-3])
        matrix = sparse.csr_array((costs.detach().numpy(), (tails, heads)), shape=edge_between.shape)
        parent = dijkstra(matrix, indices=count + np.arange(beats), return_predecessors=True)[1]
        own = np.arange(count + beats)
        total = costs[edge_between[parent.clip(0), own]] * torch.tensor(parent >= 0)
        ancestor = torch.tensor(np.where(parent < 0, own, parent))
        for _ in range(7):  # sums along the tree by pointer doubling
            total, ancestor = total + total.gather(1, ancestor), ancestor.gather(1, ancestor)
        return (total.T[patient.points.nodes.astype(int)] + last[..., None]).amin(1)

    return times


def fitted_error_ms(patient: VirtualPatient, timer: Timer) -> float:
    points, count = Points.of(patient.points), len(patient.graph.volume)
    scar, log_speed = torch.tensor(patient.scar).float(), torch.tensor(patient.speed_m_s).float().clamp(min=0.05).log()
    truths = torch.stack([torch.ones_like(scar), scar, (log_speed - log_speed.median()) * (1 - scar)], dim=1)
    total, dead, speed = points.gather(truths, count).T + 1e-6
    known = torch.stack([total / total, dead / total, (dead / total) ** 3, speed / (total - dead + 0.01)], dim=1)
    known = torch.cat([known, torch.tensor(patient.graph.features[:, :6])], dim=1)
    weights, timing = torch.zeros(known.shape[1], FIELDS, requires_grad=True), torch.zeros(2, requires_grad=True)
    optimiser, lat_ms = torch.optim.Adam([weights, timing], betas=(0.8, 0.95)), torch.tensor(patient.lat_ms).float().T
    for step in range(STEPS):
        optimiser.param_groups[0]["lr"] = 0.1 * (1 - step / STEPS)
        forecast_ms = ((0.3 * timing[0]).exp() * timer(known @ weights) + 10 * timing[1]).clamp(min=0)
        error_ms = (forecast_ms - lat_ms)[lat_ms.isfinite()].abs().mean()
        optimiser.zero_grad()
        error_ms.backward()
        optimiser.step()
    return error_ms.item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path)
    patients = map(load_patient, open_cohort(parser.parse_args().cohort).validation[:12])
    whole = [patient for patient in patients if patient.wall.source == "wall"]
    for clock in (diffusive_clock, shortest_paths):
        errors_ms = [fitted_error_ms(patient, clock(patient)) for patient in whole]
        print(f"{clock.__name__}: {np.mean(errors_ms):.1f} ms over {len(whole)} hearts", np.round(errors_ms, 1))


if __name__ == "__main__":
    main()
