"""Plans of moves for a command: from a live cloud with the daemon's records, or an export."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

from openstack.connection import Connection
from oslo_config import cfg
from pydantic import Field, with_config

from kdqn_daemon.actions import exclusions, histories
from kdqn_daemon.actions.caller import Caller, Name
from kdqn_daemon.cloud.connection import CloudError
from kdqn_daemon.collector import hosts, load
from kdqn_daemon.collector.reader import CELL_DOWN, Collector
from kdqn_daemon.errors import KdqnError, NotFound
from kdqn_daemon.files.as_object import AS_OBJECT
from kdqn_daemon.fleet.history import History
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.placement import goals
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.model import Model
from kdqn_daemon.rebalancing import (
    failover_room,
    figures,
    from_history,
    limits,
    planner,
    room,
    saved,
)
from kdqn_daemon.rebalancing.draft import Draft
from kdqn_daemon.rebalancing.from_history import Placing
from kdqn_daemon.rebalancing.limits import Limits
from kdqn_daemon.rebalancing.moves import Record
from kdqn_daemon.rebalancing.planning_input import PlanningInput
from kdqn_daemon.rebalancing.progress import Progress
from kdqn_daemon.serving import control
from kdqn_daemon.serving.commands import Commands
from kdqn_daemon.store import history, models, moves
from kdqn_daemon.store.database import Database
from kdqn_daemon.store.proposals import Figures
from nova_kdqn import names

NO_LOAD = "No CPU load is known, so no host is relieved, and none is given more vCPUs than cores."


class Reading(NamedTuple):
    """All that a plan rests on. Change a part with _replace() before planning."""

    history: History
    how: Placing
    limits: Limits
    records: list[Record]
    notes: list[str]  # for the operator, beside the history's gaps

    @property
    def unknowns(self) -> list[str]:
        return list(dict.fromkeys([*self.history.hazards, *self.history.gaps, *self.notes]))

    def planning_input(self) -> PlanningInput:
        return from_history.planning_input(self.history, self.how, self.limits, self.records)


@with_config(extra="forbid")
@dataclasses.dataclass
class Room:
    """Places that an operator wants, whatever they gain."""

    places: Annotated[int, Field(ge=0, lt=10**6)]
    flavor: Name
    zone: Name = ""


@with_config(extra="forbid")
@dataclasses.dataclass
class MoveRequest:
    """What is left out is as the daemon has it."""

    strategy: Name = ""  # or weights such as energy=2,cost=1
    moves: Annotated[int, Field(ge=1, le=10_000)] | None = None  # in place of the day's rest
    headroom_percent: Annotated[float, Field(ge=0, le=90)] | None = None
    least_gain: Annotated[float, Field(ge=0, le=1e9)] | None = None
    room: Room | None = None
    failover: bool = False  # only make the room to evacuate any one host


@dataclasses.dataclass
class MovePlan:
    moves: list[Annotated[saved.Line, AS_OBJECT]]
    before: Figures
    after: Figures
    shortfalls: list[str]  # what it leaves undone, and why


def described(draft: Draft, flavors: Sequence[Server], shortfalls: list[str]) -> MovePlan:
    """The figures include the places for those flavors."""
    before, after = (figures.of(each, flavors) for each in (Draft(draft.planning), draft))
    return MovePlan(saved.lines(draft.fleet, draft.moves), before, after, shortfalls)


def plan_moves(caller: Caller, asked: MoveRequest) -> MovePlan:
    """Say which servers to move, why, and what that would gain. It moves nothing."""
    return plan_with(caller, asked)


def plan_with(caller: Caller, asked: MoveRequest, model: Model | None = None) -> MovePlan:
    """A command on a controller may name a model's file."""
    if asked.strategy and "=" not in asked.strategy and asked.strategy not in names.STRATEGIES:
        choices = ", ".join(names.STRATEGIES)
        raise KdqnError(f"{asked.strategy!r} is no strategy; choose {choices}, or weights")
    strategy = goals.parse(asked.strategy) if "=" in asked.strategy else asked.strategy
    caller.notes += (reading := caller.source.reading()).unknowns
    how, known = reading.how, reading.history
    how = how._replace(strategy=strategy or how.strategy, model=model or how.model)
    given = reading._replace(how=how).planning_input()
    changes: dict[str, Any] = {
        "moves_per_day": asked.moves and given.restraints.spent + asked.moves,
        "headroom_percent": asked.headroom_percent,
        "least_gain": asked.least_gain,
    }
    changes = {name: value for name, value in changes.items() if value is not None}
    given = dataclasses.replace(given, limits=dataclasses.replace(given.limits, **changes))
    left = max(given.limits.moves_per_day - given.restraints.spent, 0)
    shortfalls = ["The day's moves are spent. --moves plans more."] * (not left)
    if asked.room:
        wanted, flavors = asked.room.places, [_flavor(known, asked.room)]
        draft = room.room_for(Draft(given, is_ordered=True), flavors[0], wanted, left)
        if (found := room.count(draft, flavors[0])) < wanted:
            fault = f"With up to {left} moves, room was found for {found} of the {wanted}."
            caller.faults.append(fault)
    elif asked.failover:
        progress = Progress(Draft(given, is_ordered=True), in_batches=False)
        failover_room.restore(progress)
        draft, flavors = progress.draft, figures.scarcest(given)
        shortfalls += failover_room.shortfalls(progress)
    else:
        (draft, undone), flavors = planner.plan(given), figures.scarcest(given)
        shortfalls += undone
    return described(draft, flavors, shortfalls)


