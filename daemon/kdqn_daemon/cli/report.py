import argparse

from kdqn_daemon.cli import base, case_arguments
from kdqn_daemon.errors import KdqnError


class Report(base.Command):
    """Write one HTML page: from a replay of an export or a trace, or else from the records.

    Examples:
      kdqn report --export history --out report.html
      kdqn report --days 14 --out report.html
      kdqn report --fleet fleet.csv --trace trace.csv --out report.html
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--out", required=True, metavar="HTML")
        case_arguments.add_case(parser)
        case_arguments.add_takeover(parser)
        parser.add_argument(
            "--strategy", help=f"to replay (default: the daemon's); {case_arguments.STRATEGY_HELP}"
        )
        parser.add_argument(
            "--days",
            type=case_arguments.between(float, 0.01, 3650),
            default=7,
            help="of records (default: 7)",
        )
        case_arguments.add_budgets(parser)
        case_arguments.add_terms(parser)
        base.add_config_file(parser)

    def take_action(self, args: argparse.Namespace) -> None:
        from kdqn_daemon.placement.model import Model
        from kdqn_daemon.report import content, page

        more = args.moves_per_day, case_arguments.terms(args)
        if args.export or (args.fleet and args.trace):
            name = args.strategy or "auto"
            case = case_arguments.read_case(args, take_over=True).shuffled(0)
            strategy = case_arguments.strategy(name)
            report = content.of_replay(case, Model.load(args.model), strategy, name, *more)
        elif args.fleet or args.trace or args.usage or args.model or args.takeover is not None:
            raise KdqnError("A report on a replay needs --export, or both --fleet and --trace")
        else:
            from kdqn_daemon.actions.report import report as from_records

            conf = base.load_config(args)
            name = args.strategy or conf.strategy
            report = from_records(conf, args.days, case_arguments.strategy(name), name, *more)
        page.write(args.out, report)
        print(f"Wrote {args.out}", file=self.app.stdout)
