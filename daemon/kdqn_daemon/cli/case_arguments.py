"""Arguments of the commands that work on a fleet and a trace."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.placement import goals
from nova_kdqn import names

if TYPE_CHECKING:
    from kdqn_daemon.simulation.cases import Case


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


def add_case(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    parser.add_argument("--fleet", required=required, metavar="CSV", help="the hosts")
    parser.add_argument("--trace", required=required, metavar="CSV", help="the VMs")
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


def read_case(args: argparse.Namespace) -> "Case":
    from kdqn_daemon.simulation import cases

    return cases.read_case(args.fleet, args.trace, args.usage, getattr(args, "takeover", None))


STRATEGY_HELP = f"{', '.join(names.STRATEGIES)}, or weights such as energy=2,cost=1"


def strategy(text: str) -> str | goals.Goal:
    if "=" not in text and text not in names.STRATEGIES:
        raise KdqnError(f"{text!r} is no strategy; choose {STRATEGY_HELP}")
    return text if text in names.STRATEGIES else goals.parse(text)
