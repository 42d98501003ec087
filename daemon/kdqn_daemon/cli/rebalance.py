"""kdqn rebalance plan and apply"""

import argparse
from typing import Any

from kdqn_daemon.cli import base, case_arguments, cloud_arguments, moving, wording
from kdqn_daemon.errors import KdqnError


class PlanMoves(base.CheckingLister):
    """Say which running servers to move, why, and what that would gain. It moves nothing.

    Examples:
      kdqn rebalance plan --export history --strategy energy
      kdqn rebalance plan --moves 20 --out plan.csv
      kdqn rebalance plan --room-for 4 m1.xlarge --zone east --out plan.csv
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        cloud_arguments.add_source(parser)
        parser.add_argument(
            "--strategy", help=f"{case_arguments.STRATEGY_HELP} (default: the daemon's)"
        )
        parser.add_argument("--model", metavar="FILE", help="default: the one in use")
        parser.add_argument(
            "--moves",
            type=case_arguments.between(int, 1, 10_000),
            metavar="N",
            help="at most (default: what is left of [rebalancing] moves_per_day)",
        )
        parser.add_argument(
            "--headroom-percent",
            type=case_arguments.between(float, 0, 90),
            metavar="P",
            help="kept free on the hosts that stay; 0 also gives up the room to evacuate a host "
            "(default: [rebalancing] headroom_percent)",
        )
        parser.add_argument(
            "--least-gain",
            type=case_arguments.between(float, 0, 1e9),
            metavar="HOURS",
            help="of an idle core, for each GiB copied (default: [rebalancing] least_gain)",
        )
        only = parser.add_mutually_exclusive_group()
        only.add_argument(
            "--failover",
            action="store_true",
            help="only make the room to evacuate any one host, whatever the cost",
        )
        only.add_argument(
            "--room-for",
            nargs=2,
            metavar=("N", "FLAVOR"),
            help="only make room for so many servers of a flavor, whatever the gain",
        )
        parser.add_argument("--zone", default="", help="where that room must be")
        parser.add_argument("--out", metavar="CSV", help="save it for kdqn rebalance apply")

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import planning
        from kdqn_daemon.placement.model import Model
        from kdqn_daemon.rebalancing import saved

        if args.zone and not args.room_for:
            raise KdqnError("--zone goes with --room-for")
        if args.room_for and not (args.room_for[0].isdecimal() and len(args.room_for[0]) < 7):
            raise KdqnError("--room-for takes a number and a flavor, as in --room-for 4 m1.large")
        asked = planning.MoveRequest(
            args.strategy and case_arguments.strategy(args.strategy),
            args.model and Model.load(args.model),
            args.moves,
            args.headroom_percent,
            args.least_gain,
            args.room_for and planning.Room(int(args.room_for[0]), args.room_for[1], args.zone),
            args.failover,
        )
        conf = cloud_arguments.optional_config(args)
        if args.export:
            reading = planning.exported(args.export, conf)
        else:
            reading = planning.Live(conf, cloud_arguments.connect(args, conf)).read()
        self._plan = plan = planning.plan_moves(reading, asked)
        cloud_arguments.tell(plan.notes)
        self.faults += filter(None, [plan.fault])
        if args.out:
            saved.write(args.out, plan.moves)
        return saved.Line._fields, plan.moves

    def produce_output(self, parsed_args: argparse.Namespace, column_names: Any, data: Any) -> int:
        plan = self._plan
        if parsed_args.formatter in wording.STRUCTURED:
            names = ["moves", "before", "after", "shortfalls"]
            whole = [[line._asdict() for line in data], plan.before, plan.after, plan.shortfalls]
            formatter: Any = self.formatter  # these two also print single objects
            formatter.emit_one(names, whole, self.app.stdout, parsed_args)
            return 0
        if parsed_args.formatter != "table":
            cloud_arguments.tell(plan.shortfalls)
            return super().produce_output(parsed_args, column_names, data)
        if data:
            super().produce_output(parsed_args, column_names, data)
        lines = [
            f"{len(data)} moves, which copy {sum(e.memory_gb for e in data):,g} GiB of memory."
        ]
        for name, before in plan.before.items():
            pair = ("unknown" if x is None else f"{x:,g}" for x in (before, plan.after[name]))
            lines.append(f"  {name}: {' -> '.join(pair)}")
        if (plan.after["hosts_in_use"] or 0) < (plan.before["hosts_in_use"] or 0):
            lines.append("An empty host saves nothing until it is powered off.")
        print("\n".join(map(wording.printable, lines + plan.shortfalls)), file=self.app.stdout)
        return 0


class Apply(base.CheckingLister):
    """Carry out a saved plan, checking each move again first. Exits with 1 unless all were made.

    Example:
      kdqn rebalance apply plan.csv
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("plan", metavar="CSV", help="from kdqn rebalance plan --out")
        moving.add_cloud(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions.orders import Orders
        from kdqn_daemon.rebalancing import saved
        from kdqn_daemon.rebalancing.moves import MoveState

        plan = saved.read(args.plan)
        ends = Orders(*moving.arguments(args)).apply(plan)
        if missed := sum(state != MoveState.DONE for state, _ in ends):
            self.faults.append(f"{missed} of {len(plan)} moves were not made.")
        return moving.OUTCOME, [[*line[:3], *end] for line, end in zip(plan, ends, strict=True)]
