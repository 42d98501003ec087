"""Keeping Nova's host aggregates equal to a wanted set, and touching no others.

Ours are known by the UUIDs noted when we made them, not by name or by metadata: a name may be an
operator's too, and some of Nova's filters react to any metadata key.

We set no metadata. One that has some is in use, since that is how flavors, tenants and strategies
are bound to it, and so we leave it as it is.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from openstack.connection import Connection

from kdqn_daemon.cloud import connection

# Name to UUID. None means "about to be made", noted first in case we die before Nova answers.
Owned = dict[str, str | None]
NAMES_SHOWN = 5


class Publisher:
    """save(owned) must make the note last. It is called before each change, and may forbid it."""

    def __init__(self, cloud: Connection, owned: Owned, save: Callable[[Owned], None]) -> None:
        self._compute = cloud.compute
        self._owned = dict(owned)
        self._save = save
        self.foreign: list[str] = []  # wanted names that others have taken
        self.held_back: list[str] = []  # a sentence on each that is in use and out of date

    def publish(self, wanted: Mapping[str, set[str]], *, force: bool = False) -> Iterator[str]:
        """wanted maps names to hosts. Makes the changes one by one, and yields a line for each."""
        with connection.translating("update the aggregates"):
            existing = list(self._compute.aggregates())
            ours = {found.name: found for found in existing if self._is_ours(found)}
            self._note({name: found.uuid for name, found in ours.items()})
            self.foreign = sorted(wanted.keys() & {found.name for found in existing} - ours.keys())
            for name in sorted(wanted.keys() - ours.keys() - set(self.foreign)):
                self._note(self._owned | {name: None})
                ours[name] = self._compute.create_aggregate(name=name)
                self._note(self._owned | {name: ours[name].uuid})
                yield f"created {name}"
            in_use = {name for name, found in ours.items() if found.metadata and not force}
            changes = (_out_of_date(ours[name], wanted) for name in sorted(in_use))
            self.held_back = list(filter(None, changes))
            for name, aggregate in ours.items():
                if name in in_use:
                    continue
                yield from self._fill(aggregate, wanted.get(name, set()))
                if name not in wanted:
                    self._save(self._owned)
                    self._compute.delete_aggregate(aggregate)
                    yield f"deleted {name}"
            kept = {*wanted, *in_use}
            self._note({name: uuid for name, uuid in self._owned.items() if name in kept})

    def _is_ours(self, aggregate: Any) -> bool:
        if aggregate.uuid in self._owned.values():
            return True
        announced = aggregate.name in self._owned and self._owned[aggregate.name] is None
        return announced and not aggregate.hosts and not aggregate.metadata

    def _note(self, owned: Owned) -> None:
        if owned != self._owned:
            self._save(owned)
            self._owned = owned

    def _fill(self, aggregate: Any, hosts: set[str]) -> Iterator[str]:
        members = set(aggregate.hosts or [])
        for host in sorted(hosts ^ members):
            self._save(self._owned)
            if host in hosts:
                self._compute.add_host_to_aggregate(aggregate.id, host)
                yield f"added {host} to {aggregate.name}"
            else:
                self._compute.remove_host_from_aggregate(aggregate.id, host)
                yield f"removed {host} from {aggregate.name}"


def _out_of_date(aggregate: Any, wanted: Mapping[str, set[str]]) -> str:
    if aggregate.name in wanted:
        # A host that is disabled is in no cluster, and need not leave for that.
        members = set(aggregate.hosts or []) & set().union(*wanted.values())
        hosts = wanted[aggregate.name]
        changes = {"gained": hosts - members, "lost": members - hosts}
        parts = [f"{verb} {_some(names)}" for verb, names in changes.items() if names]
        if not parts:
            return ""
        change = f"its cluster has {' and '.join(parts)}"
    else:
        change = "no cluster needs it"
    keys = _some(set(aggregate.metadata))
    return f"{aggregate.name} is in use ({keys}) and is left as it is, but {change}"


def _some(names: set[str]) -> str:
    more = len(names) - NAMES_SHOWN
    return ", ".join(sorted(names)[:NAMES_SHOWN]) + f" and {more} more" * (more > 0)
