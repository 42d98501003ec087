"""How much room a cloud has, and what the loss of a host would leave without any."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from kdqn_daemon.actions.caller import Caller, Name, Names
from kdqn_daemon.capacity import failover, outlook, trend, what_if
from kdqn_daemon.errors import KdqnError, NotFound
from kdqn_daemon.files.as_object import AS_OBJECT
from kdqn_daemon.fleet import evacuation
from kdqn_daemon.fleet.history import Flavor, History
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Mask
from kdqn_daemon.words import counted

UNCHECKED = "Some extra specs of"  # how that gap begins, in exports too


@dataclasses.dataclass
class Headroom:
    part: str  # a zone, an aggregate or a cluster
    flavor: str
    fits: int
    limited_by: str
    stranded: dict[str, dict[str, int | float]]
    after_failure: Annotated[outlook.Failure, AS_OBJECT] | None
    runs_out_days: Annotated[trend.RunsOut, AS_OBJECT] | None
    unchecked: list[str]


@dataclasses.dataclass
class Exposure:
    name: str  # of the host or the aggregate
    zone: str
    servers: int
    stranded: dict[str, str]  # the servers' names, by UUID


@dataclasses.dataclass
class Evacuation:
    server: str
    name: str
    project: str
    source: str
    destination: str  # empty if it fits nowhere


def gaps_about(history: History, flavors: Sequence[Flavor]) -> list[str]:
    """A History only counts the flavors that it cannot check. Name those that matter here."""
    return [gap for gap in history.gaps if not gap.startswith(UNCHECKED)] + [
        f"The flavor {name} has {', '.join(unseen)}, which cannot be checked, so fewer may fit."
        for name, _, unseen in flavors
        if unseen
    ]


def survey(
    caller: Caller,
    by: Literal["zone", "aggregate", "cluster", "cloud"] = "zone",
    flavors: Names = (),
    without: Names = (),
    add: Annotated[int, Field(ge=0, le=10_000)] = 0,
    like: Name = "",
    days: Annotated[float, Field(ge=0, le=90)] = 30,
) -> list[Headroom]:
    """Count how many more servers of each flavor fit, perhaps without some hosts or with more."""
    if bool(add) != bool(like):
        raise KdqnError("--add and --like go together, as in --add 4 --like kvm9")
    history = caller.source.past(time.time() - days * 86400)
    wanted = [each for each in history.flavors if each.name in (flavors or [each.name])]
    if missing := set(flavors) - {each.name for each in wanted}:
        raise NotFound(f"There is no flavor {min(missing)!r}")
    caller.notes += gaps_about(history, wanted)
    if asleep := sum(host.status == "asleep" for host in history.hosts):
        caller.notes.append(f"This counts the room on {counted(asleep, 'sleeping host')}.")
    growth = trend.Trend(history)
    if growth.days < trend.FEWEST_DAYS:
        why = f"it needs {trend.FEWEST_DAYS} days of history, and there are {growth.days}"
        caller.notes.append(f"The trend is unknown: {why}.")
    fleet = _what_if(caller, history.fleet(), set(without), add, like)
    parts = _clusters(caller, fleet, history, like) if by == "cluster" else outlook.parts(fleet, by)
    found = [
        Headroom(part, flavor.name, *room, failure, runs_out, list(flavor.unseen))
        for part, flavor, room, failure, runs_out in outlook.survey(fleet, wanted, parts, growth)
    ]
    if not found:
        raise KdqnError(f"Nothing to count: there is no flavor, or no host is in any {by}")
    return found


def _clusters(caller: Caller, fleet: Fleet, history: History, like: str) -> dict[str, Mask]:
    from kdqn_daemon.placement.cluster_memory import ClusterMemory

    conf, hosts = caller.conf, history.hosts
    clusters = ClusterMemory(conf.state_path, conf.aggregates.prefix).fit(hosts)
    if like:  # the copies join their model, so that the clusters are today's
        (model,) = [host.uuid for host in hosts if host.name == like]
        (cluster,) = [each for each in clusters if model in each.hosts]
        cluster.hosts.extend(host.uuid for host in fleet.hosts[len(hosts) :])
    return outlook.of_clusters(fleet, clusters)


def _what_if(caller: Caller, fleet: Fleet, without: set[str], add: int, like: str) -> Fleet:
    if held := sum(fleet.counts[row] for row, host in enumerate(fleet.hosts) if host.is_down):
        left = len(evacuation.allow_for_down_hosts(fleet))
        note = (
            f"Hosts that are down hold {counted(held, 'server')}, whose evacuation is allowed for."
        )
        caller.notes.append(note + f" No other host fits {left} of them." * bool(left))
    rows = {host.name: row for row, host in enumerate(fleet.hosts)}
    if missing := {*without, *filter(None, [like])} - rows.keys():
        raise NotFound(f"There is no host {min(missing)!r}")
    if add:
        fleet = what_if.with_more(fleet, rows[like], add)
    if without:
        fleet, homeless = what_if.without(fleet, sorted(rows[name] for name in without))
        if homeless:
            caller.notes.append(f"No other host fits {counted(homeless, 'server')} of those.")
    return fleet


def exposures(caller: Caller, by: Literal["host", "aggregate"] = "host") -> list[Exposure]:
    """List the servers that the loss of each host would leave with no other, the worst first."""
    caller.notes += (history := caller.source.present()).gaps
    losses = (failover.of_hosts if by == "host" else failover.of_aggregates)(history)
    if exposed := sum(bool(loss.stranded) for loss in losses):
        advice = " kdqn rebalance plan --failover makes room." * (by == "host")
        caller.faults.append(f"Losing any of {counted(exposed, by)} strands servers.{advice}")
    return [Exposure(*each[:3], {s.uuid: s.name for s in each.stranded}) for each in losses]


def evacuations(caller: Caller, hosts: Annotated[Names, Field(min_length=1)]) -> list[Evacuation]:
    """List the order in which to evacuate some hosts, and where to. It changes nothing."""
    caller.notes += (history := caller.source.present()).gaps
    steps = failover.steps(history, list(dict.fromkeys(hosts)))
    if left := sum(not step.destination for step in steps):
        caller.faults.append(f"No other host fits {counted(left, 'server')}.")
    return [Evacuation(s.uuid, s.name, s.project, source, to) for s, source, to in steps]
