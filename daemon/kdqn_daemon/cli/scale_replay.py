"""kdqn scale replay"""

import argparse
import math
from pathlib import Path
from typing import Any

from kdqn_daemon.cli import base
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.scaling.policy import FORECASTERS, MAX_BOOT_MINUTES, PLANNERS, Policy


class Replay(base.ShowOne):
    """Show how the autoscaler would have sized a group for a recorded load.

    The load is a CSV file of minute,demand, where a demand of 1.0 keeps one member fully busy.
    It needs no cloud and no daemon.

    Example:
      kdqn scale replay --load web.csv --boot-minutes 3 --sizes sizes.csv --plot web.png
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--load", required=True, type=Path, metavar="CSV", help="the load")
        parser.add_argument("--sizes", type=Path, metavar="CSV", help="write minute,size here")
        parser.add_argument("--plot", type=Path, metavar="FILE", help="draw a PNG, SVG or PDF")
        options: dict[str, dict[str, Any]] = {
            "boot_minutes": {"type": int, "help": "from asking for a member until it serves"},
            "min_size": {"type": int, "help": "the fewest members"},
            "max_size": {"type": int, "help": "the most members"},
            "unserved_percent": {"type": float, "help": "demand that may find no capacity"},
            "forecaster": {"choices": FORECASTERS, "help": "auto blends the others"},
            "planner": {"choices": PLANNERS, "help": "target tracking, or fixed steps"},
        }
        for name, option in options.items():
            option["help"] += " (default: %(default)s)"
            parser.add_argument(
                f"--{name.replace('_', '-')}", default=getattr(Policy, name), **option
            )

    def take_action(self, args: argparse.Namespace) -> tuple[list[str], list[Any]]:
        from kdqn_daemon.files import tables
        from kdqn_daemon.scaling import replay

        policy = _policy(args)
        load = replay.read_load(args.load)
        run = replay.replay(load.demand, policy)
        if args.plot:
            from kdqn_daemon.scaling import plot

            plot.draw(args.plot, load.demand, run)
        if args.sizes:
            sizes = run.sizes[load.rows].astype(int)
            tables.write_table(args.sizes, ["minute", "size"], zip(load.labels, sizes, strict=True))
        figures = replay.measure(load.demand, run.sizes, policy.boot_minutes)
        shown = [None if math.isnan(value) else round(value, 3) for value in figures.values()]
        return ["minutes", *figures], [len(load.demand), *shown]


def _policy(args: argparse.Namespace) -> Policy:
    if not 0 <= args.boot_minutes <= MAX_BOOT_MINUTES:
        raise KdqnError(f"--boot-minutes must be from 0 to {MAX_BOOT_MINUTES}")
    if not 1 <= args.min_size <= args.max_size:
        raise KdqnError("--min-size must be at least 1, and no more than --max-size")
    if not 0.001 <= args.unserved_percent <= 50:
        raise KdqnError("--unserved-percent must be from 0.001 to 50")
    for output in filter(None, [args.sizes, args.plot]):
        if output.resolve() == args.load.resolve():
            raise KdqnError(f"{output} is the load itself; choose another name for the output")
    return Policy(
        min_size=args.min_size,
        max_size=args.max_size,
        boot_minutes=args.boot_minutes,
        unserved_percent=args.unserved_percent,
        forecaster=args.forecaster,
        planner=args.planner,
    )
