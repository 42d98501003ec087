import argparse
from typing import Any

from kdqn_daemon.cli import backends, base, wording


class Hosts(base.Lister):
    """List each host's zone, cluster, allocation, load, watts and state.

    Watts are the BMC's, or else estimated from the load, between the host's idle and peak watts.

    Example:
      kdqn hosts --sort-column memory_pct --sort-descending
    """

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import hosts
        from kdqn_daemon.fleet import resources

        shares = "vcpus_pct", "memory_pct", "disk_pct"
        rows = []
        for host in backends.of_daemon(args).call(hosts.listing):
            used, capacity = host.used, host.capacity
            sizes = zip(resources.size(used), resources.size(capacity), strict=True)
            devices: Any = {
                name: {"used": used[name], "capacity": capacity[name]}
                for name in filter(resources.is_device, capacity)
            }
            if args.formatter not in wording.STRUCTURED:
                devices = ", ".join(
                    f"{used[name]:g} of {capacity[name]:g} {name}" for name in devices
                )
            rows.append(
                [
                    *(host.name, host.zone, host.cluster, host.servers),
                    *(round(100 * part / whole, 1) if whole else None for part, whole in sizes),
                    devices,
                    None if host.load is None else round(100 * host.load, 1),
                    None if host.watts is None else round(host.watts),
                    host.state,
                ]
            )
        columns = ["host", "zone", "cluster", "servers", *shares, "devices", "load_pct"]
        return [*columns, "watts", "state"], rows


class Servers(base.Lister):
    """List a host's servers, the busiest first.

    A server's busy cores are known only with [rebalancing] server_load_query.

    Example:
      kdqn servers kvm12
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("host", metavar="HOST", help="as in kdqn hosts")
        base.add_daemon(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import hosts

        found = backends.of_daemon(args).call(hosts.servers_on, args.host)
        return base.rows(list(hosts.ServerLoad.__annotations__), found)
