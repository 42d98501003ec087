"""Arguments of the commands that work on a fleet and a trace."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from kdqn_daemon.cli import cloud_arguments
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.placement import goals
from nova_kdqn import names

if TYPE_CHECKING:
    from kdqn_daemon.power.limits import Limits
    from kdqn_daemon.report.steps import Terms
    from kdqn_daemon.simulation.cases import Case
    from kdqn_daemon.simulation.replay import Outcome


def between(kind: type, least: float, most: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= (value := kind(text)) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not from {least} to {most}")
        return value

    return number


def add_seed(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument(
        "--seed", type=between(int, 0, 2**32 - 1), default=0, help=f"{purpose} (default: 0)"
    )


def add_case(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--export", metavar="DIRECTORY", help="from kdqn export; it stands for the next three"
    )
    parser.add_argument("--fleet", metavar="CSV", help="the hosts")
    parser.add_argument("--trace", metavar="CSV", help="the VMs")
    parser.add_argument("--usage", metavar="CSV", help="CPU usage; without it vCPUs are fully busy")
    parser.add_argument(
        "--model", metavar="FILE", help="from kdqn train (default: the shipped one)"
    )


def add_takeover(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--takeover",
        type=between(float, 0, 1e12),
        metavar="SECONDS",
        help="leave earlier VMs on the trace's hosts, and count from here with every host powered",
    )


def add_budgets(parser: argparse.ArgumentParser) -> None:
    def numbers(text: str) -> list[int]:
        return [int(between(int, 0, 10**6)(each)) for each in text.split(",")]

    parser.add_argument(
        "--moves-per-day",
        type=numbers,
        metavar="N,...",
        help="also replay with these budgets of moves; 0 for none (default: 50 if the "
        "replay starts from where the VMs were)",
    )


def add_rejected_percent(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rejected-percent",
        type=between(float, 0, 100),
        metavar="P",
        help="the share of requested vCPUs that sleeping hosts may cost (default: 0.1)",
    )


def power_limits(args: argparse.Namespace) -> "Limits":
    from kdqn_daemon.power.limits import Limits

    return Limits() if args.rejected_percent is None else Limits(args.rejected_percent)


def add_terms(parser: argparse.ArgumentParser) -> None:
    add_rejected_percent(parser)
    parser.add_argument(
        "--price-per-kwh",
        type=between(float, 0, 1e9),
        metavar="PRICE",
        help="in any currency, to give the saving in money too",
    )


def terms(args: argparse.Namespace) -> "Terms":
    from kdqn_daemon.report.steps import Terms

    return Terms(power_limits(args), args.price_per_kwh)


def read_case(args: argparse.Namespace, *, take_over: bool = False) -> "Case":
    """Also say what an export could not learn.

    A command with --takeover starts from the hosts of an --export. With take_over, it also does so
    when the files of an export are named one by one.
    """
    from kdqn_daemon.simulation import exports

    if args.export:
        folder = Path(args.export)
        args.fleet = args.fleet or folder / exports.FLEET
        args.trace = args.trace or folder / exports.TRACE
        if (folder / exports.USAGE).exists():
            args.usage = args.usage or folder / exports.USAGE
    if not (args.fleet and args.trace):
        raise KdqnError("Give --export, or both --fleet and --trace")
    takeover = getattr(args, "takeover", None)
    case, notes = exports.read_case(args.fleet, args.trace, args.usage, takeover)
    if notes:
        case = exports.for_replay(case)
        if "takeover" in args and takeover is None and (args.export or take_over):
            case = exports.taken_over(case, notes)
    cloud_arguments.tell(case.gaps)
    return case


def figures(case: "Case", outcome: "Outcome") -> dict[str, float | None]:
    """Return a replay's metrics, and say why any is unknown."""
    from kdqn_daemon.simulation import figures

    found, reasons = figures.of_replay(case, outcome), figures.unknown(case, outcome)
    cloud_arguments.tell(figures.remarks({n: why for n, why in reasons.items() if n in found}))
    return found


STRATEGY_HELP = f"{', '.join(names.STRATEGIES)}, or weights such as energy=2,cost=1"


def strategy(text: str) -> str | goals.Goal:
    if "=" not in text and text not in names.STRATEGIES:
        raise KdqnError(f"{text!r} is no strategy; choose {STRATEGY_HELP}")
    return text if text in names.STRATEGIES else goals.parse(text)
