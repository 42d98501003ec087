"""The figures by which an operator judges a plan. One that cannot be known is None."""

from collections.abc import Sequence

import numpy as np

from kdqn_daemon.fleet import demand, usage
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.rebalancing import room
from kdqn_daemon.rebalancing.draft import NEGLIGIBLE, Draft
from kdqn_daemon.rebalancing.planning_input import PlanningInput

SCARCEST = 3


def scarcest(planning: PlanningInput) -> list[Server]:
    """Return the flavors that are most likely to find no host."""
    totals = planning.free_slots.now(planning.fleet).sum(axis=1)
    pairs = zip(planning.needs, totals, strict=True)
    losses = sorted(((n.lost_vcpus(total), n.flavor) for n, total in pairs), key=lambda p: -p[0])
    return [flavor for lost, flavor in losses[:SCARCEST] if lost > NEGLIGIBLE]


def of(draft: Draft, flavors: Sequence[Server]) -> dict[str, float | None]:
    fleet, is_open = draft.fleet, draft.planning.is_open
    in_use = [host for host, used in zip(fleet.hosts, fleet.in_use, strict=True) if used]
    shares = usage.sizes(fleet.usage.used)[:2] / usage.sizes(fleet.usage.capacity)[:2]
    load = draft.planning.load
    # Where every vCPU has a core, no measurement is needed to tell.
    can_tell = (load.is_known | ~(load.shares_cores(draft.vcpus) | load.is_closed))[is_open].all()
    overloaded = int(np.count_nonzero(draft.overload()[load.is_known] > NEGLIGIBLE))
    return {
        "hosts_in_use": len(in_use),
        "idle_watts_in_use": _total([host.idle_watts for host in in_use]),
        "price_per_hour_in_use": _total([host.price_per_hour for host in in_use]),
        "overloaded_hosts": overloaded if can_tell else None,
        "imbalance": round(shares[:, is_open].std(axis=1).mean(), 4) if is_open.any() else None,
        **{f"places for {demand.describe(each)}": room.count(draft, each) for each in flavors},
    }


def _total(figures: list[float | None]) -> float | None:
    known = [each for each in figures if each is not None]
    return round(sum(known), 2) if len(known) == len(figures) else None
