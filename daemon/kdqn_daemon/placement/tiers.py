"""What comes before any prediction. A host of a lower tier always ranks higher."""

from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.fleet import backing, bookings, fit
from kdqn_daemon.fleet.free_slots import FreeSlots
from kdqn_daemon.fleet.resources import DISK_GB, MEMORY_MB
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts, Mask, Rows
from kdqn_daemon.placement import devices
from kdqn_daemon.placement.candidates import Candidates
from kdqn_daemon.placement.ranking import Tiers
from nova_kdqn import protocol

FULL = "full once pending placements are counted"
SURPLUS = "it is left to empty, so that it can sleep"
RESERVED = "the server would take a place that hosts are kept awake for"
FOR_FAILOVER = "the server would take room that another host's evacuation needs"
Found = tuple[str, NDArray | None]  # a Concern that may touch no candidate


class Concern(NamedTuple):
    note: str  # what kdqn explain says of a host whose level is above 0
    levels: NDArray  # for each candidate; lower is better


class ForSleep(NamedTuple):
    """What the power planner asks of a strategy that packs."""

    surplus: Set[str] = frozenset()  # hosts to use only when no other will do
    reserved: Sequence[Server] = ()  # the flavors whose reserve keeps the most hosts awake


class Wishes(NamedTuple):
    """What moves, maintenance and failover ask of every strategy. Hosts go by UUID."""

    emptying: Set[str] = frozenset()
    unserviced: Set[str] = frozenset()  # a round has yet to come to these
    for_failover: Sequence[Server] = ()  # shapes whose last places an evacuation would need


def concerns(
    fleet: Fleet,
    request: protocol.Request,
    server: Server,
    candidates: Candidates,
    failed_lately: Mask | None,
    max_builds: int,
    wishes: Wishes,
    for_sleep: ForSleep | None,
    packs_devices: bool,
) -> list[Concern]:
    """Return those that touch some candidate, from the gravest."""
    rows, column = candidates.rows, candidates.columns.get
    cards, ports = _of_devices(fleet, server, rows, packs_devices, spare=request.spare_devices)
    found = (
        ("one of the operator's weighers prefers another host", column("preference")),
        (FULL, fit.is_full(fleet, server)[rows]),
        ("in another Nova cell", column("other_cell")),
        ("Nova's build-failure weigher buries it", column("buried")),
        ("the server group prefers another host", _against_group(fleet, request, candidates)),
        ("a build failed here lately", failed_lately),
        ("the server would have to swap here", _shortage(fleet, server, candidates, MEMORY_MB)),
        ("its disk could fill up", _shortage(fleet, server, candidates, DISK_GB)),
        ("servers are being moved off it", _among(fleet, rows, wishes.emptying)),
        cards,
        ("many builds are under way here", _rounds_of_builds(fleet, candidates, max_builds)),
        # A host has dozens of these, so a burst may use its room before it piles up elsewhere.
        ports,
        ("it is still to be serviced", _among(fleet, rows, wishes.unserviced)),
        (FOR_FAILOVER, _slots_taken(fleet, server, rows, wishes.for_failover)),
        *_of_sleep(fleet, server, rows, for_sleep),
    )
    return _touching(found)


def of_replay(
    fleet: Fleet, server: Server, rows: Rows, for_sleep: ForSleep | None, packs_devices: bool = True
) -> list[Concern]:
    """Return the concerns that do not come from Nova, which are all that a replay has."""
    found = _of_devices(fleet, server, rows, packs_devices) if fleet.usage.devices else []
    return _touching([*found, *_of_sleep(fleet, server, rows, for_sleep)])


def _of_sleep(fleet: Fleet, server: Server, rows: Rows, asked: ForSleep | None) -> list[Found]:
    """A place that is left on a host in use is one that no empty host need stay awake for."""
    if not asked:
        return []
    lost = _slots_taken(fleet, server, rows, asked.reserved)
    return [(SURPLUS, _among(fleet, rows, asked.surplus)), (RESERVED, lost)]


