"""Runs the filters that follow KdqnFilter in enabled_filters, on a few hosts at a time.

Nova does not show a plugin the other filters, so these are second instances of their classes.
"""

import collections
import itertools
from collections.abc import Sequence
from typing import Any

from nova.scheduler import filters
from oslo_log import log

from nova_kdqn.conf import CONF
from nova_kdqn.describe import HostState, RequestSpec

LOG = log.getLogger(__name__)

Filter = Any


def load(names: Sequence[str]) -> list[Filter]:
    """Raises ValueError unless each of them is available, and judges every host by itself."""
    paths = CONF.filter_scheduler.available_filters
    known = {cls.__name__: cls for cls in filters.HostFilterHandler().get_matching_classes(paths)}
    for name in names:
        if name not in known:
            raise ValueError(f"{name} is not available")
        if known[name].filter_all is not filters.BaseHostFilter.filter_all:
            raise ValueError(f"{name} judges the whole list, so it must come first")
    return [known[name]() for name in names]


def _is_novas(instance: Filter) -> bool:
    return type(instance).__module__.startswith(f"{filters.__name__}.")


class Run:
    """The filters as they apply to one server of a request."""

    def __init__(self, later: Sequence[Filter], spec: RequestSpec, index: int) -> None:
        self._spec = spec
        self.refusals: collections.Counter[str] = collections.Counter()  # by filter
        self._due = [each for each in later if each.run_filter_for_index(index)]
        # Nova runs some for a batch's first server only, and a host may have sat that pass out.
        self._missed = [f for f in later if f.run_filter_for_index(0) and f not in self._due]

    def trial(self, hosts: list[HostState]) -> list[HostState]:
        """Return the hosts that will pass when Nova filters them."""
        # Nova's own filters change a host in the same way however often they run. Others may not.
        novas = list(itertools.takewhile(_is_novas, self._due))
        hosts = self._passing(novas, hosts)
        if not (others := self._due[len(novas) :]):
            return hosts
        limits = [host.limits for host in hosts]
        candidates = [host.allocation_candidates for host in hosts]
        for host in hosts:
            host.limits, host.allocation_candidates = {**host.limits}, [*host.allocation_candidates]
        try:
            return self._passing(others, hosts)
        finally:
            for host, *kept in zip(hosts, limits, candidates, strict=True):
                host.limits, host.allocation_candidates = kept

    def catch_up(self, hosts: list[HostState]) -> list[HostState]:
        """Return those that pass the filters that Nova will not run again. Nothing is undone."""
        if not self._missed:
            return hosts
        return [host for host in hosts if self._passes(self._missed, host)]

    def admits(self, host: HostState, is_new: bool) -> bool:
        """Filter a host in Nova's place. is_new says that no filter has been run on it for good."""
        return self._passes(self._missed * is_new + self._due, host)

    def _passes(self, chosen: Sequence[Filter], host: HostState) -> bool:
        try:
            return bool(self._passing(chosen, [host]))
        except Exception:  # by now Nova holds claims, which it would not give back
            LOG.exception("A filter failed on %s, so that host is passed over", host.host)
            return False

    def _passing(self, chosen: Sequence[Filter], hosts: list[HostState]) -> list[HostState]:
        for each in chosen:
            before, hosts = len(hosts), list(each.filter_all(hosts, self._spec))
            if len(hosts) < before:
                self.refusals[type(each).__name__] += before - len(hosts)
            if not hosts:
                break
        return [host for host in hosts if host.allocation_candidates]
