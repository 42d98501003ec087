import argparse
import time
from pathlib import Path
from typing import Any

from kdqn_daemon.cli import base
from kdqn_daemon.errors import KdqnError


class Export(base.ShowOne):
    """Write a cloud's hosts and server history as fleet.csv and trace.csv, for kdqn compare.

    It only reads, needs an admin's credentials, and needs nothing installed on the cloud.

    Example:
      kdqn export --os-cloud production --days 30 --hide-names history
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("directory", metavar="DIRECTORY", type=Path, help="where to write")
        parser.add_argument(
            "--os-cloud", metavar="NAME", help="entry of clouds.yaml (default: the OS_* variables)"
        )
        parser.add_argument("--days", type=float, default=30, help="how far back (default: 30)")
        parser.add_argument(
            "--hide-names",
            action="store_true",
            help="number the hosts, servers and projects, so that the files can be shared",
        )

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.cloud import connection, history
        from kdqn_daemon.simulation import cases, past

        if not 0 < args.days <= 3650:
            raise KdqnError("--days must be above 0 and at most 3650")
        since = time.time() - args.days * 86400
        found = history.read(connection.from_clouds_yaml(args.os_cloud), since)
        running = [server for server in found.servers if server.ended is None]
        case = past.case_of(past.fleet_for(found.hosts, running), found.servers, since)
        if args.hide_names:
            case = past.without_names(case)
        fleet, trace = args.directory / "fleet.csv", args.directory / "trace.csv"
        cases.write_fleet(fleet, case.fleet)
        cases.write_trace(trace, case.trace)
        ended = int((case.trace.end < float("inf")).sum())
        remarks = found.remarks
        if not ended:
            remarks.append("no deleted server was found; Nova may have archived them")
        if any(None in (h.idle_watts, h.peak_watts, h.price_per_hour) for h in case.fleet):
            remarks.append(f"fill in the watts and prices in {fleet} to compare energy and cost")
        shown = {
            "fleet": str(fleet),
            "trace": str(trace),
            "hosts": len(case.fleet),
            "servers": len(case.trace),
            "deleted": ended,
            "remarks": "\n".join(remarks),
        }
        return list(shown), list(shown.values())
