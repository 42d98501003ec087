"""One group's minute: read Heat, measure, forecast, plan, and perhaps resize."""

import dataclasses
import math
import threading
import zlib
from typing import Any

import numpy as np
from oslo_log import log

from kdqn_daemon.cloud import heat
from kdqn_daemon.cloud.connection import CloudError
from kdqn_daemon.cloud.demand import Meter
from kdqn_daemon.cloud.heat_groups import HeatGroup
from kdqn_daemon.cloud.prometheus import PrometheusError
from kdqn_daemon.scaling import planner, resizing
from kdqn_daemon.scaling.forecast import Forecaster
from kdqn_daemon.scaling.groups import Group
from kdqn_daemon.scaling.load import Reading
from kdqn_daemon.scaling.resizing import GroupState, Verdict, View
from kdqn_daemon.scaling.series import DAY
from kdqn_daemon.store import audit
from kdqn_daemon.store import scaling as store
from kdqn_daemon.worker.context import Context

LOG = log.getLogger(__name__)
STATE_VERSION = 1
HISTORY_MINUTES = 15 * DAY
VIEW_MINUTES = 5  # how often Heat is asked about a group that needs nothing
# After a start every group learns its history. Side by side, they would starve the ranking.
_LEARNING = threading.Lock()


class ScaledGroup:
    """state is what stored_state() returned last, here or on an earlier leader."""

    def __init__(
        self, context: Context, name: str, group: Group, stack: HeatGroup, state: dict[str, Any]
    ) -> None:
        self._context, self._name, self.group, self._stack = context, name, group, stack
        if state.get("version") != STATE_VERSION or state["target"] != vars(group.target):
            state = {}
        self._progress = resizing.Progress(**state.get("progress", {}))
        if state.get("source") != vars(group.source):  # the history would be in another unit
            state = {}
        self._memory = planner.Memory(**state.get("memory", {}))
        self._minute: int | None = state.get("minute")  # the last one measured
        self._forecaster: Forecaster | None = None
        self._view: View | None = None
        self._viewed_at = 0.0
        self.figures: dict[str, float | None] = {}
        self.outcomes: list[Verdict] = []  # of requests; the caller records and clears them

    def stored_state(self) -> dict[str, Any]:
        return {
            "version": STATE_VERSION,
            "target": vars(self.group.target),
            "source": vars(self.group.source),
            "minute": self._minute,
            "memory": dataclasses.asdict(self._memory),
            "progress": dataclasses.asdict(self._progress),
        }

    def has_seen(self, now: float) -> bool:
        return self._minute == int(now)

    def step(self, meter: Meter, now: float, shadow: bool, paused: bool) -> Verdict:
        """now is in minutes since the epoch. Raises KdqnError if Heat or the database fails."""
        self.figures = {}
        self._allow_for_a_clock_set_back(now)
        view = self._recent_view(now)
        if outcome := resizing.settle(self._progress, view, now):
            self.outcomes.append(outcome)
        reading = meter.read(self.group.source, view.servers)
        mean, spread = self._forecast(meter, view, reading.demand, int(now))
        # In shadow mode the planner follows its own advice, to show what would have happened.
        size = self._memory.advised[-1] if shadow and self._memory.advised else view.size
        advice = planner.advise(self.group.policy, self._memory, size, reading.demand, mean, spread)
        wanted = max(advice.size, self.group.policy.min_size)
        if reading.doubt and wanted < size:
            wanted, advice = size, advice._replace(reason=f"no scale-in: {reading.doubt}")
        figures = {"size": view.size, "wanted": wanted, "demand": reading.demand, "forecast": mean}
        self.figures = {key: None if math.isnan(value) else value for key, value in figures.items()}
        reason = reading.doubt if math.isnan(reading.demand) else advice.reason
        if paused:
            return Verdict(GroupState.PAUSED, reason)
        if shadow and not reading.faulty:
            return Verdict(GroupState.SHADOW, reason)
        if not shadow:
            self._stack.check_owner()
        if not shadow and (obstacle := resizing.obstacle(self._progress, view, now)):
            return obstacle
        if not shadow and (wanted != view.size or self._left_failed_by_us(view)):
            verdict = self._resize(view, wanted, reason, now)
        else:
            verdict = _verdict_without_resize(reading, reason)
        can_grow = wanted <= view.size < self.group.policy.max_size  # once the dead band is passed
        if verdict.state == GroupState.STEADY and reading.demand > view.size and not can_grow:
            lack = f"{view.size} members cannot meet a demand of {reading.demand:.2f}"
            return Verdict(GroupState.SHORT, f"{lack}: {verdict.reason}")
        return verdict

    def _allow_for_a_clock_set_back(self, now: float) -> None:
        progress = self._progress
        progress.asked_at = min(progress.asked_at, now)
        progress.retry_at = min(progress.retry_at, now + resizing.LONGEST_BACK_OFF_MINUTES)

    def _left_failed_by_us(self, view: View) -> bool:
        """A failed update of ours is undone even if the larger size is no longer wanted."""
        return bool(self.group.target.parameter) and self._progress.caused(view)

    def _recent_view(self, now: float) -> View:
        view, self._view = self._view, None
        # Groups take turns, so that Heat does not get all their calls in the same minute.
        due = (int(now) + zlib.crc32(self._name.encode())) % VIEW_MINUTES == 0
        due |= now - self._viewed_at > VIEW_MINUTES
        if view is None or due or view.busy or view.failure or self._progress.wanted is not None:
            view, self._viewed_at = self._stack.view(), now
        self._view = view
        return view

    def _forecast(
        self, meter: Meter, view: View, demand: float, minute: int
    ) -> tuple[float, float]:
        if self._forecaster is None or not 0 < minute - (self._minute or 0) < HISTORY_MINUTES:
            past = self._history(meter, view, minute)
            self._forecaster = Forecaster(self.group.policy.lead, self.group.policy.forecaster)
        else:
            past = np.full(minute - (self._minute or 0) - 1, np.nan)
        if len(past):
            with _LEARNING:
                self._forecaster(past)  # apart, since a filter holds on to its last input
        mean, spread = self._forecaster(np.array([demand]))
        self._minute = minute
        return float(mean[-1]), float(spread[-1])

    def _history(self, meter: Meter, view: View, minute: int) -> np.ndarray:
        start = minute - HISTORY_MINUTES
        if self._minute is not None:
            with self._context.database.reading() as connection:
                return store.read_demand(connection, self._name, start, minute)
        try:
            past = meter.past(self.group.source, view, HISTORY_MINUTES)
        except PrometheusError as error:
            LOG.warning("Group %s starts with no history: %s", self._name, error)
            past = np.full(HISTORY_MINUTES, np.nan)
        with self._context.database.writing() as connection:
            store.replace_demand(connection, self._name, start, past)
        return past

    def _resize(self, planned_on: View, wanted: int, reason: str, now: float) -> Verdict:
        self._view = view = self._stack.view()  # an update may have begun since the last look
        if obstacle := resizing.obstacle(self._progress, view, now):
            return obstacle
        if view.size != planned_on.size or view.servers.keys() != planned_on.servers.keys():
            return Verdict(GroupState.WAITING, "the members changed while they were measured")
        if now < view.cooldown_end:
            return Verdict(
                GroupState.WAITING, f"{reason}; Heat would drop a signal during its cooldown"
            )
        reachable = self._stack.reachable(view.size, wanted)
        if wanted != view.size and (why := self._unreachable(view.size, wanted, reachable)):
            if reachable != view.size or not self._left_failed_by_us(view):
                return Verdict(GroupState.STEADY, f"{reason}; {why}")
            wanted = reachable
        if not self._store_request(view, reachable, reason, now):
            return Verdict(GroupState.WAITING, "paused, or no longer the leader")
        try:
            self._stack.resize(view.size, reachable)
        except heat.Refused as error:
            self._progress.fail(view, str(error), now)
            return Verdict(GroupState.FAILED, str(error))
        except CloudError as error:  # Heat may have heard, so the request stays open
            return Verdict(GroupState.RESIZING, f"{reason}; {error}")
        if wanted == view.size:
            return Verdict(
                GroupState.RESIZING, "undoing the failed resize, which is no longer wanted"
            )
        return Verdict(
            GroupState.SCALING_OUT if wanted > view.size else GroupState.SCALING_IN, reason
        )

    def _unreachable(self, size: int, wanted: int, reachable: int) -> str:
        if reachable == size:
            return f"the stack's template allows no step from {size}"
        if (reachable > size) != (wanted > size):
            return f"Heat would go the other way, to {reachable}"
        if reachable < wanted < size or reachable > max(self.group.policy.max_size, size):
            return f"the policy's step would overshoot, to {reachable}"
        return ""

    def _store_request(self, view: View, wanted: int, reason: str, now: float) -> bool:
        """Store the request before it is sent, so that no successor can send it again."""
        progress = dataclasses.replace(self._progress)
        progress.open(view, wanted, now)
        state = self.stored_state() | {"progress": dataclasses.asdict(progress)}
        with self._context.database.writing() as connection:
            leads = self._context.leadership.leads(connection)
            if not leads or store.is_paused(connection, self._name):
                return False
            store.update(connection, self._name, state=state)
            subject = f"group {self._name}, {view.size} to {wanted}"
            audit.by_daemon(connection, "resize", subject, reason)
        self._progress = progress
        return True


def _verdict_without_resize(reading: Reading, reason: str) -> Verdict:
    if reading.faulty:
        return Verdict(GroupState.NO_DATA, reason)
    return Verdict(
        GroupState.WARMING_UP if math.isnan(reading.demand) else GroupState.STEADY, reason
    )
