import argparse
from typing import Any

from kdqn_daemon.cli import base, cloud_arguments, wording
from kdqn_daemon.words import counted


class Failover(base.CheckingLister):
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
        from kdqn_daemon.capacity import failover

        history = cloud_arguments.history(args)
        if args.hosts:
            steps = failover.steps(history, args.hosts)
            if left := sum(not step.destination for step in steps):
                self.faults.append(f"No other host fits {counted(left, 'server')}.")
            rows = [[s.uuid, s.name, s.project, *hosts] for s, *hosts in steps]
            return ("server", "name", "project", "source", "destination"), rows
        losses = (failover.of_hosts if args.by == "host" else failover.of_aggregates)(history)
        if exposed := sum(bool(loss.stranded) for loss in losses):
            advice = " kdqn rebalance plan --failover makes room." * (args.by == "host")
            self.faults.append(
                f"Losing any of {counted(exposed, args.by)} strands servers.{advice}"
            )

        def shown(servers: list[Any]) -> list[str] | str:
            if args.formatter in wording.STRUCTURED:
                return [each.uuid for each in servers]
            return ", ".join(f"{each.uuid} {each.name}".strip() for each in servers)

        return (args.by, "zone", "servers", "stranded"), [
            [*e[:3], shown(e.stranded)] for e in losses
        ]