def _slots_taken(
    fleet: Fleet, server: Server, rows: Rows, kept: Sequence[Server]
) -> NDArray | None:
    if not kept:
        return None
    _, slots = fleet.memo.get(  # kept is held too, so that no other list gets its id
        (id(kept), frozenset(fleet.disabled)),
        lambda: (kept, FreeSlots(fleet.all_awake(), kept, np.ones(len(fleet.hosts), bool))),
    )
    lost = np.add.reduce(slots.taken(fleet, slots.now(fleet), server) > 0)[rows]
    return lost - lost[lost.argmin()]


def _of_devices(
    fleet: Fleet, server: Server, rows: Rows, packs_devices: bool, *, spare: bool = True
) -> list[Found]:
    if not (kinds := fleet.usage.devices) or not spare:
        return [("", None)] * 2
    ports = [name for name in kinds if name == protocol.SRIOV_NET_VF]
    others = [name for name in kinds if name not in ports]
    return [
        devices.concern(fleet, server, rows, others, "devices", packs=packs_devices),
        devices.concern(fleet, server, rows, ports, "SR-IOV ports", packs=True),
    ]


def _shortage(fleet: Fleet, server: Server, candidates: Candidates, name: str) -> Amounts | None:
    wanted, column = server.resources.get(name), candidates.columns.get
    if not wanted or (capacity := column(protocol.CAPACITY + name)) is None:
        return None
    size = capacity - column(protocol.UNBACKED + name, 0)
    booked = fleet.usage.taken(name)[candidates.rows] - candidates.used[name]
    free = size - column(protocol.USED + name, 0) - booked
    if free.min() >= wanted:
        return None
    levels = backing.shortage(wanted, free, size)
    return levels - levels.min()


def _among(fleet: Fleet, rows: Rows, hosts: Set[str]) -> Mask | None:
    return fleet.among(hosts)[rows] if hosts else None


def _touching(found: Iterable[Found]) -> list[Concern]:
    return [Concern(note, x) for note, x in found if x is not None and np.count_nonzero(x)]


def assign(found: list[Concern]) -> Tiers | None:
    if len(found) <= 1:
        return found[0].levels.astype(np.int64) if found else None
    order = np.lexsort([concern.levels for concern in reversed(found)])
    tiers, rises = np.zeros(len(order), np.int64), np.zeros(len(order) - 1, bool)
    for concern in found:
        levels = concern.levels[order]
        rises |= levels[1:] != levels[:-1]
    tiers[order[1:]] = rises.cumsum()
    return tiers


def best(found: list[Concern], rows: Rows) -> Rows:
    """Return the candidates of the lowest tier."""
    if not found:
        return rows
    kept = np.arange(len(rows))
    for concern in found:
        levels = concern.levels[kept]
        kept = kept[levels == levels[levels.argmin()]]
    return rows[kept]


def note(found: list[Concern], place: int) -> str:
    """Say why a candidate is in its tier."""
    return "; ".join(concern.note for concern in found if concern.levels[place])


def first_with_room(found: list[Concern], order: NDArray[np.intp]) -> int:
    """Return the candidate on which Nova's claim is the first to succeed, as far as we can tell."""
    for concern in found:
        if concern.note == FULL:
            return int(order[concern.levels[order].argmin()])
    return int(order[0])


def _against_group(
    fleet: Fleet, request: protocol.Request, candidates: Candidates
) -> Amounts | None:
    if not request.policy:
        return None
    key = bookings.members(request.group)
    floors = {host: floor[key] for host, floor in fleet.bookings.floors.items() if key in floor}
    members = np.maximum(
        fleet.by_row(floors)[candidates.rows], candidates.columns.get("members", 0)
    )
    return members.max() - members if request.policy == "affinity" else members - members.min()


def _rounds_of_builds(fleet: Fleet, candidates: Candidates, limit: int) -> Amounts | None:
    """Once every host is at the limit, each gets as many again."""
    if not limit:
        return None
    builds = candidates.columns.get("builds")
    if busy := {host: count for host, count in fleet.bookings.builds.items() if count >= limit}:
        booked = fleet.by_row(busy)[candidates.rows]
        builds = booked if builds is None else np.maximum(builds, booked)
    return None if builds is None else np.floor(builds / limit)
