import argparse
from pathlib import Path
from typing import Any

from kdqn_daemon.cli import base, case_arguments
from kdqn_daemon.cli.case_arguments import between


class Generate(base.ShowOne):
    """Make up a cloud, and write fleet.csv, trace.csv and, with overcommit, usage.csv.

    Example:
      kdqn generate out/cloud --hosts 50 --days 3 --seed 1
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("folder", type=Path, metavar="FOLDER")
        parser.add_argument("--hosts", type=between(int, 1, 10_000), default=50, help="default: 50")
        parser.add_argument("--days", type=between(float, 0.1, 365), default=3, help="default: 3")
        parser.add_argument(
            "--load",
            type=between(float, 0.05, 2),
            default=0.9,
            help="peak demand over capacity (default: 0.9)",
        )
        parser.add_argument(
            "--overcommit",
            type=between(float, 1, 16),
            default=1,
            help="CPU allocation ratio (default: 1)",
        )
        case_arguments.add_seed(parser, "also draws the kinds of host, flavor and tenant")

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.simulation import cases, workload

        case = workload.generate(
            args.seed, hosts=args.hosts, days=args.days, load=args.load, overcommit=args.overcommit
        )
        cases.write_fleet(args.folder / "fleet.csv", case.fleet)
        cases.write_trace(args.folder / "trace.csv", case.trace, with_usage=case.usage is not None)
        if case.usage is not None:
            cases.write_usage(args.folder / "usage.csv", case.usage)
        return ["folder", "hosts", "vms"], [str(args.folder), len(case.fleet), len(case.trace)]
