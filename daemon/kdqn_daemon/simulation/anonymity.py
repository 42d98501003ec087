"""A history with numbers in place of its names, so that it can be shared."""

import collections
import dataclasses

from kdqn_daemon.fleet.history import Flavor, History
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.resources import Resources
from kdqn_daemon.fleet.server import Server

CUSTOM = "CUSTOM_"  # other classes and traits are Placement's own


def without_names(history: History) -> History:
    """Equal names stay equal. Hosts keep their UUIDs, which no file holds."""
    aliases, load = _Aliases(), history.load
    return dataclasses.replace(
        history,
        allocations=[e._replace(server=aliases.server(e.server)) for e in history.allocations],
        rejections=[e._replace(server=aliases.server(e.server)) for e in history.rejections],
        flavors=[
            Flavor(
                aliases("flavor-", name),
                aliases.server(server),
                tuple(sorted({spec.partition(":")[0] for spec in unseen})),
            )
            for name, server, unseen in history.flavors
        ],
        hosts=list(map(aliases.host, history.hosts)),
        load=load
        and load._replace(servers={aliases("vm-", s): x for s, x in load.servers.items()}),
    )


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
            name="",
            flavor=self("flavor-", server.flavor),
            app=self("app-", server.app),
        )

    def host(self, host: Host) -> Host:
        return dataclasses.replace(
            host,
            name=self("host-", host.name),
            capacity=self._resources(host.capacity),
            reserved=self._resources(host.reserved),
            zone=self("zone-", host.zone),
            aggregates=sorted(self("aggregate-", name) for name in host.aggregates),
            traits=sorted(map(self._custom, host.traits)),
            shared_disk=self("disk-", host.shared_disk),
            domain=self("domain-", host.domain),
        )
