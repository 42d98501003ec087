"""Making the room that lets any one host be evacuated."""

import itertools
from collections.abc import Iterator

import numpy as np

from kdqn_daemon.fleet.evacuation import Failover
from kdqn_daemon.fleet.server import Resident
from kdqn_daemon.fleet.usage import Mask
from kdqn_daemon.rebalancing import room, worth
from kdqn_daemon.rebalancing.draft import Draft
from kdqn_daemon.rebalancing.moves import Purpose
from kdqn_daemon.rebalancing.progress import Progress
from kdqn_daemon.words import counted

SHAPES, PLACES, NEIGHBOURS = 3, 4, 4  # how many of each a step tries
DAEMONS_SHARE = 0.5  # of the day's moves: on a full cloud, boots take the room again at once
TOO_FULL = "the other hosts are too full"

Exposed = dict[int, list[Resident]]  # each host's servers that would be stranded


def _exposed(draft: Draft, among: Mask) -> Exposed:
    """A sleeping host counts as room, since it is woken when that room is needed."""
    return dict(Failover(draft.fleet.all_awake()).exposed(among))


def _risk(exposed: Exposed) -> float:
    return sum(1 + len(stranded) for stranded in exposed.values())


def restore(progress: Progress) -> None:
    """In each zone, take the step that removes the most risk for its cost, until none does."""
    planning = progress.draft.planning
    kept = progress.in_batches * (1 - DAEMONS_SHARE) * planning.limits.moves_per_day
    for domain in np.unique(planning.domain[list(_exposed(progress.draft, progress.draft.pool))]):
        among = progress.draft.pool & (planning.domain == domain)
        while progress.wanted and (budget := progress.left - kept) > 0:
            draft = progress.draft
            exposed, steps = _exposed(draft, among), []
            for trial in _trials(draft, exposed, budget):
                if (won := _risk(exposed) - _risk(_exposed(trial, among))) > 0:
                    steps.append((won / worth.cost(trial.fleet, trial.moved_since(draft)), trial))
            if not any(progress.take(each) for _, each in sorted(steps, key=lambda s: -s[0])):
                progress.obstacles[TOO_FULL] += bool(exposed)
                break


def _trials(draft: Draft, exposed: Exposed, budget: float) -> Iterator[Draft]:
    """Free a place for a stranded server, or move away a neighbour that would take its place."""
    shapes: dict[object, Resident] = {}
    for each in sorted(itertools.chain(*exposed.values()), key=lambda e: e.size, reverse=True):
        shapes.setdefault(each.server.kind, each)
    for stranded in list(shapes.values())[: None if draft.is_ordered else SHAPES]:
        row = draft.fleet.row_of[stranded.host]
        reason = f"frees a place to evacuate {draft.name(row)}"
        yield from itertools.islice(room.places_for(draft, stranded, reason, budget), PLACES)
        for each in sorted(draft.movable(row), key=lambda e: e.size, reverse=True)[:NEIGHBOURS]:
            if (mask := draft.cool(each, draft.destinations(each) & draft.pool)).any():
                trial = draft.copy()
                trial.move(each, mask, Purpose.ROOM, f"lets {draft.name(row)} be evacuated")
                yield trial


def shortfalls(progress: Progress) -> Iterator[str]:
    if exposed := _exposed(progress.draft, progress.draft.pool):
        hosts = counted(len(exposed), "host")
        yield f"The loss of any of {hosts} would still strand a server, since {progress.why()}."
