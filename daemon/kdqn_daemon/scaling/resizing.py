"""When a resize may be asked for, and whether it happened.

Heat answers "accepted" to requests that it then drops, and may show an old size for a while. So
a request stays open until the size is seen to change, and no other is sent meanwhile.
"""

import enum
from dataclasses import dataclass, field
from typing import NamedTuple

CONFIRM_MINUTES = 10
FIRST_BACK_OFF_MINUTES = 2
LONGEST_BACK_OFF_MINUTES = 30


class GroupState(enum.StrEnum):
    NEW = "new"
    WARMING_UP = "warming up"
    STEADY = "steady"
    SHORT = "short"
    WAITING = "waiting"
    SCALING_OUT = "scaling out"
    SCALING_IN = "scaling in"
    RESIZING = "resizing"
    RESIZED = "resized"
    SHADOW = "shadow"
    PAUSED = "paused"
    RESUMED = "resumed"
    NO_DATA = "no data"
    FAILED = "failed"
    BACKING_OFF = "backing off"
    ERROR = "error"
    STALE = "stale"


# It cannot be scaled.
UNWELL = (
    GroupState.ERROR,
    GroupState.NO_DATA,
    GroupState.FAILED,
    GroupState.BACKING_OFF,
    GroupState.STALE,
)
NEED_ATTENTION = (*UNWELL, GroupState.SHORT)


@dataclass(frozen=True)
class View:
    """A group as Heat shows it. Times are in minutes since the epoch."""

    size: int  # failed members do not count
    servers: dict[str, float] = field(default_factory=dict)  # the built ones, to when created
    busy: str = ""  # what is in progress
    failure: str = ""  # why the last operation failed
    blocked: bool = False  # Heat must not be asked while that failure stands, unless it is ours
    revision: str = ""  # changes with every operation
    changed_at: float = 0  # when members last came or went
    cooldown_end: float = 0


@dataclass
class Progress:
    """Plain values, stored before each request, so that a new leader does not repeat it."""

    wanted: int | None = None  # the size that the open request should give
    size_before: int = 0
    revision_before: str = ""
    asked_at: float = 0
    failures: int = 0
    failure: str = ""
    failed_revision: str = ""
    retry_at: float = 0

    def open(self, view: View, wanted: int, now: float) -> None:
        self.wanted, self.asked_at = wanted, now
        self.size_before, self.revision_before = view.size, view.revision

    def fail(self, view: View, reason: str, now: float) -> None:
        minutes = FIRST_BACK_OFF_MINUTES * 2 ** min(self.failures, 10)
        self.retry_at = now + min(minutes, LONGEST_BACK_OFF_MINUTES)
        self.wanted, self.failures, self.failure = None, self.failures + 1, reason
        self.failed_revision = view.revision

    def caused(self, view: View) -> bool:
        """Whether the stack is still as a failed request of ours left it."""
        return bool(view.failure and self.failures and view.revision == self.failed_revision)


class Verdict(NamedTuple):
    state: GroupState
    reason: str


def settle(progress: Progress, view: View, now: float) -> Verdict | None:
    """Close the open request if its outcome is known, and return that outcome."""
    if progress.wanted is None or view.busy:
        return None
    request = f"the resize from {progress.size_before} to {progress.wanted}"
    if view.failure and view.revision != progress.revision_before:
        progress.fail(view, f"{request} failed: {view.failure}", now)
    elif view.size != progress.size_before or (view.size == progress.wanted and not view.failure):
        progress.wanted, progress.failures, progress.failure = None, 0, ""
        return Verdict(GroupState.RESIZED, f"Heat went from {progress.size_before} to {view.size}")
    elif now - progress.asked_at >= CONFIRM_MINUTES:
        advice = "check the group's own bounds, and what sets its size"
        progress.fail(view, f"Heat accepted {request} but did nothing; {advice}", now)
    else:
        return None
    return Verdict(GroupState.FAILED, progress.failure)


def obstacle(progress: Progress, view: View, now: float) -> Verdict | None:
    """What forbids a request now, if anything."""
    if progress.wanted is not None:
        return Verdict(
            GroupState.RESIZING, view.busy or f"waiting for Heat to show {progress.wanted}"
        )
    if view.busy:
        return Verdict(GroupState.WAITING, view.busy)
    if now < progress.retry_at:
        wait = f"next try in {progress.retry_at - now:.0f} min"
        return Verdict(GroupState.BACKING_OFF, f"{progress.failure}; {wait}")
    if view.blocked and not progress.caused(view):
        return Verdict(
            GroupState.ERROR, f"{view.failure}; scaling resumes once the stack is mended"
        )
    return None
