"""kdqn rebalance plan, apply, list, show, approve and reject"""

import argparse
from typing import TYPE_CHECKING, Any

from kdqn_daemon.cli import backends, base, case_arguments, cloud_arguments, moving, wording
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.words import utc

if TYPE_CHECKING:
    from kdqn_daemon.actions.planning import MovePlan


class _PlanLister(base.Lister):
    """Prints a plan's moves, and then its figures before and after."""

    _plan: "MovePlan"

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


class PlanMoves(_PlanLister):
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
            args.strategy or "",
            args.moves,
            args.headroom_percent,
            args.least_gain,
            args.room_for and planning.Room(int(args.room_for[0]), args.room_for[1], args.zone),
            args.failover,
        )
        backend = backends.of_cloud(args)
        if args.model:
            plan = backend.call(planning.plan_with, asked, Model.load(args.model))
        else:
            plan = backend.call(planning.plan_moves, asked)
        self._plan = plan
        if args.out:
            saved.write(args.out, plan.moves)
        return saved.Line._fields, plan.moves


class Apply(base.Lister):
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
        with moving.order(args, "rebalance apply", f"file {args.plan}") as arguments:
            ends = Orders(*arguments).apply(plan)
            if missed := sum(state != MoveState.DONE for state, _ in ends):
                self.faults.append(f"{missed} of {len(plan)} moves were not made.")
        return moving.OUTCOME, [[*line[:3], *end] for line, end in zip(plan, ends, strict=True)]


class List(base.Lister):
    """List the plans that the daemon has proposed under mode = approve, newest first.

    Example:
      kdqn rebalance list
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        base.add_limit(parser)
        base.add_daemon(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import approval

        return ("plan", "proposed", "expires", "state", "moves", "gain", "note"), [
            [
                *(each.id, utc(each.proposed), utc(each.expires), each.state, len(each.moves)),
                ", ".join(
                    f"{name} {before:,g} -> {after:,g}"
                    for name, before in each.before.items()
                    if (after := each.after[name]) != before and None not in (before, after)
                ),
                each.note,
            ]
            for each in backends.of_daemon(args).call(approval.listing, args.limit)
        ]


def _add_plan(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "plan", type=case_arguments.between(int, 1, 10**15), help="as in kdqn rebalance list"
    )


class Show(_PlanLister):
    """Show the moves of a plan that the daemon has proposed, and what they would gain.

    Example:
      kdqn rebalance show 7
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        _add_plan(parser)
        base.add_daemon(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import approval, planning
        from kdqn_daemon.rebalancing import saved

        found = backends.of_daemon(args).call(approval.show, args.plan)
        cloud_arguments.tell(
            [f"Plan {found.id} is {found.state}{found.note and f': {found.note}'}."]
        )
        self._plan = planning.MovePlan(found.moves, found.before, found.after, found.shortfalls)
        return saved.Line._fields, found.moves


class Approve(base.Order):
    """Let the daemon carry out a plan that it has proposed. It checks the plan again first.

    Example:
      kdqn rebalance approve 7 --reason 'kvm12 is hot'
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        _add_plan(parser)
        super().add_arguments(parser)

    def take_action(self, args: argparse.Namespace) -> None:
        from kdqn_daemon.actions import approval

        backends.of_daemon(args).call(approval.approve, args.plan)


class Reject(Approve):
    """Refuse a proposed plan. Its servers are in no other until it would have expired.

    Example:
      kdqn rebalance reject 7 --reason 'a launch today'
    """

    def take_action(self, args: argparse.Namespace) -> None:
        from kdqn_daemon.actions import approval

        backends.of_daemon(args).call(approval.reject, args.plan)
