import argparse
from typing import Any

from kdqn_daemon.cli import base, case_arguments


class Replay(base.ShowOne):
    """Place a trace of VMs on a fleet with the daemon's own ranking code.

    Example:
      kdqn replay --fleet fleet.csv --trace trace.csv --strategy energy --placements out.csv
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        case_arguments.add_case(parser)
        parser.add_argument("--strategy", default="auto", help=case_arguments.STRATEGY_HELP)
        case_arguments.add_seed(parser, "orders the hosts, which breaks ties")
        parser.add_argument("--placements", metavar="CSV", help="write each VM's host here")

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.files import tables
        from kdqn_daemon.placement.model import Model
        from kdqn_daemon.simulation import replay
        from kdqn_daemon.simulation.cases import REJECTED

        strategy, model = case_arguments.strategy(args.strategy), Model.load(args.model)
        case = case_arguments.read_case(args).shuffled(args.seed)
        outcome = replay.replay(case, replay.Learned(case, model, strategy), args.strategy)
        if args.placements:
            hosts = ["" if row == REJECTED else case.fleet[row].name for row in outcome.placed]
            rows = zip(case.trace.names, hosts, strict=True)
            tables.write_table(args.placements, ["vm", "host"], rows)
        return outcome.metrics._fields, outcome.metrics.rounded()
