"""Emptying hosts, so that they can be powered off or given back."""

import collections
import itertools
from collections.abc import Iterator

import numpy as np

from kdqn_daemon.fleet import fit, usage
from kdqn_daemon.fleet.usage import Mask, Rows
from kdqn_daemon.rebalancing import room, search, staying, worth
from kdqn_daemon.rebalancing.draft import NEGLIGIBLE, Draft
from kdqn_daemon.rebalancing.moves import Purpose
from kdqn_daemon.rebalancing.progress import BUDGET, LEAST_GAIN, NO_HOST, Progress
from kdqn_daemon.rebalancing.staying import Choice

MOST_MISSES = 12
SLIGHT_LOSS = 24 / worth.REJECTION_VALUE  # of vCPUs: not worth a move of 24 GiB to win back


def consolidate(progress: Progress) -> None:
    _Consolidation(progress).run()


class _Consolidation:
    """Chooses the hosts that stay, and empties as many of the others at once as it can."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._hosts = progress, staying.Hosts(progress.draft)
        self._planning = planning = progress.draft.planning
        self._headroom = planning.limits.headroom_percent / 100
        self._untried = np.ones(len(planning.domain), bool)  # to empty, or to open

    def run(self) -> None:
        progress, domain, misses = self._progress, self._planning.domain, 0
        if not progress.in_batches:
            for number in np.unique(domain[progress.draft.pool]):
                self._try_exactly(domain == number)
        while progress.wanted and misses < MOST_MISSES and (choice := self._choose()):
            near = domain == domain[choice.leaving[0]]
            due = self._due(choice, progress.left if len(choice.opened) else progress.wanted)
            due = due[near[due]]
            choice = Choice(choice.leaving, choice.opened[near[choice.opened]])
            if any(self._empty(due[:count], choice, near) for count in _fewer(len(due))):
                misses = 0
            else:
                self._untried[choice.opened if len(choice.opened) else due[0]] = False
                misses += 1

    def _try_exactly(self, near: Mask) -> None:
        """Only where the budget leaves room for any end state."""
        progress, hosts, draft = self._progress, self._hosts, self._progress.draft
        free = hosts.can_leave(), draft.waking().receivers & ~draft.fleet.in_use
        choices = hosts.exact_choices(*free, near, progress.bar, self._headroom)
        for choice in itertools.islice(choices, 2 * MOST_MISSES):
            if draft.fleet.counts[choice.leaving].sum() > progress.left:
                return
            if self._empty(choice.leaving, choice, near):
                return

    def _choose(self) -> Choice | None:
        progress, hosts, draft = self._progress, self._hosts, self._progress.draft
        can_leave, counts = hosts.can_leave() & self._untried, draft.fleet.counts
        # A host is begun only if today's moves can finish it, or if no day's could.
        can_leave &= (counts <= progress.left) | (counts > self._planning.limits.moves_per_day)
        can_open = draft.waking().receivers & ~draft.fleet.in_use & self._untried
        price = hosts.move_price(can_leave, progress.left)
        choices = hosts.choices(can_leave, can_open, progress.bar, self._headroom, price)
        choices = (
            e for e in choices if len(e.leaving) and (not len(e.opened) or self._value(e) > 0)
        )
        return max(choices, key=self._value, default=None)

    def _due(self, choice: Choice, budget: int) -> Rows:
        moves = self._progress.draft.fleet.counts[choice.leaving].cumsum()
        return choice.leaving[: max(np.count_nonzero(moves <= budget), 1)]

    def _value(self, choice: Choice) -> float:
        hosts, due = self._hosts, self._due(choice, self._progress.left)
        opening = hosts.gain[choice.opened].sum() * len(due) / len(choice.leaving)
        return float(hosts.gain[due].sum() - opening - self._progress.bar * hosts.cost[due].sum())

    def _empty(self, rows: Rows, choice: Choice, near: Mask) -> bool:
        progress, hosts, draft = self._progress, self._hosts, self._progress.draft
        others = near & draft.pool & draft.fleet.in_use
        others[rows] = False
        lasting = others & ~self._planning.fleet.among(self._planning.surplus)
        lasting[choice.leaving] = False
        leaving = [each for row in rows for each in draft.fleet.servers_on(row)]
        patience = search.QUICK if progress.in_batches else search.THOROUGH + 2 * len(leaving)
        for receivers in (lasting, others)[: 1 + (lasting != others).any()]:
            if len(choice.opened):
                receivers = self._with_opened(receivers, rows, choice)
            is_bound = hosts.is_begun[rows].all() and not len(choice.opened)
            gain = np.inf if is_bound else hosts.gain[rows].sum()
            target = search.Target(
                Purpose.CONSOLIDATE,
                {row: f"empties {draft.name(row)}" for row in rows.tolist()},
                receivers,
                leaving,
                kept_free=self._headroom * draft.fleet.usage.capacity * bool(len(choice.opened)),
                margin=staying.MARGIN,
                most_cost=gain / progress.bar,
                patience=patience,
                narrow=room.sparing(SLIGHT_LOSS) if self._planning.limits.least_gain else None,
            )
            is_long = len(leaving) > self._planning.limits.moves_per_day
            found = search.Search(draft.waking(), target)
            if trial := found.run(np.inf if is_long else progress.left):
                gain -= hosts.gain[trial.fleet.in_use & ~draft.fleet.in_use].sum()
                return progress.pays(trial, gain) and self._take(trial, rows, near)
        return progress.stop(BUDGET if found.moves > progress.left else NO_HOST)

    def _with_opened(self, receivers: Mask, rows: Rows, choice: Choice) -> Mask:
        """Add as few empty hosts as give those hosts' servers room."""
        room, receivers = self._hosts.room(self._headroom), receivers.copy()
        used = usage.sizes(self._progress.draft.fleet.usage.used)[:2]
        is_part = len(rows) < len(choice.leaving)
        for row in choice.opened:
            if (
                is_part
                and ((room - used) @ receivers >= used[:, rows].sum(axis=1) - NEGLIGIBLE).all()
            ):
                break
            receivers[row] = True
        return receivers

    def _take(self, trial: Draft, rows: Rows, near: Mask) -> bool:
        progress, draft = self._progress, self._progress.draft
        in_use, tables = near & trial.pool & trial.fleet.in_use, trial.fleet.usage
        most = (1 - self._headroom) * usage.sizes(tables.capacity)[:2] @ in_use
        if (usage.sizes(tables.used)[:2] @ in_use > most + NEGLIGIBLE).any():
            return progress.stop("the hosts that stay would be too full (--headroom-percent)")
        if self._planning.limits.least_gain:  # a gain that does not last is none
            if room.lost_vcpus(trial) > room.lost_vcpus(draft) + SLIGHT_LOSS:
                return progress.stop(
                    "that takes places that flavors need (--least-gain 0 allows it)"
                )
            if any(_is_refilled(draft, trial, row, in_use) for row in rows.tolist()):
                return progress.stop("placement would fill them again (--least-gain 0 allows it)")
        if len(moves := trial.moves[len(draft.moves) :]) > progress.left:
            trial = draft.repeating(moves[: progress.left])
        trial.may_receive[rows] = False
        if not progress.take(trial):
            return False
        changed = {host for move in moves for host in (move.source, move.destination)}
        self._hosts.read(trial, draft.fleet.among(changed))
        return True


