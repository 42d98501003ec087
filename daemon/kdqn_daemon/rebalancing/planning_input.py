"""All that the planner is told."""

import dataclasses
import functools
from collections.abc import Hashable, Iterable, Sequence, Set

import numpy as np

from kdqn_daemon.fleet.backing import Backing
from kdqn_daemon.fleet.demand import Need
from kdqn_daemon.fleet.free_slots import FreeSlots
from kdqn_daemon.fleet.history import Samples
from kdqn_daemon.fleet.server import STOPPED, Resident, Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts, Mask, Rows
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.lifecycle import Lifecycle
from kdqn_daemon.rebalancing.limits import Limits, Restraints
from kdqn_daemon.rebalancing.load import Load

Strategy = str | Goal


@dataclasses.dataclass(frozen=True)
class PlanningInput:
    """What a server or a host allows is in the fleet, on that Server or Host."""

    lifecycle: Lifecycle  # placement's own: the fleet, the predictor and the goal
    strategy: Strategy
    now: float
    needs: Sequence[Need] = ()
    samples: Samples | None = None
    restraints: Restraints = dataclasses.field(default_factory=Restraints)
    limits: Limits = dataclasses.field(default_factory=Limits)
    heeds_opt_outs: bool = True
    moves_stopped: bool = False  # stopped servers, by cold migration
    surplus: Set[str] = frozenset()  # hosts that are left to empty, so that they can sleep
    can_sleep: Set[str] | None = None  # None where a person will see to whatever host is emptied
    can_wake: Set[str] | None = None  # None for every host that sleeps

    @property
    def fleet(self) -> Fleet:
        return self.lifecycle.fleet

    @functools.cached_property
    def load(self) -> Load:
        return Load(self.fleet, self.samples)

    @functools.cached_property
    def backing(self) -> Backing:
        return Backing(self.fleet.hosts)

    @functools.cached_property
    def is_opted_out(self) -> Mask:
        return np.array([host.opted_out for host in self.fleet.hosts], bool) & self.heeds_opt_outs

    @functools.cached_property
    def _is_willing(self) -> Mask:
        return ~(self.fleet.among(self.fleet.disabled) | self.is_opted_out)

    @functools.cached_property
    def is_open(self) -> Mask:
        return self._is_willing & ~self.is_asleep

    @functools.cached_property
    def is_asleep(self) -> Mask:
        """The hosts that would be open, were they woken."""
        return self._is_willing & self.fleet.among(self.fleet.asleep)

    @functools.cached_property
    def is_wakeable(self) -> Mask:
        return self.is_asleep & (self.can_wake is None or self.fleet.among(self.can_wake))

    @functools.cached_property
    def domain(self) -> Rows:
        """A number for each host. A server stays among the hosts of one number."""
        by_zone = not self.limits.cross_zones
        return _numbered((host.domain, by_zone and host.zone) for host in self.fleet.hosts)

    @functools.cached_property
    def hypervisor_version(self) -> Amounts:
        return np.array([host.hypervisor_version for host in self.fleet.hosts], float)

    @functools.cached_property
    def max_servers(self) -> Amounts:
        return np.array([host.max_servers or np.inf for host in self.fleet.hosts])

    @functools.cached_property
    def _cpus(self) -> tuple[Rows, Mask]:
        features = [frozenset(host.cpu_features) for host in self.fleet.hosts]
        kinds = list(dict.fromkeys(features))
        return _numbered(features), np.array([[own <= other for other in kinds] for own in kinds])

    def has_cpu_of(self, row: int) -> Mask:
        """Nova refuses the other hosts, unless nova.conf gives guests a CPU that all have."""
        kind, includes = self._cpus
        return includes[kind[row]][kind]

    @functools.cached_property
    def free_slots(self) -> FreeSlots:
        """For the flavors of the needs."""
        return FreeSlots(self.fleet, [need.flavor for need in self.needs], self.is_open)

    @functools.cached_property
    def pools(self) -> dict[Strategy, Mask]:
        """The hosts that are open or asleep, by the strategy that places servers on them."""
        named = [host.strategy or self.strategy for host in self.fleet.hosts]
        return {
            strategy: self._is_willing & [each == strategy for each in named]
            for strategy in dict.fromkeys(named)
        }

    def hindrance(self, resident: Resident) -> str:
        """Say why a server must stay where it is, whoever plans."""
        held = (
            "" if self.moves_stopped and resident.server.held == STOPPED else resident.server.held
        )
        if held or not self.heeds_opt_outs:
            return held
        if self.fleet.hosts[self.fleet.row_of[resident.host]].opted_out:
            return "its aggregate has opted out"
        return self.limits.opt_out(resident.server)

    def preferences(self, fleet: Fleet, server: Server, rows: Rows, usual: Strategy) -> Amounts:
        """Return placement's scores for a server that is on no host of a copy of the fleet."""
        return self.lifecycle.preferences(fleet, server, rows, server.strategy or usual)


def _numbered(labels: Iterable[Hashable]) -> Rows:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels], np.intp)
