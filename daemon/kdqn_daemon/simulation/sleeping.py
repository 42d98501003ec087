"""Sleeping hosts in a replay: the cloud's side of it, around the daemon's own planner."""

from collections.abc import Iterator, Set

import numpy as np

from kdqn_daemon.fleet.demand import KEPT_SECONDS, Demand
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.placement import profiles
from kdqn_daemon.placement.tiers import ForSleep
from kdqn_daemon.power import changes
from kdqn_daemon.power.changes import Change, PowerState
from kdqn_daemon.power.limits import Limits
from kdqn_daemon.power.planner import Planner

TURN_SECONDS = 60
HEARING_SECONDS = 5  # from a rejection until the daemon acts on it


class Power:
    """Every host may sleep. It does so at once, and never fails to wake."""

    def __init__(self, fleet: Fleet, limits: Limits, demand: Demand, takeover: float) -> None:
        self._fleet, self._limits, self._planner = fleet, limits, Planner(demand, limits)
        # The planner reads only the hardware in a cluster's label, which takes no K-means to know.
        hardware = zip(fleet.hosts, profiles.of(fleet.hosts)[0], strict=True)
        self._planner.clusters = {host.uuid: "-".join(each.extras) for host, each in hardware}
        self.powered = np.ones(len(fleet.hosts), bool)
        self.for_sleep = ForSleep()
        self._past: list[Change] = []
        self._waking: list[tuple[float, int]] = []  # when each row is ready, in order
        self._takeover, self._turn = takeover, takeover + 2  # just after the rebalancer's

    @property
    def next_event(self) -> float:
        return self._turn

    def finish(self, now: float) -> None:
        while self._waking and self._waking[0][0] <= now:
            ready, row = self._waking.pop(0)
            self._fleet.wake(row)
            self._past.append(Change(ready, self._fleet.hosts[row].uuid, PowerState.AWAKE))

    def hear_of_rejection(self, now: float) -> None:
        if now >= self._takeover:
            self._turn = min(self._turn, now + HEARING_SECONDS)

    def start(self, now: float, awaited: Set[str]) -> Iterator[tuple[str, int]]:
        """Yield each action with its host's row. awaited has the destinations of planned moves."""
        if now < self._turn:
            return
        self._turn, fleet = now + TURN_SECONDS, self._fleet
        if self._past and self._past[0].time < now - KEPT_SECONDS - changes.DAY:
            self._forget(now - KEPT_SECONDS)
        plan = self._planner.plan(fleet, self._past, fleet.row_of.keys() - awaited, now)
        self.for_sleep = plan.for_sleep
        wanted = [host for host in sorted(awaited) if not self.powered[fleet.row_of[host]]]
        for host, why in (dict.fromkeys(wanted, "a server is to move to it") | plan.wake).items():
            self._past.append(Change(now, host, PowerState.STARTING, why))
            self._waking.append((now + self._limits.wake_seconds, row := fleet.row_of[host]))
            self.powered[row] = True
            yield "wake", row
        for host, why in plan.sleep.items():
            self._past.append(Change(now, host, PowerState.ASLEEP, why))
            fleet.sleep(row := fleet.row_of[host])
            self.powered[row] = False
            yield "sleep", row

    def _forget(self, before: float) -> None:
        old = changes.latest(each for each in self._past if each.time < before).values()
        kept = [each._replace(time=before) for each in old if each.state != PowerState.AWAKE]
        self._past = kept + [each for each in self._past if each.time >= before]