def _fewer(count: int) -> list[int]:
    """It is mostly just the last host that does not fit."""
    return sorted({count, count - 1, *(count >> n for n in range(count.bit_length()))} - {0})[::-1]


def _is_refilled(draft: Draft, trial: Draft, row: int, in_use: Mask) -> bool:
    """Whether placement would put a server like its smallest on the emptied host."""
    if draft.fleet.hosts[row].uuid in draft.planning.surplus:
        return False
    server = min(draft.fleet.servers_on(row), key=lambda each: each.size).server.shape
    if not len(others := np.flatnonzero(fit.hosts(trial.fleet, server) & in_use)):
        return False
    scores = draft.planning.preferences(trial.fleet, server, np.append(others, row), draft.strategy)
    return bool(scores[-1] > scores[:-1].max())


def shortfalls(progress: Progress) -> Iterator[str]:
    """Lift one limit after another, and say how many more hosts the capacity would then free."""
    draft, hosts = progress.draft, staying.Hosts(progress.draft)
    headroom, bar = draft.planning.limits.headroom_percent / 100, progress.bar
    in_use, free = draft.pool & draft.fleet.in_use, hosts.can_leave()
    held = collections.Counter(hosts.held.values())
    del held["this plan moves it already"]
    unheld = free.copy()
    unheld[[row for row, why in hosts.held.items() if why in held]] = True
    stays = f"a server must stay: {held.most_common(1)[0][0]}" if held else ""
    is_short = free.any() and draft.fleet.counts[free].min() > progress.left
    cause = BUDGET if is_short else progress.why()
    too_full = f"the hosts that stay keep {headroom:.0%} free (--headroom-percent)"
    can_open, known = draft.waking().receivers & ~draft.fleet.in_use, np.zeros(0, np.intp)
    for why, can_leave, least, spare in (
        (cause, free, bar, headroom),
        (LEAST_GAIN, free, 0, headroom),
        (too_full, free, 0, 0),
        (stays, unheld & (hosts.saving > 0), 0, 0),
    ):
        found = [
            each.leaving
            for each in hosts.choices(can_leave, can_open, least, spare)
            if hosts.saving[each.leaving].sum() > hosts.saving[each.opened].sum()
        ]
        if len(rows := max(found, key=len, default=known)) > len(known):
            yield _could_empty(draft, rows, len(rows) - len(known), why)
            known = rows
    if (
        not len(known)
        and in_use.any()
        and not any(e.purpose == Purpose.CONSOLIDATE for e in draft.moves)
    ):
        yield _why_none(draft, bool(hosts.saving[in_use].any()))


def _could_empty(draft: Draft, rows: Rows, count: int, why: str) -> str:
    share, watts = count / len(rows), [draft.fleet.hosts[row].idle_watts for row in rows]
    figures = f"moves: about {share * draft.fleet.counts[rows].sum():,.0f}"
    if all(watts):
        figures += f", idle watts: {share * sum(filter(None, watts)):,.0f}"
    return f"Up to {count} more host{'s' * (count > 1)} could be emptied ({figures}), but {why}."


def _why_none(draft: Draft, saves: bool) -> str:
    if not saves:
        return "No host is emptied to save energy, since none could then sleep."
    unknown = (
        "" if draft.planning.load.is_measured else ", at one vCPU a core while load is unknown"
    )
    return f"No host can be emptied, since the others of its zone have too little room{unknown}."
