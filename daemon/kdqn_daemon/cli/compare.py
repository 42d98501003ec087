import argparse
from typing import Any

from kdqn_daemon.cli import base, case_arguments
from nova_kdqn import names


class Compare(base.Lister):
    """Replay a trace under each strategy, beside stock Nova and the fixed rules.

    Lower is better, except for density. kWh and cost count empty hosts as powered down.

    Example:
      kdqn compare --fleet fleet.csv --trace trace.csv --strategy auto --strategy energy
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        case_arguments.add_case(parser)
        parser.add_argument(
            "--strategy",
            action="append",
            help=f"may be repeated (default: all); {case_arguments.STRATEGY_HELP}",
        )
        case_arguments.add_seed(parser, "orders the hosts for the strategies, which breaks ties")

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.placement.model import Model
        from kdqn_daemon.simulation import metrics, replay, rules

        chosen = {name: case_arguments.strategy(name) for name in args.strategy or names.STRATEGIES}
        model, case = Model.load(args.model), case_arguments.read_case(args)
        shuffled, rows = case.shuffled(args.seed), []
        for name, strategy in chosen.items():
            outcome = replay.replay(shuffled, replay.Learned(shuffled, model, strategy), name)
            rows.append([f"kdqn {name}", *outcome.metrics.rounded()])
        for name in rules.RULES:
            outcome = replay.replay(case, rules.Fixed(case, name), name)
            rows.append([name, *outcome.metrics.rounded()])
        return ["policy", *metrics.Metrics._fields], rows
