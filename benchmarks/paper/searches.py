"""The rivals that search: pymoo's GA and PSO, each over a batch of requests at once."""

from typing import NamedTuple

import numba
import numpy as np
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.algorithms.soo.nonconvex.pso import PSO
from pymoo.core.problem import Problem
from pymoo.optimize import minimize

from kdqn_daemon.simulation.cases import REJECTED, Floats, Indexes

BATCH = 50
EVALUATIONS = 1000  # for each batch
ALGORITHMS = {"GA": GA, "PSO": PSO}


class Tuning(NamedTuple):
    population: int
    balance: float  # weights in the fitness, beside 10 for success and 1 for utilisation
    skew: float


GRID = [Tuning(size, *weights) for size in (20, 50) for weights in ((1, 0), (0, 0), (0, 3), (1, 3))]


@numba.njit
def _decode(genes: Floats, sizes: Floats, free: Floats) -> Indexes:
    """A gene names a host; a VM that does not fit there takes the next host that it fits."""
    placed = np.full(len(sizes), REJECTED)
    for vm in range(len(sizes)):
        for step in range(len(free)):
            host = (int(genes[vm]) + step) % len(free)
            if (free[host] >= sizes[vm]).all():
                free[host] -= sizes[vm]
                placed[vm] = host
                break
    return placed


class _Batch(Problem):
    def __init__(self, sizes: Floats, free: Floats, capacity: Floats, tuning: Tuning) -> None:
        super().__init__(n_var=len(sizes), n_obj=1, xl=0, xu=len(free) - 1e-6)
        self.sizes, self.free, self.capacity, self.tuning = sizes, free, capacity, tuning

    def _evaluate(self, population: Floats, out: dict, *args: object, **kwargs: object) -> None:
        free = np.repeat(self.free[None], len(population), axis=0)
        placed = np.array(
            [_decode(g, self.sizes, f) for g, f in zip(population, free, strict=True)]
        )
        share = 1 - free / self.capacity
        in_use = share[..., 0] > 0
        utilisation = share.mean(axis=2).sum(axis=1) / np.maximum(in_use.sum(axis=1), 1)
        out["F"] = (
            10 * (placed == REJECTED).mean(axis=1)
            - utilisation
            + self.tuning.balance * share.std(axis=1).mean(axis=1)
            + self.tuning.skew * np.abs(share[..., 0] - share[..., 1]).mean(axis=1)
        )


def fill(name: str, tuning: Tuning, sizes: Floats, capacity: Floats) -> Indexes:
    """Place every request; none ever leaves."""
    free, placed = capacity.copy(), []
    for first in range(0, len(sizes), BATCH):
        batch = sizes[first : first + BATCH]
        algorithm = ALGORITHMS[name](pop_size=tuning.population)
        problem = _Batch(batch, free, capacity, tuning)
        best = minimize(problem, algorithm, ("n_eval", EVALUATIONS), seed=first)
        placed.append(_decode(best.X, batch, free))
    return np.concatenate(placed)
