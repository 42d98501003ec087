"""What Nova says happened to servers. Reports may be lost, repeated or out of order."""

import dataclasses
from typing import Literal

from kdqn_daemon.fleet.resources import Resources
from kdqn_daemon.fleet.server import Request

CLOCK_SKEW_SECONDS = 60


@dataclasses.dataclass(frozen=True)
class ServerRecord:
    """A server as it was at one moment, when no build or move was under way."""

    uuid: str
    seen: float
    project: str
    resources: Resources
    node: str | None  # the hypervisor that it runs on, or ran on last
    started: float
    ended: float | None = None  # when it was deleted, or left its host to be shelved
    deleted: bool = False
    launched: bool = True  # false if it was deleted before it ever ran
    by_class: bool = True  # false if stored by a release that kept three totals and no classes


@dataclasses.dataclass(frozen=True)
class Event:
    """A server is "recounted" when only our record of its resources has changed."""

    server: str
    kind: Literal["placed", "recounted", "gone", "build_failed", "rejected"]
    time: float
    node: str | None = None
    request: Request | None = None  # of a rejection


def repeats(new: Event, old: Event) -> bool:
    """Not by time, which a notification and a poll give differently."""
    if (new.server, new.kind, new.node) != (old.server, old.kind, old.node):
        return False
    # A server is booted once, but any number of its moves can be refused.
    return new.request == old.request if new.request and new.request.move else True


def supersedes(new: ServerRecord, old: ServerRecord | None, now: float) -> bool:
    """A deletion is final, whatever the clocks say. Otherwise the later record holds."""
    if old is None:
        return True
    if new.deleted != old.deleted:
        return new.deleted
    # One from the future was dated by a clock that is wrong, or that has since been set back.
    return new.seen > old.seen or old.seen > now + CLOCK_SKEW_SECONDS


def changes(new: ServerRecord, old: ServerRecord | None) -> list[Event]:
    """Return what must have happened between two records."""
    events = []
    was_running = old is not None and old.ended is None
    differs = old is not None and new.resources != old.resources
    moved = old is None or new.node != old.node or (differs and old.by_class)
    if new.node and new.launched and (moved or (new.ended is None and not was_running)):
        events.append(Event(new.uuid, "placed", new.seen, new.node))
    elif differs and new.ended is None:
        events.append(Event(new.uuid, "recounted", new.seen, new.node))
    if new.ended is not None and (was_running or old is None):
        events.append(Event(new.uuid, "gone", new.ended))
    return events
