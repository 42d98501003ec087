"""The reserve by cluster: which hosts can stand in for each other, and what each keeps awake."""

import collections
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Mask
from kdqn_daemon.placement import cluster_labels
from kdqn_daemon.power import changes
from kdqn_daemon.power.changes import Change, PowerState

Labels = Mapping[str, str]  # of each host's cluster, by its UUID


class Row(NamedTuple):
    zone: str
    cluster: str
    hosts: int
    in_use: int
    empty: int  # and awake
    asleep: int  # or on the way to sleep or back
    reason: str  # for the empty ones


def pools(fleet: Fleet, labels: Labels) -> Iterator[tuple[str, Mask]]:
    """Yield a name for each set of hosts that needs spares of its own, and those hosts.

    A zone's clusters share their spares, unless they differ in devices or dedicated CPUs. Only
    the clusters know of PCI devices that are not in Placement.
    """
    extras = {label: cluster_labels.extras(label) for label in {"", *labels.values()}}
    kinds = np.array([extras[labels.get(host.uuid, "")] for host in fleet.hosts], str)
    for zone, kind in sorted({(h.zone, str(k)) for h, k in zip(fleet.hosts, kinds, strict=True)}):
        name = f"{zone or 'the cloud'} needs a spare {kind and f'{kind} '}host"
        yield name, fleet.having("zone", zone) & (kinds == kind)


def by_cluster(
    fleet: Fleet, labels: Labels, present: Mapping[str, Change], kept: Mapping[str, str]
) -> list[Row]:
    """kept says why each empty host is awake. Hosts that someone else has disabled are left out."""
    members = collections.defaultdict(list)
    for host, is_used in zip(fleet.hosts, fleet.in_use.tolist(), strict=True):
        if host.uuid not in fleet.disabled:
            state = present[host.uuid].state if host.uuid in present else PowerState.AWAKE
            use = "in use" if is_used else "asleep" if state in changes.AWAY else "empty"
            if state != PowerState.FAILED:
                members[host.zone, labels.get(host.uuid, "")].append((host.uuid, use))
    rows = []
    for (zone, label), hosts in sorted(members.items()):
        uses = [use for _, use in hosts]
        in_use, empty, asleep = map(uses.count, ("in use", "empty", "asleep"))
        reasons = collections.Counter(kept[uuid] for uuid, _ in hosts if uuid in kept)
        reason = "; ".join(f"{count}: {why}" for why, count in reasons.most_common(3))
        rows.append(Row(zone, label, len(hosts), in_use, empty, asleep, reason))
    return rows
