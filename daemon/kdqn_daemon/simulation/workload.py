"""Seeded, made-up clouds. Each seed also draws the cloud's character, so seeds differ widely."""

import bisect
import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.simulation.cases import TICK_SECONDS, Case, Floats, Indexes, Trace

DAY = 86400
USAGE_SERIES = 100
HOST_CORES = (24, 32, 40, 48, 56, 64, 72, 80, 96, 128)
FLAVOR_VCPUS = np.array([1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128])


def _host_types(random: Generator, ratio: float, gb_per_vcpu: float) -> list[Host]:
    count = random.choice([1, 2, 3, 3, 3, 4, 5])
    types = []
    for cores in random.choice(HOST_CORES[: 7 if ratio > 1 else None], count).tolist():
        memory_gb = max(round(cores * ratio * gb_per_vcpu * random.uniform(0.9, 2) / 16), 2) * 16
        peak = (60 + 4.8 * cores) * random.uniform(0.85, 1.2)
        price = (0.016 * cores + 0.002 * memory_gb) * random.uniform(0.85, 1.2)
        disk = cores * ratio * random.choice([25, 40, 100])
        watts = round(peak * random.uniform(0.22, 0.45)), round(peak)
        capacity = resources.plain(cores * ratio, memory_gb * 1024, int(disk))
        types.append(Host("", "", cores, capacity, *watts, round(price, 2)))
    return types


def _flavors(
    random: Generator, types: Sequence[Host], gb_per_vcpu: float, steepness: float | None
) -> tuple[Floats, Floats]:
    """Return sizes, and how often each is asked for."""
    most_cores = max(host.cores for host in types)
    vcpus = FLAVOR_VCPUS[min(random.choice([8, 16, 64, 128, 128]), most_cores) >= FLAVOR_VCPUS]
    families = {0.5: 0.1, 1: 1, 2: random.uniform(0, 0.4), 4: random.uniform(0, 0.15)}
    disk_per_vcpu = random.choice([0, 0, 10, 20])
    usual = random.uniform(1.1, 1.8)
    steepness = usual if steepness is None else steepness
    sizes, odds = [], []
    for cpu in vcpus.tolist():
        for factor, share in families.items():
            size = (cpu, cpu * gb_per_vcpu * factor * 1024, cpu * disk_per_vcpu)
            if any(host.cores >= cpu and host.size.memory_mb >= size[1] for host in types):
                sizes.append(size)
                odds.append(share * cpu**-steepness * random.lognormal(0, 0.8))
    return np.array(sizes, dtype=np.float64), np.array(odds) / sum(odds)


