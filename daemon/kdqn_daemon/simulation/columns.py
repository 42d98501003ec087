"""The optional columns of a fleet and a trace. Most hold the field of the same name."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from kdqn_daemon.files.tables import Table
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.resources import GPU, Extras, Resources
from kdqn_daemon.fleet.server import Server

MAX_NUMA_NODES, MAX_CLASSES = 64, 256
POLICIES = ("anti-affinity", "affinity")
IMMOVABLE = "the trace says that it may not move"


class Form(NamedTuple):
    """How one kind of value is read and written. An empty cell is the field's default."""

    read: Callable[[Table, str], list[Any]]
    write: Callable[[Any], str]


def names(cell: str) -> list[str]:
    return sorted({name.strip() for name in cell.split(";")} - {""}) if cell else []


def _item(name: str) -> str:
    """An aggregate's name may hold the character that separates a list."""
    return name.replace(";", ",")


def _number(value: float) -> str:
    return f"{value:.15g}" if value else ""


def _counts(table: Table, column: str, most: float = 1e12) -> list[int]:
    values = table.numbers(column, blank=0)
    table.require((values % 1 == 0) & (values <= most), column, f"is not a count up to {most:g}")
    return values.astype(int).tolist()


def _flags(table: Table, column: str, blank: bool = False) -> list[bool]:
    words = np.array([cell.lower() for cell in table.text(column)])
    no, yes = (np.isin(words, [n, f"{n}.0", f"{n},0", *w]) for n, *w in _FLAG_WORDS)
    table.require(no | yes | (words == ""), column, "is neither 0 nor 1")
    return (~no if blank else yes).tolist()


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


_FLAG_WORDS = ("0", "no", "false"), ("1", "yes", "true")
TEXT = Form(Table.text, str)
COUNT = Form(_counts, _number)
NUMA_NODES = Form(lambda table, column: _counts(table, column, MAX_NUMA_NODES), _number)
FLAG = Form(_flags, _number)
LIST = Form(lambda table, c: list(map(names, table.text(c))), lambda v: ";".join(map(_item, v)))
AMOUNTS = Form(_amounts, lambda value: ";".join(f"{n}={x:.15g}" for n, x in value.items()))
_HOST_FIELDS = {
    **dict.fromkeys(("zone", "shared_disk", "strategy", "domain"), TEXT),
    **dict.fromkeys(("aggregates", "traits", "cpu_features"), LIST),
    **dict.fromkeys(("max_unit", "reserved", "physical"), AMOUNTS),
    **dict.fromkeys(("huge_pages_mb", "hypervisor_version", "max_servers"), COUNT),
    "numa_nodes": NUMA_NODES,
    "opted_out": FLAG,
}
_SERVER_FIELDS = {
    **dict.fromkeys(
        ("zone", "group", "name", "flavor", "strategy", "app", "held", "opt_out"), TEXT
    ),
    "aggregate": Form(Table.text, _item),
    "numa_nodes": NUMA_NODES,
    "traits": Form(lambda table, column: list(map(tuple, LIST.read(table, column))), LIST.write),
    "huge_pages": FLAG,
}
HOST_COLUMNS = ("gpus", "resources", "numa_cells", *_HOST_FIELDS)
SERVER_COLUMNS = ("gpus", "resources", "policy", "movable", *_SERVER_FIELDS)


def _read(table: Table, fields: dict[str, Form]) -> list[dict[str, Any]]:
    columns = {name: form.read(table, name) for name, form in fields.items() if table.has(name)}
    return [{name: cells[row] for name, cells in columns.items()} for row in range(len(table))]


def _write(value: Host | Server, fields: dict[str, Form]) -> list[str]:
    return [form.write(getattr(value, name)) for name, form in fields.items()]


def _extras(table: Table) -> list[Extras]:
    columns = _counts(table, "gpus", 1e6), _amounts(table, "resources")
    return [
        Extras({GPU: gpus} if gpus else {}, **rest) for gpus, rest in zip(*columns, strict=True)
    ]


def _extra_cells(extras: Resources) -> list[str]:
    others = {name: amount for name, amount in extras.items() if name != GPU}
    return [_number(extras.get(GPU, 0)), AMOUNTS.write(others)]


def equipped(hosts: Sequence[Host], table: Table) -> list[Host]:
    """Return the hosts of a fleet's table with what its optional columns say."""
    columns = _extras(table), NUMA_NODES.read(table, "numa_cells"), _read(table, _HOST_FIELDS)
    return [
        dataclasses.replace(host, capacity=extras.beside(host.size), **fields).with_numa_nodes(
            cells
        )
        for host, extras, cells, fields in zip(hosts, *columns, strict=True)
    ]


def host_row(host: Host) -> list[str]:
    """Return a host's cells of HOST_COLUMNS."""
    totals = {name: amount for name, amount in host.capacity.items() if "@" not in name}
    even = dataclasses.replace(host, capacity=totals).with_numa_nodes(host.numa_node_count).capacity
    extras = {n: x for n, x in Extras.of(host.capacity).items() if n in totals or x != even.get(n)}
    return [*_extra_cells(extras), _number(host.numa_node_count), *_write(host, _HOST_FIELDS)]


def read_servers(table: Table) -> list[Server]:
    """Return them as a Trace keeps them: with no UUID, size or project."""
    if not any(map(table.has, SERVER_COLUMNS)):
        return [Server("", Extras())] * len(table)
    table, places = table.distinct(SERVER_COLUMNS)
    policies = [policy.lower() or POLICIES[0] for policy in table.text("policy")]
    is_known = [policy.removeprefix("soft-") in POLICIES for policy in policies]
    table.require(np.array(is_known), "policy", f"is not one of {', '.join(POLICIES)}")
    columns = _extras(table), policies, _flags(table, "movable", True), _read(table, _SERVER_FIELDS)
    servers = []
    for extras, policy, is_movable, fields in zip(*columns, strict=True):
        if fields.get("group"):
            fields["policy" if policy in POLICIES else "soft_policy"] = policy.removeprefix("soft-")
        if not (is_movable or fields.get("held") or fields.get("opt_out")):
            fields["held"] = IMMOVABLE
        servers.append(Server("", extras, **fields))
    return [servers[place] for place in places]


def server_row(server: Server) -> list[str]:
    """Return a server's cells of SERVER_COLUMNS."""
    policy = server.policy or (server.soft_policy and f"soft-{server.soft_policy}")
    movable = "0" if server.held or server.opt_out else ""
    extras = _extra_cells(Extras.of(server.resources))
    return [*extras, policy, movable, *_write(server, _SERVER_FIELDS)]


def without_size(server: Server) -> Server:
    return server._replace(uuid="", resources=Extras.of(server.resources), project="")


def with_size(server: Server, uuid: str, size: resources.Size, project: str) -> Server:
    asked = Extras(server.resources).beside(size) if server.resources else resources.plain(*size)
    return Server._make((uuid, asked, project, *server[3:]))
