"""The leader's job that scales every group, once a minute."""

import collections
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import sqlalchemy as sa
from oslo_log import log

from kdqn_daemon.cloud.clouds import Clouds
from kdqn_daemon.cloud.demand import Meter, QueryCheck
from kdqn_daemon.cloud.heat_groups import HeatGroup
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import documents, text
from kdqn_daemon.scaling import groups
from kdqn_daemon.scaling.groups import Group
from kdqn_daemon.scaling.resizing import GroupState, Verdict
from kdqn_daemon.serving.commands import Commands
from kdqn_daemon.store import applications, values
from kdqn_daemon.store import scaling as store
from kdqn_daemon.worker.context import Context
from kdqn_daemon.worker.scaled_group import HISTORY_MINUTES, ScaledGroup

LOG = log.getLogger(__name__)
ACTIONS = (GroupState.SCALING_OUT, GroupState.SCALING_IN)


class Autoscaler:
    def __init__(self, context: Context, clock: Callable[[], float] = time.time) -> None:
        self._context, self._clock = context, clock
        self._options = context.conf.scaling
        self._clouds = Clouds(lambda: context.cloud)
        self._file_text: str | None = None
        self._file_groups: dict[str, Group | KdqnError] = {}
        self._scaled: dict[str, ScaledGroup] = {}
        self._check = QueryCheck(self._options.minute_seconds)
        self._mode: str = context.conf.mode

    def __call__(self) -> str | None:
        started = self._clock()
        now = started / self._options.minute_seconds
        file_fault = self._read_file()
        with self._context.database.writing() as connection:
            if not self._context.leadership.leads(connection):
                return None
            listed = dict(self._file_groups)
            for deployment in applications.deployments(connection):
                listed |= deployment.scaled_groups()
            # An unreadable file must not erase what is known about its groups.
            store.keep_groups(
                connection, [*listed, *(store.groups(connection) if file_fault else [])]
            )
            rows = store.groups(connection)
            if values.get(connection, store.FILE_FAULT, "") != file_fault:
                values.put(connection, store.FILE_FAULT, file_fault)
        self._scaled = {
            name: each for name, each in self._scaled.items() if each.group == listed.get(name)
        }
        if listed:
            self._follow_mode()
        meter = Meter(self._context.conf, now, self._check)
        with ThreadPoolExecutor(self._options.threads, "scaling") as pool:
            results = pool.map(
                lambda name: self._step(listed[name], rows[name], meter, now), listed
            )
            verdicts = {name: each for name, each in zip(listed, results, strict=True) if each}
        self._save(verdicts, rows, started, int(now))
        if file_fault:
            raise KdqnError(file_fault)
        states = collections.Counter(
            verdicts[name].state
            if name in verdicts
            else rows[name].status.get("state", GroupState.WAITING)
            for name in listed
        )
        counts = ", ".join(f"{count} {state}" for state, count in states.most_common())
        return counts and f"{counts}; the cycle took {self._clock() - started:.1f} s"

    def _read_file(self) -> str:
        """Return what is wrong with the file. Its last good groups then stay in force."""
        if not (path := self._options.groups_file):
            return ""
        try:
            if (body := text.read_text(path, documents.MAX_BYTES)) != self._file_text:
                self._file_groups, self._file_text = groups.parse_groups(body, path), body
        except KdqnError as error:
            return str(error)
        return ""

    def _follow_mode(self) -> None:
        """Only the serving process rereads the configuration on SIGHUP."""
        try:
            self._mode = self._context.daemon(Commands.status).mode
        except KdqnError as error:
            LOG.debug("Keeping the mode %s: %s", self._mode, error)

    def _step(
        self, group: Group | KdqnError, row: sa.Row, meter: Meter, now: float
    ) -> Verdict | None:
        if isinstance(group, KdqnError):
            return Verdict(GroupState.ERROR, str(group))
        try:
            if row.name not in self._scaled:
                cloud = self._clouds.get(group.target.cloud, group.target.region)
                stack = HeatGroup(cloud, group.target, self._options.minute_seconds)
                self._scaled[row.name] = ScaledGroup(
                    self._context, row.name, group, stack, row.state
                )
            scaled = self._scaled[row.name]
            if scaled.has_seen(now) or self._context.stopping.is_set():
                return None
            return scaled.step(meter, now, (group.mode or self._mode) == "shadow", row.paused)
        except KdqnError as error:
            return Verdict(GroupState.ERROR, str(error))
        except Exception as error:  # whatever one group meets, the others carry on
            LOG.exception("Group %s failed", row.name)
            return Verdict(GroupState.ERROR, repr(error))

    def _save(
        self, verdicts: dict[str, Verdict], rows: dict[str, sa.Row], started: float, minute: int
    ) -> None:
        demand = {}
        with self._context.database.writing() as connection:
            if not self._context.leadership.leads(connection):
                self._scaled = {}
                return
            for name, verdict in verdicts.items():
                scaled = self._scaled.get(name)
                figures = scaled.figures if scaled else {}
                status = {"time": started, **figures, **verdict._asdict()}
                news = [status | outcome._asdict() for outcome in scaled.outcomes] if scaled else []
                for record in news + [status] * _is_worth_recording(status, rows[name].status):
                    LOG.info("Group %s: %s: %s", name, record["state"], record["reason"])
                    store.add_decision(connection, name, record)
                state = scaled.stored_state() if scaled else rows[name].state
                store.update(connection, name, status=status, state=state)
                if (measured := figures.get("demand")) is not None:
                    demand[name] = measured
            store.add_demand(connection, minute, demand)
            kept_since = started - self._context.conf.database.retention_days * 86400
            store.prune(connection, minute - HISTORY_MINUTES, kept_since)
        for scaled in self._scaled.values():
            scaled.outcomes.clear()


def _is_worth_recording(status: dict[str, Any], before: dict[str, Any]) -> bool:
    """A minute like the last one is not recorded, or holds would bury the decisions."""
    if status["state"] == GroupState.ERROR:
        return status["reason"] != before.get("reason")
    changed = any(status.get(key) != before.get(key) for key in ("state", "wanted"))
    return changed or status["state"] in ACTIONS