def _arrivals(random: Generator, count: int, days: float) -> Floats:
    """Return times with a daily rhythm and busy spells."""
    hours = np.arange(max(int(days * 24), 1))
    rate = 1 + random.uniform(0, 0.6) * np.sin(hours * 2 * np.pi / 24)
    rate *= random.lognormal(0, 0.35, len(hours))
    rate *= random.lognormal(0, 0.35, len(hours) // 18 + 1)[hours // 18]
    hour = random.choice(hours, count, p=rate / rate.sum())
    return np.floor((hour + random.random(count)) * 3600)


def _usage(random: Generator, days: float) -> NDArray[np.float32]:
    """Most VMs idle; a few are busy, by day or in spells."""
    ticks = np.arange(int(min(days, 7) * DAY / TICK_SECONDS) + 1)[:, None]
    level = random.lognormal(np.log(random.uniform(0.015, 0.08)), 1.2, USAGE_SERIES)
    phase = random.normal(0, 1, USAGE_SERIES)
    daily = 1 + 0.5 * np.sin(ticks * TICK_SECONDS * 2 * np.pi / DAY + phase)
    spell_odds = random.beta(0.25, 6, USAGE_SERIES)
    spells = (random.random((len(ticks) // 12 + 1, USAGE_SERIES)) < spell_odds)[ticks[:, 0] // 12]
    noise = random.lognormal(0, 0.3, spells.shape)
    usage = level * daily * noise + spells * random.uniform(0.3, 1, USAGE_SERIES)
    return (np.rint(np.minimum(usage, 1) * 100) / 100).astype(np.float32)


def draw_trace(
    random: Generator, flavors: tuple[Floats, Floats], vms: int, hosts: int, days: float
) -> tuple[Trace, Floats]:
    """Return VMs, and for each a lot from 0 to 1 that its whole batch shares."""
    sizes, odds = flavors
    tenant_count = int(random.choice([20, 100, 400]))
    tenant_odds = 1 / np.arange(3, tenant_count + 3)
    habit = random.normal(0, random.uniform(0.3, 1.5), tenant_count)  # log lifetime
    favourite = random.choice(len(sizes), tenant_count, p=odds)

    tenant = random.choice(tenant_count, vms, p=tenant_odds / tenant_odds.sum())
    arrival, flavor = _arrivals(random, vms, days), np.zeros(vms, int)
    for day in range(int(days) + 1):  # the mix of flavors drifts
        today, taste = arrival // DAY == day, odds * random.lognormal(0, 0.6, len(odds))
        flavor[today] = random.choice(len(sizes), today.sum(), p=taste / taste.sum())
    flavor = np.where(random.random(vms) < 0.3, favourite[tenant], flavor)
    largest_batch = np.maximum(min(4 * hosts, 400) / sizes[flavor, 0], 1)
    batch_size = np.minimum(random.zipf(random.uniform(1.8, 3), vms), largest_batch).astype(int)
    batches = int(np.searchsorted(batch_size.cumsum(), vms)) + 1
    batch: Indexes = np.repeat(np.arange(batches), batch_size[:batches])[:vms]
    batch = batch[np.lexsort((batch, arrival[batch]))]

    # Big and memory-heavy flavors tend to last, and big batches do not.
    tilt = random.uniform(0, 0.7) * np.log(sizes[:, 0]) + random.normal(0, 0.8, len(sizes))
    tilt += random.uniform(0, 1.5) * np.log(sizes[:, 1] / sizes[:, 0] / 2048)
    leaning = habit[tenant] + tilt[flavor] - 0.2 * np.log(batch_size)
    life = random.uniform(900, 7200) * random.lognormal(leaning, random.uniform(1, 1.6))
    settles = random.random(vms) < random.uniform(0, 0.06) * np.exp(np.minimum(leaning, 2) / 2)
    life[settles] = random.lognormal(np.log(3 * DAY), 1, settles.sum())
    together = random.random(vms) < 0.7
    lifetime = life[batch] * np.where(together[batch], 1, random.lognormal(0, 0.6, vms))

    start = arrival[batch]
    # Clouds differ in what a project is: a lasting tenant, one job, or unknown.
    owner = [tenant[batch], tenant[batch], batch, None][random.integers(4)]
    projects = [""] * vms if owner is None else [f"project-{number}" for number in owner]
    series = random.integers(USAGE_SERIES, size=max(vms, tenant_count))
    end = start + np.ceil(lifetime) + 30
    trace = Trace(
        np.array([f"vm-{number}" for number in range(vms)], dtype=object),
        start,
        np.where(end > days * DAY, np.inf, end),
        sizes[flavor[batch]],
        np.array(projects, dtype=object),
        series[batch if owner is None else owner],
    )
    return trace, random.random(batches)[batch]


def peak_demand(trace: Trace) -> Floats:
    """Return the most vCPUs, memory and disk that the trace ever asks for at once."""
    ends = np.isfinite(trace.end)
    leaving = np.maximum(trace.end, trace.start + 1e-3)[ends]  # even the briefest VM needs room
    order = np.argsort(np.concatenate([leaving, trace.start]), kind="stable")
    return np.concatenate([-trace.size[ends], trace.size])[order].cumsum(axis=0).max(axis=0)


def thinned(trace: Trace, lots: Floats, is_enough: Callable[[Trace], bool]) -> Trace:
    """Keep the VMs with the lowest lots: as few as are enough, or else all."""
    limits = np.unique(lots)
    kept = bisect.bisect_left(limits, True, key=lambda lot: is_enough(trace.take(lots <= lot)))
    return trace.take(lots <= limits[min(kept, len(limits) - 1)])


def hosts_needed(trace: Trace, types: Sequence[Host], load: float) -> float:
    """Return how many hosts, drawn evenly from types, are filled to load at the trace's peak."""
    mean = np.mean([host.size for host in types], axis=0)
    return float((peak_demand(trace) / np.maximum(mean, 1e-9)).max() / load)


def fleet_of(types: Sequence[Host], count: int) -> list[Host]:
    names = [f"host-{number:0{len(str(count))}}" for number in range(count)]
    return [
        dataclasses.replace(types[number % len(types)], uuid=name, name=name)
        for number, name in enumerate(names)
    ]


def generate(
    seed: int,
    *,
    hosts: int = 50,
    days: float = 3,
    load: float = 0.9,
    overcommit: float = 1,
    steepness: float | None = None,
) -> Case:
    """Return a cloud whose peak demand is about load times its capacity.

    It has CPU usage if overcommit, the CPU allocation ratio, is above 1. A flavor's odds fall
    as its vCPUs to the power of steepness, so near 0 most vCPUs go to VMs of about a whole host.
    """
    random = np.random.default_rng(seed)
    gb_per_vcpu = float(random.choice([1.75, 2, 2, 4] if overcommit <= 2 else [1, 1.75, 2]))
    types = _host_types(random, overcommit, gb_per_vcpu)
    flavors = _flavors(random, types, gb_per_vcpu, steepness)
    return populated(random, types, flavors, hosts=hosts, days=days, load=load)


def populated(
    random: Generator,
    types: Sequence[Host],
    flavors: tuple[Floats, Floats],
    *,
    hosts: int,
    days: float,
    load: float,
) -> Case:
    """Return a cloud of those hosts in turn. flavors has sizes, and how often each is asked for."""
    character, vms = random.integers(2**32), 100 * hosts
    while True:
        trace, lots = draw_trace(np.random.default_rng(character), flavors, vms, hosts, days)
        needed = hosts_needed(trace, types, load)
        if needed >= hosts:
            break
        vms = int(vms * 1.3 * hosts / needed)
    trace = thinned(trace, lots, lambda kept: hosts_needed(kept, types, load) >= hosts)
    is_overcommitted = any(host.size.vcpus > host.cores for host in types)
    return Case(fleet_of(types, hosts), trace, _usage(random, days) if is_overcommitted else None)
