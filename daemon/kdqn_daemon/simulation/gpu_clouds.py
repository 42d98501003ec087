"""Made-up clouds that exist for their GPUs, with many flavors that fit the hosts only roughly."""

import dataclasses

import numpy as np
from numpy.random import Generator

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.resources import GPU, Extras
from kdqn_daemon.simulation import workload
from kdqn_daemon.simulation.cases import Case, Floats, objects

CARDS = np.array([1, 2, 4, 8])


def _hosts(random: Generator, count: int) -> list[Host]:
    """The first kind has the most cards, and the last may have none."""
    cards = [random.choice([4, 8, 8, 8]), *random.choice(CARDS, random.integers(1, 6))]
    cards = [*np.minimum(cards, cards[0]).tolist(), *[0] * random.choice([0, 1, 1, 2])]
    kinds, per_card = [], random.uniform(8, 16)
    for own in cards:
        wanted = per_card * (own * cards[0]) ** 0.5 * random.lognormal(0, 0.3) if own else 0
        cores = int(np.clip(8 * round(wanted / 8), 16, 192) if own else random.choice([32, 64, 96]))
        capacity = resources.plain(cores, cores * 1024 * random.choice([3, 4, 4, 6, 8]), 2000)
        peak = round((60 + 4.8 * cores + 40 * own) * random.uniform(0.85, 1.2))
        price = round((0.02 * cores + 0.5 * own) * random.uniform(0.85, 1.2), 2)
        capacity |= {GPU: own} if own else {}
        kinds.append(Host("", "", cores, capacity, round(0.3 * peak), peak, price))
    picks = random.choice(len(kinds), count, p=random.dirichlet([4] + [1.5] * (len(kinds) - 1)))
    return workload.fleet_of([kinds[pick] for pick in [0, *picks[1:]]], count)


def _flavors(random: Generator, capacity: Floats) -> tuple[Floats, Floats]:
    """Return vCPUs, memory, disk and GPUs, and how often each flavor is asked for."""
    count = random.choice([8, 25, 60, 120])
    odds = CARDS ** -random.uniform(0.7, 3.5)
    gpus = np.minimum(random.choice(CARDS, count, p=odds / odds.sum()), capacity[:, 3].max())
    luck = random.normal(0, random.uniform(0.2, 0.5), (count, 3))
    size = gpus[:, None] * np.exp(luck[:, :2] * 0.7 + luck[:, 2:])
    gpus[1:] *= random.random(count - 1) > random.uniform(0.05, 0.45)
    size = np.where(gpus[:, None], size, np.minimum(size, 3))
    odds = random.lognormal(0, random.uniform(0.7, 1.6), count)
    odds[0] = odds.max()
    # The fleet has CPUs and memory enough for every card, if none are stranded.
    per_card = capacity[:, :2].sum(axis=0) / capacity[:, 3].sum()
    per_own_card = capacity[capacity[:, 3] > 0, :2].sum(axis=0) / capacity[:, 3].sum()
    appetite = per_card * [random.uniform(0.6, 0.95), random.uniform(0.3, 0.85)]
    size *= np.minimum(appetite, 1.1 * per_own_card) * (odds @ gpus) / (odds @ size)
    # Each flavor fits some host.
    fits = np.minimum((capacity[:, None, :2] / size).min(axis=2), 1) * (capacity[:, 3:] >= gpus)
    size = np.maximum(np.floor(size * fits.max(axis=0)[:, None] / [1, 1024]), 1) * [1, 1024]
    return np.column_stack([size, np.zeros(count), gpus]), odds / odds.sum()


def generate(seed: int) -> Case:
    """Return 30 to 250 hosts. Most such clouds only fill up, and the others have deletions too."""
    random = np.random.default_rng([seed, 2])
    only_fills, days = random.random() < 0.7, random.uniform(2, 10)
    fleet = _hosts(random, round(30 * (8.3 if only_fills else 2) ** random.random()))
    capacity = np.array([(*host.size, host.capacity.get(GPU, 0)) for host in fleet], float)
    sizes, odds = _flavors(random, capacity)
    wanted, mean = capacity[:, 3].sum() * random.uniform(0.95, 1.05), odds @ sizes[:, 3]
    trace, lots = workload.draw_trace(
        random, (sizes, odds), int(wanted / mean * (2 if only_fills else 20)), len(fleet), days
    )
    if only_fills:
        size = sizes[random.choice(len(sizes), len(trace), p=odds)]
        trace = dataclasses.replace(trace, size=size, end=np.full(len(trace), np.inf))
        trace = trace.take(size[:, 3].cumsum() <= wanted)
    else:
        trace = workload.thinned(trace, lots, lambda kept: workload.peak_demand(kept)[3] >= wanted)
    plain = trace.needs[0]
    needs = [
        plain._replace(resources=Extras({GPU: n} if n else {})) for n in trace.size[:, 3].tolist()
    ]
    return Case(fleet, dataclasses.replace(trace, size=trace.size[:, :3], needs=objects(needs)))
