"""What Nova says happened to servers. Reports may be lost, repeated or out of order."""

import dataclasses
from typing import Literal

from kdqn_daemon.fleet.resources import Size


@dataclasses.dataclass(frozen=True)
class Sighting:
    """A server as it was at one moment, when no build or move was under way."""

    uuid: str
    seen: float
    project: str
    vcpus: float
    memory_mb: float
    disk_gb: float
    node: str | None  # the hypervisor that it runs on, or ran on last
    started: float
    ended: float | None = None  # when it was deleted, or left its host to be shelved
    deleted: bool = False
    launched: bool = True  # false if it was deleted before it ever ran

    @property
    def size(self) -> Size:
        return Size(self.vcpus, self.memory_mb, self.disk_gb)


@dataclasses.dataclass(frozen=True)
class Event:
    server: str
    kind: Literal["placed", "gone", "build_failed", "rejected"]
    time: float
    node: str | None = None


def supersedes(new: Sighting, old: Sighting | None) -> bool:
    """A deletion is final, whatever the clocks say. Otherwise the later sighting holds."""
    return old is None or (new.deleted, new.seen) > (old.deleted, old.seen)


def changes(new: Sighting, old: Sighting | None) -> list[Event]:
    """Return what must have happened between two sightings."""
    events = []
    was_running = old is not None and old.ended is None
    moved = old is None or (new.node, new.size) != (old.node, old.size)
    if new.node and new.launched and (moved or (new.ended is None and not was_running)):
        events.append(Event(new.uuid, "placed", new.seen, new.node))
    if new.ended is not None and (was_running or old is None):
        events.append(Event(new.uuid, "gone", new.ended))
    return events
