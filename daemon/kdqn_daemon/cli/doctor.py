import argparse
import textwrap
from pathlib import Path
from typing import Any

from kdqn_daemon.cli import base
from kdqn_daemon.errors import KdqnError


class Doctor(base.Lister):
    """Check nova.conf, the socket and the versions, and print the fix for each mistake.

    Run it on a controller. It changes nothing, and exits with 1 if it finds a fault.

    Example:
      kdqn doctor --nova-config /etc/nova/nova.conf --lines
      kdqn doctor --nova-config /etc/nova/nova.conf
    """

    _faulty = 0
    lines = ""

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
        parser.add_argument(
            "--lines",
            action="store_true",
            help="print only the lines for this nova.conf, and only if Nova can load all they name",
        )
        base.add_config_file(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.doctor import checkup, site

        daemon = base.load_config(args)
        found = site.read(args.nova_config, args.nova_python)
        findings = checkup.run(found, daemon, user=args.nova_user, hosts=args.hosts)
        rows = [[check, *finding] for check, finding in findings]
        self._faulty = sum(row[1] == "fault" for row in rows)
        if args.formatter == "table":
            for row in rows:
                if row[-1] == str(found.lines):  # they could not be copied out of a cell
                    self.lines, row[-1] = row[-1], "Use the lines below"
            wrapper = textwrap.TextWrapper(44, break_long_words=False, break_on_hyphens=False)
            rows = [list(map(wrapper.fill, row)) for row in rows]
        return ["check", "result", "problem", "fix"], rows

    def run(self, parsed_args: argparse.Namespace) -> int:
        if parsed_args.lines:
            print(self._checked_lines(parsed_args), file=self.app.stdout)
            return 0
        super().run(parsed_args)
        if self.lines:
            heading = "# Put these in nova.conf, in place of the lines that set the same options."
            print(f"\n{heading}\n{self.lines}", file=self.app.stdout)
        return int(self._faulty > 0)

    def _checked_lines(self, args: argparse.Namespace) -> str:
        from kdqn_daemon.doctor import loading, site

        found = site.read(args.nova_config, args.nova_python)
        if obstacles := [f"{each.problem}. {each.fix}" for each in loading.classes_load(found)]:
            raise KdqnError("\n".join(obstacles))
        for finding in [*loading.removed_filters(found), *loading.nothing_dropped(found)]:
            print(f"As the files are now: {finding.problem}", file=self.app.stderr)
        return str(found.lines)
