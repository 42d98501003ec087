"""Hosts that go back into Nova's list unfiltered, and are filtered if Nova ever gets to them.

Nova can neither claim a host nor name it as an alternate without reading its allocation
candidates, and it passes over a host that has none. So reading them is what runs the filters.
"""

import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

from nova_kdqn.describe import HostState

Admits = Callable[[HostState, bool], bool]


class _Candidates(Sequence[Any]):
    """Stands in for a host's list until it is read."""

    __slots__ = ("_admits", "_host", "is_new", "offered")

    def __init__(self, host: HostState, admits: Admits | None, is_new: bool) -> None:
        self._host = weakref.ref(host)  # with a cycle, every request would need the collector
        self._admits, self.is_new, self.offered = admits, is_new, host.allocation_candidates

    def _filtered(self) -> list[Any]:
        if self._admits and (host := self._host()):
            admits, self._admits = self._admits, None
            host.allocation_candidates = self.offered
            self.offered = host.allocation_candidates if admits(host, self.is_new) else []
            host.allocation_candidates = self.offered
        return self.offered

    def __bool__(self) -> bool:
        return bool(self._filtered())

    def __getitem__(self, place: Any) -> Any:
        return self._filtered()[place]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._filtered())

    def __len__(self) -> int:
        return len(self.offered)  # Nova's debug log asks this of every host


def guard(hosts: Iterable[HostState], admits: Admits, new: Collection[HostState]) -> None:
    """new are those on which no filter has yet been run for good."""
    for host in hosts:
        host.allocation_candidates = _Candidates(host, admits, host in new)


def release(hosts: Iterable[HostState]) -> set[HostState]:
    """Take the guards off, for a batch's next pass. Returns the hosts that are still new."""
    new = set()
    for host in hosts:
        if type(guarded := host.allocation_candidates) is _Candidates:
            host.allocation_candidates = guarded.offered
            if guarded.is_new:
                new.add(host)
    return new
