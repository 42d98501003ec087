"""Taking busy servers off hosts whose measured load is too high."""

from collections.abc import Iterator

import numpy as np

from kdqn_daemon.fleet.server import Resident
from kdqn_daemon.fleet.usage import Amounts
from kdqn_daemon.rebalancing import worth
from kdqn_daemon.rebalancing.draft import NEGLIGIBLE, Draft
from kdqn_daemon.rebalancing.load import LATEST, USUAL
from kdqn_daemon.rebalancing.moves import Purpose
from kdqn_daemon.rebalancing.progress import LEAST_GAIN, NO_HOST, Progress

MARGIN = 1.25  # a destination should bear this many times its load, if any can
SPELL_HOURS = 2  # how long the present load is taken to last, before the usual one returns
TRIES = 4  # servers of a host


def _overload(draft: Draft) -> Amounts:
    overload = draft.overload() * (draft.pool & draft.planning.load.is_known)
    return overload * (overload > NEGLIGIBLE)


def relieve(progress: Progress) -> None:
    """The worst host first, a server at a time."""
    untried = progress.draft.pool.copy()
    while progress.wanted and (overload := _overload(progress.draft) * untried).any():
        row = int(overload.argmax())
        untried[row] = _relieve(progress, row)


def _relieve(progress: Progress, row: int) -> bool:
    draft = progress.draft
    if not (residents := draft.movable(row)):
        return progress.stop("none of its servers may move")
    merit = _gains(draft, row, residents) / [draft.cost([each]) for each in residents]
    best = [
        residents[n] for n in np.argsort(-merit, kind="stable")[:TRIES] if merit[n] > progress.bar
    ]
    if not best:
        return progress.stop(LEAST_GAIN)
    peak = draft.busy[row].max() / draft.fleet.cores[row]
    reason = f"{draft.name(row)} is overloaded, at up to {peak:.0%} of its cores"
    for view in (draft, draft.waking()) if draft.fleet.asleep else (draft,):
        for resident in best:
            if (cool := view.cool(resident, view.destinations(resident))).any():
                safe, trial = view.cool(resident, cool, MARGIN), view.copy()
                trial.move(resident, safe if safe.any() else cool, Purpose.RELIEVE, reason)
                if progress.take(trial):
                    return True
    return progress.stop(NO_HOST)


def _gains(draft: Draft, row: int, residents: list[Resident]) -> Amounts:
    load = draft.planning.load
    busy = draft.busy[row] - [draft.load_of(each) for each in residents]
    vcpus = draft.vcpus[row] - [each.size.vcpus for each in residents]
    relief = load.excess(draft.busy[row], draft.vcpus[row], row) - load.excess(busy, vcpus, row)
    hours = np.array([worth.hours_left(each, draft.planning.now) for each in residents])
    spell = np.minimum(hours, SPELL_HOURS)
    return worth.OVERLOAD_VALUE * (relief @ LATEST * spell + relief @ USUAL * (hours - spell))


def shortfalls(progress: Progress) -> Iterator[str]:
    if (overload := _overload(progress.draft)).any():
        worst = progress.draft.name(int(overload.argmax()))
        yield (
            f"Hosts that stay overloaded: {np.count_nonzero(overload)}, by {overload.sum():.2g} "
            f"cores in all and {worst} the most, since {progress.why()}."
        )
