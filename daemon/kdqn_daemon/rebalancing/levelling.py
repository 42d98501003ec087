"""Keeping each host's allocation near the mean of its pool."""

from collections.abc import Iterator

import numpy as np

from kdqn_daemon.fleet import usage
from kdqn_daemon.fleet.usage import Amounts, Mask
from kdqn_daemon.rebalancing import search, worth
from kdqn_daemon.rebalancing.draft import NEGLIGIBLE, Draft
from kdqn_daemon.rebalancing.moves import Purpose
from kdqn_daemon.rebalancing.progress import Progress

ABOVE_MEAN = 0.2  # of its capacity, by which a host's allocation may pass the pool's
LEAST_OF_MEAN = 0.5  # a host with less is refilled
SOURCES_TRIED = 4
LEVELLED = 3  # the first classes of Usage: shared CPUs, dedicated CPUs and memory


class _Levels:
    """Shares of capacity, by class and host."""

    def __init__(self, draft: Draft) -> None:
        self.draft, tables, pool = draft, draft.fleet.usage, draft.pool
        self.capacity, used = tables.capacity[:LEVELLED], tables.used[:LEVELLED]
        self.shares = used / np.maximum(self.capacity, NEGLIGIBLE)
        self.mean = (used @ pool / np.maximum(self.capacity @ pool, NEGLIGIBLE))[:, None]
        self.excess = np.maximum(self.shares - self.mean - ABOVE_MEAN - NEGLIGIBLE, 0) * pool
        self.main = main = int(self.mean.argmax())  # the class that is used the most
        lack = LEAST_OF_MEAN * self.mean[main] - self.shares[main] - NEGLIGIBLE
        self.lack = np.maximum(lack, 0) * (pool & (self.capacity[main] > 0))

    def table(self, shares: Amounts) -> Amounts:
        amounts = np.zeros_like(self.draft.fleet.usage.capacity)
        amounts[:LEVELLED] = shares * self.capacity
        return amounts

    def describe(self, row: int, kind: int) -> str:
        share, mean = self.shares[kind, row], self.mean[kind, 0]
        return f"{self.draft.name(row)} is {share:.0%} allocated, and its pool {mean:.0%}"


def level(progress: Progress) -> None:
    """Hosts that hold far more than their share come first, then those that hold far less."""
    for gaps, step in ((lambda at: at.excess.max(axis=0), _lower), (lambda at: at.lack, _refill)):
        untried = progress.draft.pool.copy()
        while progress.wanted and (gap := gaps(levels := _Levels(progress.draft)) * untried).any():
            row = int(gap.argmax())
            untried[row] = step(progress, levels, row)


def _lower(progress: Progress, levels: _Levels, row: int) -> bool:
    reason = levels.describe(row, int(levels.excess[:, row].argmax()))
    shed, most = levels.excess * levels.draft.only(row), levels.mean + ABOVE_MEAN
    return _shift(progress, levels, row, shed, levels.draft.pool, most, reason)


def _refill(progress: Progress, levels: _Levels, row: int) -> bool:
    """The host ends no higher than the mean, and its source began higher, so neither goes back."""
    draft, main, domain = levels.draft, levels.main, levels.draft.planning.domain
    above = (levels.shares[main] - levels.mean[main]) * (draft.pool & (domain == domain[row]))
    most = levels.mean + ABOVE_MEAN * (np.arange(LEVELLED) != main)[:, None]
    for source in np.argsort(-above, kind="stable")[:SOURCES_TRIED].tolist():
        if above[source] <= NEGLIGIBLE:
            break
        lack = levels.lack[row] * levels.capacity[main, row] / levels.capacity[main, source]
        shed = np.zeros_like(levels.shares)
        shed[main, source] = min(lack, above[source] / 2)
        if _shift(
            progress, levels, source, shed, draft.only(row), most, levels.describe(row, main)
        ):
            return True
    return False


def _shift(
    progress: Progress,
    levels: _Levels,
    row: int,
    shed: Amounts,
    hosts: Mask,
    most: Amounts,
    reason: str,
) -> bool:
    """Take those shares off a host, or failing that, any one server."""
    draft, kept_free = levels.draft, levels.table(np.maximum(1 - most, 0))
    hosts = hosts & (draft.planning.domain == draft.planning.domain[row])
    target = search.Target(Purpose.RELIEVE, {row: reason}, hosts, kept_free=kept_free)
    for shares in (shed, np.minimum(shed, NEGLIGIBLE)):
        trial = search.rearrange(draft, target._replace(shed=levels.table(shares)), progress.wanted)
        if trial:
            eased = (levels.shares - _Levels(trial).shares)[:, row].max()
            vcpus = eased * usage.sizes(draft.fleet.usage.capacity)[0, row]
            hours = [worth.hours_left(e, draft.planning.now) for e in trial.moved_since(draft)]
            if progress.take(trial, worth.LEVEL_VALUE * vcpus * float(np.mean(hours))):
                return True
    return progress.take(None) if not trial else False


def shortfalls(progress: Progress) -> Iterator[str]:
    levels = _Levels(progress.draft)
    if (excess := levels.excess.max(axis=0)).any():
        row, count = int(excess.argmax()), np.count_nonzero(excess)
        worst = levels.describe(row, int(levels.excess[:, row].argmax()))
        yield f"Hosts that stay far above the mean: {count} ({worst}), since {progress.why()}."
    if count := np.count_nonzero(levels.lack):
        worst = levels.describe(int(levels.lack.argmax()), levels.main)
        yield f"Hosts that stay far below the mean: {count} ({worst}), since {progress.why()}."
