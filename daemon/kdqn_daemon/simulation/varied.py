"""Made-up clouds of every sort: with large VMs, GPUs, NUMA nodes, zones, groups and a past."""

import bisect
import dataclasses
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from kdqn_daemon.fleet.resources import GPU, Extras
from kdqn_daemon.simulation import workload
from kdqn_daemon.simulation.cases import Case, Indexes, Trace, objects

TIGHT, ROOMY, SPARSE = (0.93, 1.1), (0.5, 0.85), (0.05, 0.4)  # peak demand over capacity


def batches(trace: Trace) -> Indexes:
    """Number the groups of VMs that one project asked for at about one time."""
    numbers: dict[tuple[object, ...], int] = {}
    keys = zip(trace.project, (trace.start // 300).tolist(), trace.size[:, 0].tolist(), strict=True)
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def _needing(case: Case, **columns: list) -> Case:
    rows = zip(case.trace.needs, *columns.values(), strict=True)
    needs = [old._replace(**dict(zip(columns, new, strict=True))) for old, *new in rows]
    return dataclasses.replace(case, trace=dataclasses.replace(case.trace, needs=objects(needs)))


def _filling(case: Case, load: float, random: Generator) -> Case:
    """Nothing is ever deleted."""
    trace = case.trace
    if random.random() < 0.5:  # in no order, so with no batches
        trace = trace.take(random.permutation(len(trace)))
    reached = (trace.size[:, :2].cumsum(axis=0) / case.capacity[:, :2].sum(axis=0)).max(axis=1)
    trace = trace.take(slice(max(np.searchsorted(reached, load), 2)))
    start = np.linspace(0, random.uniform(0.5, 4) * workload.DAY, len(trace)).round()
    return dataclasses.replace(
        case, trace=dataclasses.replace(trace, start=start, end=np.full(len(trace), np.inf))
    )


def with_numa_nodes(case: Case, load: float, random: Generator) -> Case:
    count = int(random.choice([2, 2, 2, 4]))
    node = np.median(case.capacity[:, :2], axis=0) / count * random.choice([0.6, 1])
    nodes = np.clip(2 ** np.ceil(np.log2((case.trace.size[:, :2] / node).max(axis=1))), 1, count)
    nodes *= case.trace.size[:, 0] >= random.choice([1, 1, 1, 4])
    fleet = [host.with_numa_nodes(count) for host in case.fleet]
    return _needing(dataclasses.replace(case, fleet=fleet), numa_nodes=nodes.astype(int).tolist())


def with_gpus(case: Case, load: float, random: Generator) -> Case:
    kinds, kind = np.unique(case.capacity, axis=0, return_inverse=True)
    cards = random.choice([2, 4, 8, 8], len(kinds))[kind.ravel()]
    cards *= np.r_[True, random.random(len(cards) - 1) < random.uniform(0.2, 0.95)]
    fleet = [
        dataclasses.replace(host, capacity={**host.capacity, GPU: count}) if count else host
        for host, count in zip(case.fleet, cards.tolist(), strict=True)
    ]
    trace, batch = case.trace, batches(case.trace)
    flavor = np.unique(trace.size, axis=0, return_inverse=True)[1].ravel()
    cpus_per_card = case.capacity[cards > 0, 0].sum() / cards.sum()
    wanted = trace.size[:, 0] / cpus_per_card * random.lognormal(0.2, 0.5, flavor.max() + 1)[flavor]
    gpus = np.clip(2 ** np.round(np.log2(wanted)), 1, cards.max())
    # Flavors that suit a card get one first, until the cards are as loaded as the cloud.
    lots = random.random(batch.max() + 1)[batch] / np.minimum(wanted, 1) ** 2

    def is_enough(limit: float) -> bool:
        cards_only = dataclasses.replace(trace, size=(gpus * (lots <= limit))[:, None])
        return bool(workload.peak_demand(cards_only)[0] >= load * cards.sum())

    limits = np.unique(lots)
    limit = limits[min(bisect.bisect_left(limits, True, key=is_enough), len(limits) - 1)]
    extras = [Extras({GPU: count} if count else {}) for count in (gpus * (lots <= limit)).tolist()]
    return _needing(dataclasses.replace(case, fleet=fleet), resources=extras)


def with_zones(case: Case, load: float, random: Generator) -> Case:
    names = np.array(["a", "b", "c", "d"][: random.integers(2, 5)])
    odds = random.dirichlet(np.full(len(names), 6))
    zones = random.choice(names, len(case.fleet), p=odds)
    fleet = [
        dataclasses.replace(host, zone=zone)
        for host, zone in zip(case.fleet, zones.tolist(), strict=True)
    ]
    batch = batches(case.trace)
    favour = random.lognormal(0, 0.3, len(names))[np.searchsorted(names, zones)]
    asked = random.choice(zones, batch.max() + 1, p=favour / favour.sum())
    asked[random.random(len(asked)) > random.uniform(0.2, 0.9)] = ""
    return _needing(dataclasses.replace(case, fleet=fleet), zone=asked[batch].tolist())


def with_groups(case: Case, load: float, random: Generator) -> Case:
    batch = batches(case.trace)
    sizes = np.bincount(batch)
    is_group = (sizes > 1) & (sizes <= max(len(case.fleet) // 8, 2))
    is_group &= random.random(len(sizes)) < random.uniform(0.1, 0.5)
    groups = [f"group-{number}" if is_group[number] else "" for number in batch.tolist()]
    return _needing(case, group=groups, policy=[name and "anti-affinity" for name in groups])


TRAITS: dict[Callable[[Case, float, Generator], Case], float] = {  # each with its chance
    _filling: 0.15,
    with_gpus: 0.2,
    with_numa_nodes: 0.3,
    with_zones: 0.25,
    with_groups: 0.25,
}


def draw_load(random: Generator) -> float:
    return random.uniform(*[TIGHT, ROOMY, SPARSE][random.choice(3, p=[0.55, 0.4, 0.05])])


def with_some_traits(case: Case, load: float, random: Generator) -> Case:
    for trait in [trait for trait, chance in TRAITS.items() if random.random() < chance]:
        case = trait(case, load, random)
    return case


def generate(seed: int, load: float | None = None) -> Case:
    """Return a cloud of 10 to 150 hosts. Its takeover, if any, has no recorded hosts."""
    random = np.random.default_rng([seed, 1])
    overcommit = float(random.choice([1] * 9 + [2, 3, 4, 4, 6]))
    hosts = round(10 * (9 / overcommit**0.5) ** random.random())
    load, days = load or draw_load(random), random.uniform(2, 7)
    steepness = random.uniform(0, 0.9) if random.random() < 0.25 else None
    traits = [trait for trait, chance in TRAITS.items() if random.random() < chance]
    hosts = hosts * 5 // 3 if _filling in traits else hosts  # few VMs come, so it replays quickly
    case = workload.generate(
        seed, hosts=hosts, days=days, load=load, overcommit=overcommit, steepness=steepness
    )
    for trait in traits:
        case = trait(case, load, random)
    is_taken_over = random.random() < 0.2
    takeover = float(np.quantile(case.trace.start, random.uniform(0.2, 0.5)))
    return dataclasses.replace(case, takeover=takeover if is_taken_over else None)
