import argparse
from typing import Any

from kdqn_daemon.cli import base, case_arguments, wording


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
        case_arguments.add_takeover(parser)
        parser.add_argument(
            "--actions",
            metavar="CSV",
            help="write what was done, and when, here; implies a takeover, by default at 0",
        )
        parser.add_argument(
            "--moves-per-day",
            type=case_arguments.between(int, 0, 10**6),
            default=0,
            metavar="N",
            help="let the rebalancer move up to this many running VMs in any 24 hours",
        )

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.files import tables
        from kdqn_daemon.placement.model import Model
        from kdqn_daemon.simulation import moving, replay
        from kdqn_daemon.simulation.cases import REJECTED

        strategy, model = case_arguments.strategy(args.strategy), Model.load(args.model)
        if args.actions and args.takeover is None and not args.export:
            args.takeover = 0.0
        case = case_arguments.read_case(args).shuffled(args.seed)
        policy = replay.Learned(case, model, strategy)
        mover = moving.rebalancer(policy.lifecycle, strategy, args.moves_per_day)
        outcome = replay.replay(case, policy, args.strategy, mover)
        hosts = {REJECTED: ""} | {row: host.name for row, host in enumerate(case.fleet)}
        if args.placements:
            rows = zip(case.trace.names, map(hosts.get, outcome.placed), strict=True)
            tables.write_table(args.placements, ["vm", "host"], rows)
        if args.actions:
            done = (
                (each.time, each.action, case.trace.names[each.vm], hosts[each.row])
                for each in outcome.actions
            )
            tables.write_table(args.actions, ["time", "action", "vm", "host"], done)
        figures = case_arguments.figures(case, outcome)
        if outcome.rejected_gpu_pct is not None:
            figures["rejected_gpu_pct"] = round(outcome.rejected_gpu_pct, 3)
        if mover:
            figures["moves"] = outcome.moves
        return list(figures), [wording.cell(each, args.formatter) for each in figures.values()]
