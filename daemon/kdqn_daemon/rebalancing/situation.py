"""All that the planner is told."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence, Set

import numpy as np

from kdqn_daemon.fleet.facts import Server
from kdqn_daemon.fleet.places import Places
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts, Mask, Rows
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.lifecycle import Lifecycle
from kdqn_daemon.rebalancing.demand import Need
from kdqn_daemon.rebalancing.limits import Restraints
from kdqn_daemon.rebalancing.load import Load, Samples

Strategy = str | Goal


@dataclasses.dataclass(frozen=True)
class Situation:
    lifecycle: Lifecycle  # placement's own: the fleet, the predictor and the goal
    strategy: Strategy
    now: float
    needs: Sequence[Need] = ()
    samples: Samples | None = None
    restraints: Restraints = dataclasses.field(default_factory=Restraints)
    held: Mapping[str, str] = dataclasses.field(default_factory=dict)  # servers, with why
    closed: Set[str] = frozenset()  # hosts that have opted out
    # Of the servers and hosts whose flavor or aggregate names a strategy of its own.
    strategies: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # No server moves between hosts with different labels here, or, unless allowed, between zones.
    domains: Mapping[str, str] = dataclasses.field(default_factory=dict)
    cross_zones: bool = False
    soft_groups: Set[str] = frozenset()  # server groups that yield when a host must be drained
    surplus: Set[str] = frozenset()  # hosts that are left to empty, so that they can sleep

    @property
    def fleet(self) -> Fleet:
        return self.lifecycle.fleet

    @functools.cached_property
    def load(self) -> Load:
        return Load(self.fleet, self.samples)

    @functools.cached_property
    def is_open(self) -> Mask:
        return ~self.among({*self.closed, *self.fleet.disabled, *self.fleet.asleep})

    @functools.cached_property
    def is_asleep(self) -> Mask:
        """The hosts that would be open, were they woken."""
        return self.among(self.fleet.asleep - self.closed - self.fleet.disabled)

    @functools.cached_property
    def domain(self) -> Rows:
        """A number for each host. A server stays among the hosts of one number."""
        numbers: dict[tuple[str | None, str], int] = {}
        labels = [
            (self.domains.get(host.uuid), "" if self.cross_zones else host.zone)
            for host in self.fleet.hosts
        ]
        return np.array([numbers.setdefault(label, len(numbers)) for label in labels], np.intp)

    @functools.cached_property
    def places(self) -> Places:
        """For the flavors of the needs."""
        return Places(self.fleet, [need.flavor for need in self.needs], self.is_open)

    @functools.cached_property
    def pools(self) -> dict[Strategy, Mask]:
        """The open hosts, by the strategy that places servers on them."""
        named = [self.strategies.get(host.uuid, self.strategy) for host in self.fleet.hosts]
        return {
            strategy: self.is_open & [each == strategy for each in named]
            for strategy in dict.fromkeys(named)
        }

    def among(self, hosts: Set[str]) -> Mask:
        return np.array([host.uuid in hosts for host in self.fleet.hosts], bool)

    def preferences(self, fleet: Fleet, server: Server, rows: Rows, usual: Strategy) -> Amounts:
        """Return placement's scores for a server that is on no host of a copy of the fleet."""
        strategy = self.strategies.get(server.uuid, usual)
        return self.lifecycle.preferences(fleet, server, rows, strategy)
