import argparse
from typing import Any

from kdqn_daemon.cli import backends, base, wording

NAMES_SHOWN = 4


class Clusters(base.Lister):
    """List the clusters of hosts, with each one's mean capacity.

    Example:
      kdqn clusters -f json
    """

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import status

        sizes, rows = ("vcpus", "memory_mb", "disk_gb"), []
        for cluster in backends.of_daemon(args).call(status.clusters):
            members: Any = sorted(cluster.names)
            if args.formatter not in wording.STRUCTURED:
                shown = members[:NAMES_SHOWN] if args.formatter == "table" else members
                members = wording.printable(", ".join(shown)) + ", ..." * (shown != members)
            means = [round(getattr(cluster, size)) for size in sizes]
            rows.append([cluster.label, len(cluster.hosts), *means, members])
        return ["cluster", "hosts", *sizes, "members"], rows
