import argparse
from typing import Any

from kdqn_daemon.cli import base, case_arguments, wording
from kdqn_daemon.errors import KdqnError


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
        parser.add_argument(
            "--power",
            action="store_true",
            help="let empty hosts sleep; implies a takeover, by default at 0",
        )
        case_arguments.add_rejected_percent(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.files import tables
        from kdqn_daemon.placement.model import Model
        from kdqn_daemon.simulation import runs
        from kdqn_daemon.simulation.cases import REJECTED

        strategy, model = case_arguments.strategy(args.strategy), Model.load(args.model)
        if args.rejected_percent is not None and not args.power:
            raise KdqnError("--rejected-percent goes with --power")
        if (args.actions or args.power) and args.takeover is None and not args.export:
            args.takeover = 0.0
        case = case_arguments.read_case(args).shuffled(args.seed)
        power = case_arguments.power_limits(args) if args.power else None
        (outcome,) = runs.play(
            case, model, [runs.Run(strategy, args.moves_per_day, power)]
        ).values()
        hosts = {REJECTED: ""} | {row: host.name for row, host in enumerate(case.fleet)}
        if args.placements:
            rows = zip(case.trace.names, map(hosts.get, outcome.placed), strict=True)
            tables.write_table(args.placements, ["vm", "host"], rows)
        if args.actions:
            done = (
                (time, action, "" if vm is None else case.trace.names[vm], hosts[row])
                for time, action, vm, row in outcome.actions
            )
            tables.write_table(args.actions, ["time", "action", "vm", "host"], done)
        figures = case_arguments.figures(case, outcome)
        if outcome.rejected_gpu_pct is not None:
            figures["rejected_gpu_pct"] = round(outcome.rejected_gpu_pct, 3)
        if args.moves_per_day:
            figures["moves"] = outcome.moves
        if power:
            figures |= {"asleep_hosts": outcome.asleep_hosts, "wakes": outcome.wakes}
        return list(figures), [wording.cell(each, args.formatter) for each in figures.values()]
