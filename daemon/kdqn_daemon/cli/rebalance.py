"""kdqn rebalance plan and apply"""

import argparse
import dataclasses
from typing import TYPE_CHECKING, Any

from kdqn_daemon.cli import base, case_arguments, cloud_arguments, moving, wording
from kdqn_daemon.errors import KdqnError

if TYPE_CHECKING:
    from oslo_config import cfg

    from kdqn_daemon.actions.planning import Reading
    from kdqn_daemon.fleet.server import Server


class Plan(base.CheckingLister):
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
            "--room-for",
            nargs=2,
            metavar=("N", "FLAVOR"),
            help="only make room for so many servers of a flavor, whatever the gain",
        )
        parser.add_argument("--zone", default="", help="where that room must be")
        parser.add_argument("--out", metavar="CSV", help="save it for kdqn rebalance apply")

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.rebalancing import figures, planner, room, saved
        from kdqn_daemon.rebalancing.draft import Draft

        if args.zone and not args.room_for:
            raise KdqnError("--zone goes with --room-for")
        if args.room_for and not (args.room_for[0].isdecimal() and len(args.room_for[0]) < 7):
            raise KdqnError("--room-for takes a number and a flavor, as in --room-for 4 m1.large")
        conf = cloud_arguments.optional_config(args)
        reading = _read(args, conf)
        history, planning = reading.history, reading.planning_input()
        cloud_arguments.tell(dict.fromkeys([*history.hazards, *history.gaps, *reading.notes]))
        allowed = reading.limits
        if args.moves:
            spent = planning.restraints.spent
            allowed = dataclasses.replace(allowed, moves_per_day=spent + args.moves)
            planning = dataclasses.replace(planning, limits=allowed)
        if (left := allowed.moves_per_day - planning.restraints.spent) <= 0:
            cloud_arguments.tell(["The day's moves are spent. --moves plans more."])
        if args.room_for:
            wanted, flavors = int(args.room_for[0]), [_flavor(reading, args.room_for[1], args.zone)]
            draft = room.room_for(Draft(planning, is_ordered=True), flavors[0], wanted, left)
            if (found := room.count(draft, flavors[0])) < wanted:
                self.faults.append(
                    f"With up to {max(left, 0)} moves, room was found for {found} of the {wanted}."
                )
        else:
            draft, flavors = planner.plan(planning), figures.scarcest(planning)
        self._before, self._after = (figures.of(d, flavors) for d in (Draft(planning), draft))
        lines = saved.lines(draft.fleet, draft.moves)
        if args.out:
            saved.write(args.out, lines)
        return saved.Line._fields, lines

    def produce_output(self, parsed_args: argparse.Namespace, column_names: Any, data: Any) -> int:
        if parsed_args.formatter in wording.STRUCTURED:
            whole = [[line._asdict() for line in data], self._before, self._after]
            formatter: Any = self.formatter  # these two also print single objects
            formatter.emit_one(["moves", "before", "after"], whole, self.app.stdout, parsed_args)
            return 0
        if parsed_args.formatter != "table":
            return super().produce_output(parsed_args, column_names, data)
        if data:
            super().produce_output(parsed_args, column_names, data)
        lines = [
            f"{len(data)} moves, which copy {sum(e.memory_gb for e in data):,g} GiB of memory."
        ]
        for name, before in self._before.items():
            pair = ("unknown" if x is None else f"{x:,g}" for x in (before, self._after[name]))
            lines.append(wording.printable(f"  {name}: {' -> '.join(pair)}"))
        if self._before["hosts_in_use"] != self._after["hosts_in_use"]:
            lines.append("An empty host saves nothing until it is powered off.")
        print("\n".join(lines), file=self.app.stdout)
        return 0


def _read(args: argparse.Namespace, conf: "cfg.ConfigOpts") -> "Reading":
    from kdqn_daemon.actions import planning
    from kdqn_daemon.placement.model import Model

    strategy = args.strategy and case_arguments.strategy(args.strategy)
    model = args.model and Model.load(args.model)
    if args.export:
        reading = planning.exported(args.export, conf)
    else:
        reading = planning.Live(conf, cloud_arguments.connect(args, conf)).read()
    how = reading.how
    return reading._replace(
        how=how._replace(strategy=strategy or how.strategy, model=model or how.model)
    )


def _flavor(reading: "Reading", name: str, zone: str) -> "Server":
    if not (found := [each.server for each in reading.history.flavors if each.name == name]):
        raise KdqnError(f"There is no flavor {name!r}; kdqn capacity lists them")
    if zone and zone not in {host.zone for host in reading.history.hosts}:
        raise KdqnError(f"There is no zone {zone!r}")
    return found[0]._replace(zone=zone)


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
        tried, dropped = Orders(*moving.arguments(args)).apply(plan)
        ends = {each.move.server: (each.state, each.note) for each in tried}
        ends |= {server: (MoveState.SKIPPED, why) for server, why in dropped.items()}
        if missed := sum(state != MoveState.DONE for state, _ in ends.values()):
            self.faults.append(f"{missed} of {len(plan)} moves were not made.")
        return moving.OUTCOME, [[*line[:3], *ends[line.server]] for line in plan]
