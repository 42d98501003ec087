import argparse
import textwrap
from pathlib import Path
from typing import Any

from kdqn_daemon.cli import base


class Doctor(base.Lister):
    """Check nova.conf, the socket and the versions, and print the fix for each mistake.

    Run it on a controller. It changes nothing, and exits with 1 if it finds a fault.

    Example:
      kdqn doctor --nova-config /etc/nova/nova.conf
    """

    faults = 0

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "--nova-config",
            action="append",
            required=True,
            type=Path,
            metavar="FILE",
            help="a file or directory that nova-scheduler reads; repeat it in Nova's order",
        )
        parser.add_argument("--nova-user", metavar="NAME", help="Nova's account (default: nova)")
        parser.add_argument(
            "--nova-python",
            metavar="PROGRAM",
            help="Nova's interpreter (default: that of nova-scheduler on PATH, or else this one)",
        )
        parser.add_argument("--hosts", type=int, help="the fleet's size (default: ask the cloud)")
        base.add_config_file(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.doctor import checkup, nova_config

        findings = checkup.run(
            nova_config.load(args.nova_config),
            base.load_config(args),
            user=args.nova_user,
            python=args.nova_python,
            hosts=args.hosts,
        )
        rows = [[check, *finding] for check, finding in findings]
        self.faults = sum(row[1] == "fault" for row in rows)
        if args.formatter == "table":  # between words only, so that a fix can be copied
            wrapper = textwrap.TextWrapper(44, break_long_words=False, break_on_hyphens=False)
            rows = [list(map(wrapper.fill, row)) for row in rows]
        return ["check", "result", "problem", "fix"], rows

    def run(self, parsed_args: argparse.Namespace) -> int:
        return super().run(parsed_args) or int(self.faults > 0)
