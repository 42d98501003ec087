"""A planner's input for a command: from a live cloud with the daemon's records, or an export."""

import contextlib
import time
from pathlib import Path
from typing import NamedTuple

from openstack.connection import Connection
from oslo_config import cfg

from kdqn_daemon.actions import histories
from kdqn_daemon.cloud.connection import CloudError
from kdqn_daemon.collector import hosts, load
from kdqn_daemon.collector.reader import CELL_DOWN, Collector
from kdqn_daemon.conf import rebalancing as options
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.fleet.history import History
from kdqn_daemon.placement import goals
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.model import Model
from kdqn_daemon.rebalancing import from_history, limits
from kdqn_daemon.rebalancing.from_history import Placing
from kdqn_daemon.rebalancing.limits import Limits
from kdqn_daemon.rebalancing.moves import Record
from kdqn_daemon.rebalancing.planning_input import PlanningInput
from kdqn_daemon.serving import control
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


def placing(conf: cfg.ConfigOpts, model: Model, *, need_daemon: bool = False) -> Placing:
    """Ask the daemon, whose strategy and goal change as it runs, or else go by the file."""
    with contextlib.suppress(*[] if need_daemon else [control.DaemonUnreachable]):
        status = control.call(conf.socket_path, "status")
        goal = Goal(**status["goal"]) if status["strategy"] == "auto" else None
        labels = control.call(conf.socket_path, "app_strategies")
        return Placing(status["strategy"], model, goal, labels, status["mode"] == "shadow")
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
