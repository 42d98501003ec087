"""kdqn maintenance plan, start, status, pause, resume, cancel and done"""

import argparse
from typing import TYPE_CHECKING, Any

from kdqn_daemon.cli import backends, base, case_arguments, cloud_arguments, moving, wording
from kdqn_daemon.words import counted, utc

if TYPE_CHECKING:
    from kdqn_daemon.actions.maintenance import MaintenancePlan, Scope

COUNT = case_arguments.between(int, 1, 100_000)
PLAN_COLUMNS = ("wave", "action", "server", "host", "source", "name", "project")


def _limit(text: str) -> tuple[str, int]:
    pattern, _, count = text.rpartition("=")
    if not pattern:
        raise argparse.ArgumentTypeError("write it as AGGREGATE=N, such as 'rack-*=1'")
    return pattern, int(COUNT(count))


def _add_scope(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("hosts", nargs="*", metavar="HOST", help="as in kdqn hosts")
    parser.add_argument("--all", action="store_true", help="every host")
    parser.add_argument("--zone", default="", help="the hosts of a zone")
    parser.add_argument("--aggregate", default="", help="the hosts of an aggregate")
    parser.add_argument("--hosts-at-once", type=COUNT, default=1, metavar="N", help="default: 1")
    parser.add_argument(
        "--at-most",
        type=_limit,
        action="append",
        default=[],
        metavar="AGGREGATE=N",
        help="hosts at once of each aggregate that matches, such as 'rack-*=1'; may be repeated",
    )
    parser.add_argument(
        "--ignore-opt-outs", action="store_true", help="also move servers that have opted out"
    )


def _scope(args: argparse.Namespace) -> "Scope":
    from kdqn_daemon.actions.maintenance import Scope

    which = tuple(args.hosts), args.all, args.zone, args.aggregate
    scope = Scope(*which, args.hosts_at_once, dict(args.at_most), args.ignore_opt_outs)
    scope.check()
    return scope


def _held_back(plan: "MaintenancePlan") -> list[str]:
    return [
        wording.printable(f"{host} is held back{server and f' by {server}'}: {why}")
        for host, servers in plan.held_back.items()
        for server, why in servers.items()
    ]


class PlanRound(base.Lister):
    """Order hosts in waves for servicing. Exits with 1 if any cannot be emptied. It moves nothing.

    Examples:
      kdqn maintenance plan --all --hosts-at-once 4 --at-most 'rack-*=1'
      kdqn maintenance plan --export history --zone east --out plan.csv
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        _add_scope(parser)
        cloud_arguments.add_source(parser)
        parser.add_argument(
            "--service-minutes",
            type=case_arguments.between(float, 0, 10_000),
            default=15,
            metavar="N",
            help="how long a host is away, for the expected time (default: 15)",
        )
        parser.add_argument("--out", metavar="CSV", help="write every move there")

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import maintenance
        from kdqn_daemon.files import tables

        scope = _scope(args)
        plan = backends.of_cloud(args).call(maintenance.plan, scope)
        self.faults += _held_back(plan)
        rows, lines = list[list[Any]](), list[list[Any]]()
        for number, wave in enumerate(plan.waves, 1):
            hosts, moves, seconds = wave.hosts, wave.moves, wave.seconds
            shown = hosts if args.formatter in wording.STRUCTURED else " ".join(hosts)
            rows.append([number, shown, len(moves), round(seconds / 60 + args.service_minutes)])
            lines += [
                [number, "move", m.server, m.destination, m.source, m.name, m.project]
                for m in moves
            ]
            lines += [[number, "service", "", host, "", "", ""] for host in hosts]
        if args.out:
            tables.write_table(args.out, PLAN_COLUMNS, lines)
        waves, count = counted(len(rows), "wave"), counted(sum(row[2] for row in rows), "move")
        hours = sum(row[3] for row in rows) / 60
        cloud_arguments.tell([f"{waves} and {count}, in about {hours:.1f} hours."])
        return ("wave", "hosts", "moves", "minutes"), rows


class Start(base.Command):
    """Begin a round. The leading daemon carries it out, and plans each wave afresh.

    It first names the servers that would hold their hosts back.

    Example:
      kdqn maintenance start --all --hosts-at-once 4 --reason 'March kernel'
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        _add_scope(parser)
        moving.add_cloud(parser)

    def take_action(self, args: argparse.Namespace) -> None:
        from kdqn_daemon.actions import maintenance

        scope, backend = _scope(args), backends.of_cloud(args)
        cloud_arguments.tell(_held_back(backend.call(maintenance.plan, scope)))
        backend.call(maintenance.start, scope)
        print("The round has begun. kdqn maintenance status follows it.", file=self.app.stdout)


class Status(base.Lister):
    """Show where each host of the round stands. Exits with 1 if it needs attention.

    Example:
      kdqn maintenance status
    """

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import maintenance

        columns = "host", "wave", "state", "since", "note", "round"
        if not (found := backends.of_daemon(args).call(maintenance.status)):
            return columns, []
        members = sorted(found.hosts.values(), key=lambda each: (not each.wave, each.wave or 0))
        return columns, [
            [each.name, each.wave, each.stage, utc(each.since), each.note, found.state]
            for each in members
        ]


class Pause(base.Order):
    """Start no more moves and hand over no more hosts, until the round is resumed.

    Example:
      kdqn maintenance pause --reason 'an incident'
    """

    def take_action(self, args: argparse.Namespace) -> None:
        from kdqn_daemon.actions import maintenance

        backends.of_daemon(args).call(maintenance.pause)


class Resume(base.Order):
    """Go on with the round, after a pause or a failure. A host that failed stays out of service.

    Example:
      kdqn maintenance resume
    """

    def take_action(self, args: argparse.Namespace) -> None:
        from kdqn_daemon.actions import maintenance

        backends.of_daemon(args).call(maintenance.resume)


class Cancel(base.Order):
    """End the round. Hosts that were being drained take servers again; those handed over finish.

    Example:
      kdqn maintenance cancel
    """

    def take_action(self, args: argparse.Namespace) -> None:
        from kdqn_daemon.actions import maintenance

        backends.of_daemon(args).call(maintenance.cancel)


class Done(base.Order):
    """Say that a host has been serviced, or mended. It takes servers once nova-compute reports.

    Example:
      kdqn maintenance done kvm12
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("host", metavar="HOST", help="one that is handed over, or has failed")
        super().add_arguments(parser)

    def take_action(self, args: argparse.Namespace) -> None:
        from kdqn_daemon.actions import maintenance

        backends.of_daemon(args).call(maintenance.hand_back, args.host)