def _flavor(known: History, asked: Room) -> Server:
    if not (found := [each.server for each in known.flavors if each.name == asked.flavor]):
        raise NotFound(f"There is no flavor {asked.flavor!r}; kdqn capacity lists them")
    if asked.zone and asked.zone not in {host.zone for host in known.hosts}:
        raise NotFound(f"There is no zone {asked.zone!r}")
    return found[0]._replace(zone=asked.zone)


def placing(conf: cfg.ConfigOpts, model: Model, *, need_daemon: bool = False) -> Placing:
    """Ask the daemon, whose strategy and goal change as it runs, or else go by the file."""
    with contextlib.suppress(*[] if need_daemon else [control.DaemonUnreachable]):
        status = control.ask(conf.socket_path, Commands.status)
        goal = Goal(**status.goal) if status.strategy == "auto" else None
        labels = control.ask(conf.socket_path, Commands.app_strategies)
        return Placing(status.strategy, model, goal, labels, status.mode == "shadow")
    fixed = goals.parse(conf.placement.goal) if conf.placement.goal else None
    return Placing(conf.strategy, model, fixed)


def recorded(
    conf: cfg.ConfigOpts,
    database: Database,
    cloud: Connection | None,
    past: Callable[[float], History],
) -> Reading:
    """past gives the stored History since some time."""
    now = time.time()
    with database.reading() as connection:
        model = models.load_in_use(connection, conf.placement.model_path)
        records = list[Record](moves.remembered(connection, now))
    found = load.with_recent(dataclasses.replace(past(now - limits.MEMORY_SECONDS), now=now), conf)
    found, allowed = exclusions.resolved(found, conf, cloud)
    return Reading(found, placing(conf, model), allowed, records, _notes(found))


def exported(found: History, conf: cfg.ConfigOpts) -> Reading:
    model = Model.load(conf.placement.model_path)
    found, allowed = exclusions.resolved(found, conf, None)
    return Reading(found, Placing(conf.strategy, model), allowed, [], _notes(found))


def _notes(found: History) -> list[str]:
    return [NO_LOAD] * (not found.load and load.matters(found.hosts))


class Live:
    """Keep one for repeated reads. It needs no daemon, but uses what one has stored."""

    def __init__(self, conf: cfg.ConfigOpts, cloud: Connection) -> None:
        self._conf, self._cloud, self._database = conf, cloud, Database(conf)
        self._collector: Collector | None = None

    def read(self) -> Reading:
        """Raises KdqnError unless it has seen the whole cloud."""
        conf, since, notes = self._conf, time.time() - limits.MEMORY_SECONDS, []
        known, measured, records = None, hosts.Measured(), list[Record]()
        try:
            with self._database.reading() as connection:
                model = models.load_in_use(connection, conf.placement.model_path)
                records += moves.remembered(connection, time.time())
                known = None if self._collector else history.load(connection, since)
                measured = histories.measured(connection)
        except KdqnError as error:
            notes.append(f"Earlier moves are not known. {error}")
            model = Model.load(conf.placement.model_path)
        self._collector = self._collector or Collector(self._cloud, hosts.patterns(conf), known)
        if CELL_DOWN in (found := self._collector.read(since, measured)).hazards:
            raise CloudError(CELL_DOWN)
        found, allowed = exclusions.resolved(load.with_recent(found, conf), conf, self._cloud)
        how = placing(conf, model)
        return Reading(found, how, allowed, records, notes + _notes(found))
