"""Plans of moves for a command: from a live cloud with the daemon's records, or an export."""

import contextlib
import dataclasses
import time
from pathlib import Path
from typing import Any, NamedTuple

from openstack.connection import Connection
from oslo_config import cfg

from kdqn_daemon.actions import histories
from kdqn_daemon.cloud.connection import CloudError
from kdqn_daemon.collector import hosts, load
from kdqn_daemon.collector.reader import CELL_DOWN, Collector
from kdqn_daemon.conf import rebalancing as options
from kdqn_daemon.errors import KdqnError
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
from kdqn_daemon.rebalancing.planning_input import PlanningInput, Strategy
from kdqn_daemon.rebalancing.progress import Progress
from kdqn_daemon.serving import control
from kdqn_daemon.serving.commands import Commands
from kdqn_daemon.simulation import exports
from kdqn_daemon.store import history, models, moves
from kdqn_daemon.store.database import Database

NO_LOAD = "No CPU load is known, so no host is relieved, and none is given more vCPUs than cores."


class Reading(NamedTuple):
    """All that a plan rests on. Change a part with _replace() before planning."""

    history: History
    how: Placing
    limits: Limits
    records: list[Record]
    notes: list[str]  # for the operator, beside the history's gaps

    def planning_input(self) -> PlanningInput:
        return from_history.planning_input(self.history, self.how, self.limits, self.records)


class Room(NamedTuple):
    """Places that an operator wants, whatever they gain."""

    places: int
    flavor: str
    zone: str = ""


class MoveRequest(NamedTuple):
    """None leaves a setting as the daemon has it."""

    strategy: Strategy | None = None
    model: Model | None = None
    moves: int | None = None  # in place of what is left of the day's
    headroom_percent: float | None = None
    least_gain: float | None = None
    room: Room | None = None
    failover: bool = False  # only make the room to evacuate any one host


class MovePlan(NamedTuple):
    moves: list[saved.Line]
    before: dict[str, float | None]
    after: dict[str, float | None]
    shortfalls: list[str]  # what it leaves undone, and why
    notes: list[str]  # what is not known of the cloud
    fault: str = ""  # if it does not give the room that was asked for


def plan_moves(reading: Reading, asked: MoveRequest) -> MovePlan:
    """It moves nothing. Raises KdqnError for an unknown flavor or zone."""
    how, known = reading.how, reading.history
    how = how._replace(strategy=asked.strategy or how.strategy, model=asked.model or how.model)
    given = reading._replace(how=how).planning_input()
    changes: dict[str, Any] = {
        "moves_per_day": asked.moves and given.restraints.spent + asked.moves,
        "headroom_percent": asked.headroom_percent,
        "least_gain": asked.least_gain,
    }
    changes = {name: value for name, value in changes.items() if value is not None}
    given = dataclasses.replace(given, limits=dataclasses.replace(given.limits, **changes))
    left, fault = max(given.limits.moves_per_day - given.restraints.spent, 0), ""
    shortfalls = ["The day's moves are spent. --moves plans more."] * (not left)
    if asked.room:
        wanted, flavors = asked.room.places, [_flavor(known, asked.room)]
        draft = room.room_for(Draft(given, is_ordered=True), flavors[0], wanted, left)
        if (found := room.count(draft, flavors[0])) < wanted:
            fault = f"With up to {left} moves, room was found for {found} of the {wanted}."
    elif asked.failover:
        progress = Progress(Draft(given, is_ordered=True), in_batches=False)
        failover_room.restore(progress)
        draft, flavors = progress.draft, figures.scarcest(given)
        shortfalls += failover_room.shortfalls(progress)
    else:
        (draft, undone), flavors = planner.plan(given), figures.scarcest(given)
        shortfalls += undone
    before, after = (figures.of(each, flavors) for each in (Draft(given), draft))
    notes = list(dict.fromkeys([*known.hazards, *known.gaps, *reading.notes]))
    return MovePlan(saved.lines(draft.fleet, draft.moves), before, after, shortfalls, notes, fault)


def _flavor(known: History, asked: Room) -> Server:
    if not (found := [each.server for each in known.flavors if each.name == asked.flavor]):
        raise KdqnError(f"There is no flavor {asked.flavor!r}; kdqn capacity lists them")
    if asked.zone and asked.zone not in {host.zone for host in known.hosts}:
        raise KdqnError(f"There is no zone {asked.zone!r}")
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


def exported(folder: Path | str, conf: cfg.ConfigOpts) -> Reading:
    found, model = exports.read_history(folder), Model.load(conf.placement.model_path)
    return Reading(found, Placing(conf.strategy, model), options.limits(conf), [], _notes(found))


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
        found = load.with_recent(found, conf)
        how = placing(conf, model)
        return Reading(found, how, options.limits(conf), records, notes + _notes(found))
