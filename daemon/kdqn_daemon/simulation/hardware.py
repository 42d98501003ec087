"""The optional columns of a fleet and a trace: zones, groups, cells, devices and traits."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kdqn_daemon.files.tables import Table
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.facts import HostFacts, Server
from kdqn_daemon.fleet.resources import GPU, PCPU, VCPU, Resources, Size

MAX_CELLS, MAX_CLASSES = 64, 256
POLICIES = ("anti-affinity", "affinity")
HOST_COLUMNS = ("zone", "gpus", "numa_cells", "aggregates", "traits", "resources", "max_unit")
SERVER_COLUMNS = (
    *("zone", "gpus", "numa_nodes", "group", "policy"),
    *("aggregate", "traits", "resources", "flavor"),
)


class Needs(NamedTuple):
    """What a VM asks for beside its size."""

    extras: tuple[tuple[str, float], ...] = ()  # classes and amounts
    zone: str = ""
    aggregate: str = ""
    numa_nodes: int = 0
    group: str = ""
    policy: str = ""
    traits: tuple[str, ...] = ()
    flavor: str = ""

    @classmethod
    def of(cls, server: Server, flavor: str) -> "Needs":
        asked = server.resources
        extras = sorted((n, asked[n]) for n in asked.keys() - resources.plain(0, 0, 0) if asked[n])
        return cls._make((tuple(extras), *server[3:], flavor))

    def server(self, uuid: str, size: Size, project: str) -> Server:
        return Server(uuid, _combined(size, dict(self.extras)), project, *self[1:-1])


def _combined(size: Size, extras: Resources) -> dict[str, float]:
    """The size's vCPUs include any dedicated ones."""
    amounts = resources.plain(*size) | dict(extras)
    if PCPU in extras:
        amounts[VCPU] = max(size.vcpus - extras[PCPU], 0)
    return amounts


def with_cells(host: HostFacts, count: int) -> HostFacts:
    """Share a host's CPUs and memory equally among its cells, unless it states their shares."""
    shares = {
        resources.in_cell(name, cell): host.capacity[name] / count
        for cell in range(count)
        for name in resources.IN_CELLS
        if name in host.capacity
    }
    return dataclasses.replace(host, capacity={**shares, **host.capacity})


def cell_count(host: HostFacts) -> int:
    return sum(name.startswith(f"{resources.MEMORY_MB}@") for name in host.capacity)


def names(cell: str) -> list[str]:
    return sorted({name.strip() for name in cell.split(";")} - {""}) if cell else []


def _counts(table: Table, column: str, most: float) -> list[int]:
    values = table.numbers(column, blank=0)
    table.require((values % 1 == 0) & (values <= most), column, f"is not a count up to {most:g}")
    return values.astype(int).tolist()


def _amounts(table: Table, column: str) -> list[dict[str, float]]:
    """Read a column whose cells are written as PCPU=4;CUSTOM_X=1."""
    rows: list[dict[str, float]] = [{} for _ in range(len(table))]
    classes = set()
    for row, cell in enumerate(table.text(column) if table.has(column) else []):
        for part in names(cell):
            name, _, text = (word.strip() for word in part.upper().partition("="))
            try:
                amount = float(text)
            except ValueError:
                amount = math.nan
            if not (name and 0 <= amount < 1e12):
                raise table.error(row, column, f"{part!r} is not CLASS=AMOUNT")
            rows[row][name] = amount
            classes.add(name)
        if len(classes) > MAX_CLASSES:
            raise table.error(row, column, f"the file has over {MAX_CLASSES} classes")
    return rows


def _extras(table: Table) -> list[dict[str, float]]:
    columns = _counts(table, "gpus", 1e6), _amounts(table, "resources")
    return [{GPU: gpus, **rest} if gpus else rest for gpus, rest in zip(*columns, strict=True)]


def equipped(hosts: Sequence[HostFacts], table: Table) -> list[HostFacts]:
    """Return the hosts of a fleet's table with what its optional columns say."""
    columns = _extras(table), _counts(table, "numa_cells", MAX_CELLS), table.text("zone")
    lists = (map(names, table.text(column)) for column in ("aggregates", "traits"))
    return [
        with_cells(
            dataclasses.replace(
                host,
                capacity=_combined(host.size, extras),
                zone=zone,
                aggregates=aggregates,
                traits=traits,
                max_unit=max_unit,
            ),
            cells,
        )
        for host, extras, cells, zone, aggregates, traits, max_unit in zip(
            hosts, *columns, *lists, _amounts(table, "max_unit"), strict=True
        )
    ]


def read_needs(table: Table) -> list[Needs]:
    if not any(map(table.has, SERVER_COLUMNS)):
        return [Needs()] * len(table)
    policies = [policy.lower() or POLICIES[0] for policy in table.text("policy")]
    binding = [policy.removeprefix("soft-") in POLICIES for policy in policies]
    table.require(np.array(binding), "policy", f"is not one of {', '.join(POLICIES)}")
    groups = table.text("group")
    columns = (
        [tuple(sorted(extras.items())) for extras in _extras(table)],
        table.text("zone"),
        table.text("aggregate"),
        _counts(table, "numa_nodes", MAX_CELLS),
        groups,
        [p if group and p in POLICIES else "" for group, p in zip(groups, policies, strict=True)],
        [tuple(names(cell)) for cell in table.text("traits")],
        table.text("flavor"),
    )
    return list(map(Needs._make, zip(*columns, strict=True)))


def _extra_cells(extras: Resources) -> tuple[str, str]:
    others = (f"{name}={amount:.15g}" for name, amount in extras.items() if name != GPU)
    return f"{extras[GPU]:.15g}" if extras.get(GPU) else "", ";".join(others)


def _item(name: str) -> str:
    """An aggregate's name may hold the character that separates a list."""
    return name.replace(";", ",")


def host_cells(host: HostFacts) -> list[str]:
    """Return a host's cells of HOST_COLUMNS."""
    count = cell_count(host)
    extras = {
        name: amount
        for name, amount in host.capacity.items()
        if amount and name not in resources.plain(*host.size)
    }
    totals = {name: amount for name, amount in host.capacity.items() if "@" not in name}
    even = with_cells(dataclasses.replace(host, capacity=totals), count).capacity
    gpus, others = _extra_cells(
        {n: x for n, x in extras.items() if n in totals or x != even.get(n)}
    )
    lists = ";".join(map(_item, host.aggregates)), ";".join(host.traits)
    return [host.zone, gpus, str(count or ""), *lists, others, _extra_cells(host.max_unit)[1]]


def server_cells(needs: Needs) -> list[str]:
    """Return a VM's cells of SERVER_COLUMNS."""
    gpus, others = _extra_cells(dict(needs.extras))
    policy = needs.policy or ("soft-anti-affinity" if needs.group else "")
    rules = needs.group, policy, _item(needs.aggregate), ";".join(needs.traits)
    return [needs.zone, gpus, str(needs.numa_nodes or ""), *rules, others, needs.flavor]
