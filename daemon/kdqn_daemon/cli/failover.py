import argparse
from typing import Any

from kdqn_daemon.cli import backends, base, cloud_arguments, wording


class Failover(base.Lister):
    """Name the servers that the loss of a host would leave with no other. Exits with 1 if any.

    Given hosts, it lists the order and destinations of their evacuation. It changes nothing.

    Examples:
      kdqn failover
      kdqn failover --export history --by aggregate
      kdqn failover kvm12
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("hosts", nargs="*", metavar="HOST", help="hosts that have died")
        parser.add_argument(
            "--by",
            choices=["host", "aggregate"],
            default="host",
            help="what is lost at one time (default: host)",
        )
        cloud_arguments.add_source(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import capacity

        backend = backends.of_cloud(args)
        if args.hosts:
            steps = backend.call(capacity.evacuations, tuple(args.hosts))
            return base.rows(list(capacity.Evacuation.__annotations__), steps)

        def shown(servers: dict[str, str]) -> list[str] | str:
            if args.formatter in wording.STRUCTURED:
                return list(servers)
            return ", ".join(f"{uuid} {name}".strip() for uuid, name in servers.items())

        return (args.by, "zone", "servers", "stranded"), [
            [each.name, each.zone, each.servers, shown(each.stranded)]
            for each in backend.call(capacity.exposures, args.by)
        ]
