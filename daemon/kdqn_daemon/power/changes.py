"""The states that a host passes through, and what its past ones rule out."""

import bisect
import collections
import enum
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from kdqn_daemon.fleet.host import Host
from kdqn_daemon.power.limits import Limits

DAY = 86400


class PowerState(enum.StrEnum):
    """Each is stored before the step that it allows, so a crash leaves nothing unaccounted for."""

    CHOSEN = "chosen"  # its service may be disabled
    DISABLED = "disabled"  # boots that were already on their way have time to show
    STOPPING = "stopping"  # it was found empty, and may be shut down
    ASLEEP = "asleep"
    WAKING = "waking"  # it may be powered on
    UNANSWERED = "unanswered"  # likewise, but its BMC is slow to obey, so others are woken too
    STARTING = "starting"  # its service may be enabled, once it reports
    AWAKE = "awake"
    FAILED = "failed"  # it did not wake. Its power is left alone, as someone may be repairing it.
    RELEASED = "released"  # someone else has taken it over
    WOULD_SLEEP = "would sleep"
    WOULD_WAKE = "would wake"


LEAVING = (PowerState.CHOSEN, PowerState.DISABLED)
WAKEABLE = (*LEAVING, PowerState.ASLEEP, PowerState.WOULD_SLEEP)
COMING = (PowerState.WAKING, PowerState.STARTING)
STALLED = (PowerState.UNANSWERED, PowerState.FAILED)
OPEN = (*LEAVING, PowerState.STOPPING, PowerState.ASLEEP, *COMING, *STALLED)  # ours to enable
ENDED = (PowerState.AWAKE, PowerState.RELEASED)
AWAY = (*OPEN, PowerState.WOULD_SLEEP)


class Change(NamedTuple):
    time: float
    host: str  # Host.uuid
    state: PowerState
    reason: str = ""
    name: str = ""
    service: str = ""
    heartbeat: str = ""  # its service's last report while it was off
    id: int = 0


def after(
    present: Mapping[str, Change], host: Host, state: PowerState, why: str, now: float
) -> Change:
    """Return the first change of a new cycle, with the id of the one that it follows."""
    uuid = host.uuid
    last = present[uuid].id if uuid in present else 0
    return Change(now, uuid, state, why, host.name, host.service, id=last)


def latest(changes: Iterable[Change]) -> dict[str, Change]:
    """Return each host's present state. Here, changes always come oldest first."""
    return {each.host: each for each in changes}


def cycles(changes: Sequence[Change], now: float) -> collections.Counter[str]:
    """Count each host's in the last day. An attempt to sleep that was called off counts too."""
    first = bisect.bisect(changes, now - DAY, key=lambda each: each.time)
    return collections.Counter([each.host for each in changes[first:] if each.state in ENDED])


def must_stay_awake(changes: Sequence[Change], limits: Limits, now: float) -> set[str]:
    worn = {host for host, count in cycles(changes, now).items() if count >= limits.cycles_per_day}
    first = bisect.bisect(changes, now - limits.hold_seconds, key=lambda each: each.time)
    return worn | {each.host for each in changes[first:] if each.state in ENDED}


def away_at(changes: Iterable[Change], moment: float) -> set[str]:
    """Return the hosts that we kept out of service then."""
    then = latest(each for each in changes if each.time <= moment)
    return {host for host, each in then.items() if each.state in OPEN}
