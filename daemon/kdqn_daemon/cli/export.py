import argparse
import time
from pathlib import Path
from typing import Any

from kdqn_daemon.cli import base, cloud_arguments
from kdqn_daemon.errors import KdqnError


class Export(base.ShowOne):
    """Write a cloud's hosts, flavors and server history, for kdqn compare, report and capacity.

    It only reads, needs an admin's credentials, and needs nothing installed on the cloud.

    Example:
      kdqn export --os-cloud production --days 30 --prometheus http://127.0.0.1:9090 history
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("directory", metavar="DIRECTORY", type=Path, help="where to write")
        base.add_os_cloud(parser, "the OS_* variables")
        parser.add_argument("--days", type=float, default=30, help="how far back (default: 30)")
        parser.add_argument(
            "--hide-names",
            action="store_true",
            help="put numbers in place of all names, so that the files can be shared",
        )
        parser.add_argument(
            "--prometheus",
            metavar="URL",
            help="has the hosts' CPU load (default: the daemon's [prometheus] url, if it has one)",
        )
        base.add_config_file(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import export
        from kdqn_daemon.cloud import connection
        from kdqn_daemon.simulation import exports

        if not 0 < args.days <= 3650:
            raise KdqnError("--days must be above 0 and at most 3650")
        conf = cloud_arguments.optional_config(args)
        cloud = args.login or connection.from_clouds_yaml(args.os_cloud)
        since = time.time() - args.days * 86400
        history, case = export.read(cloud, conf, since, args.prometheus, args.hide_names)
        exports.write(args.directory, history, case)
        fleet, remarks = args.directory / exports.FLEET, list(case.gaps)
        if case.usage is None:
            remarks.append("There is no CPU usage; --prometheus reads it.")
        if any(None in (h.idle_watts, h.peak_watts, h.price_per_hour) for h in case.fleet):
            remarks.append(f"Fill in the watts and prices in {fleet} to compare energy and cost.")
        shown = {
            "fleet": str(fleet),
            "trace": str(args.directory / exports.TRACE),
            "usage": None if case.usage is None else str(args.directory / exports.USAGE),
            "hosts": len(history.hosts),
            "flavors": len(history.flavors),
            "servers": len(history.by_server),
            "deleted": sum(own[-1].end < float("inf") for own in history.by_server.values()),
            "failed_boots": len(history.rejections),
            "moves_and_resizes": len(history.allocations) - len(history.by_server),
            "remarks": "\n".join(remarks),
        }
        return list(shown), list(shown.values())
