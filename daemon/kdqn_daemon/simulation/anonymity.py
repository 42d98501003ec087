"""A history with numbers in place of its names, so that it can be shared."""

import collections
import dataclasses

from kdqn_daemon.fleet.facts import Server
from kdqn_daemon.fleet.history import Flavor, History
from kdqn_daemon.fleet.nodes import Host
from kdqn_daemon.fleet.resources import Resources

CUSTOM = "CUSTOM_"  # other classes and traits are Placement's own


def without_names(history: History) -> History:
    """Equal names stay equal. Hosts keep their UUIDs, which no file holds."""
    aliases = _Aliases()
    stays = [
        stay._replace(server=aliases.server(stay.server), flavor=aliases("flavor-", stay.flavor))
        for stay in history.stays
    ]
    flavors = [
        Flavor(
            aliases("flavor-", name),
            aliases.server(server),
            tuple(sorted({spec.partition(":")[0] for spec in unseen})),
        )
        for name, server, unseen in history.flavors
    ]
    hosts = list(map(aliases.host, history.hosts))
    return dataclasses.replace(history, hosts=hosts, stays=stays, flavors=flavors)


class _Aliases:
    def __init__(self) -> None:
        self._given: dict[str, dict[str, str]] = collections.defaultdict(dict)

    def __call__(self, prefix: str, name: str) -> str:
        given = self._given[prefix]
        return name and given.setdefault(name, f"{prefix}{len(given) + 1}")

    def _custom(self, name: str) -> str:
        sign, prefix, rest = name.partition(CUSTOM)
        return sign + self(CUSTOM, rest) if prefix else name

    def _resources(self, amounts: Resources) -> Resources:
        return {self._custom(name): amount for name, amount in amounts.items()}

    def server(self, server: Server) -> Server:
        return server._replace(
            uuid=self("vm-", server.uuid),
            resources=self._resources(server.resources),
            project=self("project-", server.project),
            zone=self("zone-", server.zone),
            aggregate=self("aggregate-", server.aggregate),
            group=self("group-", server.group),
            traits=tuple(map(self._custom, server.traits)),
        )

    def host(self, host: Host) -> Host:
        facts = dataclasses.replace(
            host.facts,
            name=self("host-", host.facts.name),
            capacity=self._resources(host.facts.capacity),
            zone=self("zone-", host.facts.zone),
            aggregates=sorted(self("aggregate-", name) for name in host.facts.aggregates),
            traits=sorted(map(self._custom, host.facts.traits)),
        )
        return Host(facts, facts.name, "", host.usable, host.numa_cells)
