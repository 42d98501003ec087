"""Many clouds drawn from one case, so that training does not learn its history by heart."""

import dataclasses
import math

import numpy as np
from numpy.random import Generator

from kdqn_daemon.placement.history import LONG_LIFE_SECONDS
from kdqn_daemon.simulation import workload
from kdqn_daemon.simulation.cases import Case, Trace
from kdqn_daemon.simulation.varied import batches

MIX_SPREAD = 1.6  # the most by which a flavor's share varies, as a log deviation
EPOCHS = 4  # stretches of an episode, each with its own mix and rate
COPIES = 8  # the most times that one batch comes
MOST_VMS = 16_000  # about, in a variation, which bounds the time that training takes
REPEATS = 8  # the most times that a stretch of the trace comes


class Variations:
    """Clouds like one case: its batches drawn anew, in a shifting mix, on more or fewer hosts.

    A trace shows one mix of flavors and one run of ups and downs, and next month will show
    another. A model tuned on the trace as it stands would learn that history by heart.
    """

    def __init__(self, case: Case) -> None:
        self._case = case
        self._batch = batches(case.trace)
        self._flavor = np.unique(case.trace.size, axis=0, return_inverse=True)[1].ravel()

    def _resample(self, random: Generator, begin: float, finish: float, share: float) -> Trace:
        trace, span = self._case.trace, finish - begin + 1
        arrives = (trace.start >= begin) & (trace.start <= finish)
        lingers = (trace.start < begin) & (trace.end > begin)
        spread = random.uniform(0, MIX_SPREAD)
        flavors = self._flavor.max() + 1
        favour = random.lognormal(0, spread, (flavors, 1)) * random.lognormal(
            0, spread / 2, (flavors, EPOCHS)
        )
        favour *= random.lognormal(0, spread / 2, EPOCHS)
        odds = favour.mean(axis=1)[self._flavor]
        work = trace.size[:, 0] * (np.minimum(trace.end, finish) - trace.start + 1) * arrives
        favour *= share / np.average(odds, weights=work + 1e-9)

        # The trace as it came, then copies of it whose batches come at other times.
        parts, count = [], self._batch.max() + 1
        for copy in range(min(int(favour.max()) + 1, COPIES)):
            shift = random.uniform(0, span, count)[self._batch] * bool(copy)
            start = np.where(arrives, begin + (trace.start - begin + shift) % span, trace.start)
            epoch = np.clip((start - begin) / span * EPOCHS, 0, EPOCHS - 1).astype(int)
            lucky = random.random(count)[self._batch] < favour[self._flavor, epoch] - copy
            chosen = lucky & (arrives if copy else arrives | lingers)
            moved = dataclasses.replace(trace, start=start, end=trace.end + start - trace.start)
            parts.append(moved.take(chosen))
        drawn = Trace.merged(parts)
        return drawn if (drawn.start >= begin).sum() > 100 else trace.take(arrives | lingers)

    def _with_more_memory(self, trace: Trace, random: Generator) -> Trace:
        """Move some lasting work to the cloud's roomiest family, so that memory runs out first."""
        sizes, batch = self._case.trace.size, batches(trace)
        per_vcpu = np.quantile(sizes[:, 1] / sizes[:, 0], 0.998, method="lower")
        memory, span = trace.size[:, 0] * per_vcpu, np.ptp(trace.start) + 1
        lives = np.minimum(trace.end, trace.start[-1]) - trace.start
        lasts = (np.bincount(batch, lives) / np.bincount(batch))[batch] > LONG_LIFE_SECONDS
        epoch = ((trace.start - trace.start[0]) / span * EPOCHS).astype(int)
        odds = random.uniform(0, 0.6, EPOCHS)[epoch] * np.where(lasts, 1, 0.15)
        moves = (random.random(batch.max() + 1)[batch] < odds) & (memory <= sizes[:, 1].max())
        size = trace.size.copy()
        size[moves, 1] = memory[moves]
        return dataclasses.replace(trace, size=size)

    def draw(self, random: Generator, begin: float, finish: float, hosts: int, load: float) -> Case:
        """Return about that many hosts, filled to load at the peak between begin and finish."""
        case = self._case
        during = (case.trace.start <= finish) & (case.trace.end >= begin)
        share = min(hosts / workload.hosts_needed(case.trace.take(during), case.fleet, load), 1.5)
        trace = self._resample(random, begin, finish, min(share, MOST_VMS / during.sum()))
        if random.random() < 0.6:
            trace = self._with_more_memory(trace, random)
        if case.usage is not None:
            # Starving is too rare to learn from, so the busy series are dealt out more often.
            odds = case.usage.max(axis=0).astype(np.float64) + 0.1
            dealt = random.choice(len(odds), len(odds), p=odds / odds.sum())
            trace = dataclasses.replace(trace, series=dealt[trace.series])
        needed = workload.hosts_needed(trace, case.fleet, load)
        count = round(np.clip(needed, 2, max(4 * hosts, 2 * len(case.fleet))))
        # Evenly through the fleet in order of zone and size, so that each kind keeps its share.
        ranked = sorted(case.fleet, key=lambda host: (host.zone, sorted(host.capacity.items())))
        picks = ((np.arange(count) + random.random()) * len(ranked) / count).astype(int)
        fleet = workload.fleet_of([ranked[pick] for pick in random.permutation(picks)], count)
        return Case(fleet, trace, case.usage)


def prolonged(trace: Trace, since: float, seconds: float, random: Generator) -> Trace:
    """Repeat the stretch from since on, for new projects, until it lasts about that long.

    A VM with no end gets one: it has even odds of doubling its age. Hosts then fill and drain,
    and draining is what packing is paid for.
    """
    last = float(trace.start[-1])
    span, batch = last - since + 1, batches(trace)
    parts = []
    for repeat in range(min(math.ceil(seconds / span), REPEATS)):
        guess = trace.start + (last - trace.start + 600) / (1 - random.random(len(trace))[batch])
        end = np.where(np.isfinite(trace.end), trace.end, guess)
        part = dataclasses.replace(
            trace,
            start=trace.start + repeat * span,
            end=end + repeat * span,
            project=np.array([name and f"{repeat} {name}" for name in trace.project], object),
        )
        parts.append(part.take(trace.start >= since) if repeat else part)
    return Trace.merged(parts)
