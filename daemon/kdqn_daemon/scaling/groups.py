"""The groups to scale, as the operator describes them."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import documents
from kdqn_daemon.files.documents import Section
from kdqn_daemon.scaling.policy import FORECASTERS, MAX_BOOT_MINUTES, PLANNERS, Policy

RESOURCES = ("cpu", "memory", "disk", "bandwidth")
SIZING_KEYS = (
    *("min_size", "max_size", "boot_minutes", "scale_in_minutes", "unserved_percent"),
    *("forecaster", "planner", "steps", "load", "mode"),
)
TARGET_KEYS = ("stack", "resource", "parameter", "signals", "cloud", "region")
LOAD_KEYS = ("weights", "member_query", "total_query", "full", "warm_up_minutes", "past_members")
MAX_SIZE = 100_000


@dataclass(frozen=True)
class Target:
    """Where a group is, and how it is resized: by a parameter, or else by two policies."""

    stack: str
    resource: str
    parameter: str = ""
    signal_out: str = ""
    signal_in: str = ""
    cloud: str = ""  # an entry of clouds.yaml; empty for the daemon's own cloud
    region: str = ""


@dataclass(frozen=True)
class Source:
    """How load is measured. Exactly one of the first three is set."""

    weights: dict[str, float] = field(default_factory=dict)
    member_query: str = ""
    total_query: str = ""
    full: float = 0.8  # the load at which a member counts as fully busy
    warm_up_minutes: float = 5
    past_members: str = ""  # label matchers that also find members that are gone


@dataclass(frozen=True)
class Group:
    target: Target
    source: Source
    policy: Policy
    mode: str = ""  # empty to follow the daemon


def parse_groups(body: str, path: Path | str) -> dict[str, Group | KdqnError]:
    """A fault in one group takes that group's place. A fault in the whole file is raised."""
    listed = documents.parse(body, path, ["groups"]).section("groups")
    groups: dict[str, Group | KdqnError] = {}
    owners: dict[tuple[str, ...], str] = {}
    spellings: dict[str, str] = {}
    for name in listed.names():
        if spellings.setdefault(name.lower(), name) != name:  # MariaDB would take them for one
            raise listed.error(f"differs from {spellings[name.lower()]} only in letter case", name)
        try:
            section = listed.section(listed.name(name, name), [*TARGET_KEYS, *SIZING_KEYS])
            target = _target(section)
            group = restore(target, read_sizing(section))
            owner = owners.setdefault(
                (target.cloud, target.region, target.stack, target.resource), name
            )
            if owner != name:
                raise section.error(f"the group {owner} already scales this resource", "resource")
            groups[name] = group
        except KdqnError as error:
            groups[name if documents.NAME.fullmatch(name) else ascii(name)[:200]] = error
    return groups


def read_sizing(section: Section) -> dict[str, Any]:
    """Read SIZING_KEYS into plain values, which an application stores until restore()."""
    policy = _policy(section)
    return {
        "policy": policy,
        "source": _source(section.section("load", LOAD_KEYS), policy["boot_minutes"]),
        "mode": section.choice("mode", ["active", "shadow"], ""),
    }


def restore(target: Target, sizing: dict[str, Any]) -> Group:
    return Group(target, Source(**sizing["source"]), Policy(**sizing["policy"]), sizing["mode"])


def _target(group: Section) -> Target:
    if group.has("parameter") == group.has("signals"):
        raise group.error("give either `parameter` or `signals`")
    if group.has("region") and not group.has("cloud"):
        raise group.error("needs `cloud` beside it", "region")
    signals = group.section("signals", ["out", "in"])
    return Target(
        stack=group.text("stack"),
        resource=group.text("resource"),
        parameter=group.text("parameter", ""),
        signal_out=signals.text("out") if group.has("signals") else "",
        signal_in=signals.text("in") if group.has("signals") else "",
        cloud=group.text("cloud", ""),
        region=group.text("region", ""),
    )


def _policy(group: Section) -> dict[str, Any]:
    min_size = group.integer("min_size", Policy.min_size, 1, MAX_SIZE)
    steps = group.section("steps", ["above", "below", "out", "in"])
    above = steps.number("above", Policy.step_above, 0.01)
    if (below := steps.number("below", Policy.step_below)) >= above:
        raise steps.error(f"{below:g} must be less than `above`, {above:g}", "below")
    return {
        "min_size": min_size,
        "max_size": group.integer("max_size", minimum=min_size, maximum=MAX_SIZE),
        "boot_minutes": group.integer("boot_minutes", Policy.boot_minutes, 0, MAX_BOOT_MINUTES),
        "scale_in_minutes": group.integer("scale_in_minutes", Policy.scale_in_minutes, 0, 1440),
        "unserved_percent": group.number("unserved_percent", Policy.unserved_percent, 0.001, 50),
        "forecaster": group.choice("forecaster", FORECASTERS, Policy.forecaster),
        "planner": group.choice("planner", PLANNERS, Policy.planner),
        "step_above": above,
        "step_below": below,
        "step_out": steps.number("out", Policy.step_out, 1, 100),
        "step_in": steps.number("in", Policy.step_in, 0, 1),
    }


def _source(load: Section, boot_minutes: int) -> dict[str, Any]:
    given = [key for key in ("weights", "member_query", "total_query") if load.has(key)]
    if len(given) > 1:
        raise load.error(f"give either `{given[0]}` or `{given[1]}`", given[1])
    listed = load.section("weights", RESOURCES)
    weights = {name: listed.number(name, maximum=1) for name in listed.names()}
    if load.has("weights") and not math.isclose(sum(weights.values()), 1, abs_tol=0.011):
        raise load.error(f"they add up to {sum(weights.values()):g}, not 1", "weights")
    by_query = bool(given) and not weights
    if by_query and not load.text(given[0]):
        raise load.error("is empty", given[0])
    return {
        "weights": {name: share for name, share in weights.items() if share}
        if given
        else {"cpu": 1},
        "member_query": load.text("member_query", ""),
        "total_query": load.text("total_query", ""),
        # A query's unit is unknown, so there is no default for what one member can take.
        "full": load.number("full", minimum=1e-9)
        if by_query
        else load.number("full", Source.full, 0.05, 0.95),
        "warm_up_minutes": load.number("warm_up_minutes", boot_minutes, maximum=1440),
        "past_members": load.text("past_members", ""),
    }
