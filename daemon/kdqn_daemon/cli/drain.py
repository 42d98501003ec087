import argparse
from typing import Any

from kdqn_daemon.cli import base, moving
from kdqn_daemon.words import counted


class Drain(base.Lister):
    """Disable some hosts and move their servers off them. Exits with 1 if any is left.

    It first names the servers that cannot leave, and why. Ctrl-C cancels the drain.

    Examples:
      kdqn drain kvm12 --dry-run
      kdqn drain kvm12 kvm13
      kdqn drain kvm12 kvm13 --undo
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("hosts", nargs="+", metavar="HOST", help="as in kdqn hosts")
        instead = parser.add_mutually_exclusive_group()
        instead.add_argument("--dry-run", action="store_true", help="only show the plan")
        instead.add_argument(
            "--cancel",
            action="store_true",
            help="move no more servers off them, and return them to service",
        )
        instead.add_argument(
            "--undo", action="store_true", help="cancel, and move their servers back as well"
        )
        parser.add_argument(
            "--ignore-opt-outs",
            action="store_true",
            help="also move servers that have opted out; locked ones still stay",
        )
        moving.add_cloud(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        if args.dry_run:
            action = None
        else:
            action = "drain cancel" if args.cancel else "drain undo" if args.undo else "drain"
        with moving.order(args, action, f"hosts {' '.join(args.hosts)}") as arguments:
            return self._drain(args, *arguments)

    def _drain(self, args: argparse.Namespace, conf: Any, cloud: Any, tell: Any) -> Any:
        from kdqn_daemon.actions import draining
        from kdqn_daemon.rebalancing import saved

        drain = draining.Drain(conf, cloud, tell, args.hosts, not args.ignore_opt_outs)
        if args.cancel:
            drain.cancel()
            return moving.OUTCOME, []
        if args.dry_run:
            draft, left = drain.plan()
            rows = [[*m[:3], "planned", m.reason] for m in saved.lines(draft.fleet, draft.moves)]
        else:
            tried, left = drain.undo() if args.undo else drain.run()
            rows = [
                [each.move.server, each.source_name, each.destination_name, each.state, each.note]
                for each in tried
            ]
        if left:
            verb = "return to" if args.undo else "leave"
            self.faults.append(
                f"{counted(len(left), 'server')} cannot {verb} {', '.join(args.hosts)}."
            )
        return moving.OUTCOME, rows + [
            [each.server, each.host, "", "stays", each.why] for each in left
        ]
