"""kdqn scale replay"""

import argparse
import logging
import math
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kdqn_daemon.cli import base
from kdqn_daemon.cli.case_arguments import between
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.scaling.policy import FORECASTERS, MAX_BOOT_MINUTES, PLANNERS, Policy

if TYPE_CHECKING:
    from kdqn_daemon.scaling.recorded import Load

LOG = logging.getLogger(__name__)
DAYS = 15


class Replay(base.ShowOne):
    """Show how the autoscaler would have sized a group for a recorded load.

    The load is a CSV file of times and values, or the history of a Prometheus query. Threshold
    alarms and Kubernetes' HPA are shown beside it, each tuned with hindsight to serve as much.

    Examples:
      kdqn scale replay --load web.csv --per-member 50 --sizes sizes.csv --plot web.png
      kdqn scale replay --query 'rate(http_requests_total[2m])' --per-member 50
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        add, source = parser.add_argument, parser.add_mutually_exclusive_group(required=True)
        source.add_argument("--load", type=Path, metavar="CSV", help="a recorded load")
        source.add_argument("--query", metavar="PROMQL", help="its series add up to the load")
        add("--series", metavar="HEADING", help="which of several series in --load")
        add(
            "--values",
            choices=["load", "total"],
            help="what --load holds; a running total is read as its rise a second",
        )
        add("--prometheus", metavar="URL", help="default: [prometheus] url")
        add("--days", type=between(float, 0.001, 732), help=f"of --query (default: {DAYS})")
        base.add_config_file(parser)
        add(
            "--per-member",
            type=between(float, 1e-9, 1e18),
            default=1.0,
            metavar="LOAD",
            help="how much one member serves, in the load's unit (default: 1)",
        )
        add("--sizes", type=Path, metavar="CSV", help="write minute,size here")
        add("--plot", type=Path, metavar="FILE", help="draw a PNG, SVG or PDF")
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
        from kdqn_daemon.scaling import replay, rivals

        policy = _policy(args)
        load = _load(args)
        run = replay.replay(load.demand, policy)
        if args.plot:
            from kdqn_daemon.scaling import plot

            plot.draw(args.plot, load.demand, run)
        if args.sizes:
            sizes = run.sizes[load.rows].astype(int)
            tables.write_table(args.sizes, ["minute", "size"], zip(load.labels, sizes, strict=True))
        figures = replay.measure(load.demand, run.sizes, policy.boot_minutes)
        for name, rival in rivals.compare(load.demand, policy, figures["unserved_percent"]).items():
            figures |= {f"{name}_{key}": value for key, value in rival.items()}
        shown = [None if math.isnan(value) else round(value, 3) for value in figures.values()]
        return ["minutes", *figures], [len(load.demand), *shown]


def _load(args: argparse.Namespace) -> "Load":
    from kdqn_daemon.scaling import recorded

    if args.load:
        if args.prometheus or args.days:
            raise KdqnError("--prometheus and --days go with --query, not with --load")
        load = recorded.read_load(args.load, args.per_member, args.series, args.values)
    elif args.series or args.values:
        raise KdqnError("--series and --values go with --load, not with --query")
    else:
        from kdqn_daemon.cloud import demand
        from kdqn_daemon.cloud.prometheus import Prometheus

        url, end = args.prometheus, int(time.time() // 60) + 1
        server = Prometheus(url) if url else Prometheus.from_config(base.load_config(args))
        start = end - math.ceil((args.days or DAYS) * 1440)
        demand.QueryCheck().require_load(server, args.query, start, end)
        totals = demand.history(server, args.query, start, end)
        load = recorded.of_minutes(totals / args.per_member, start, args.query)
    if (median := recorded.median(load)) > args.max_size:
        LOG.warning(
            "The median demand is %.3g members, above --max-size. Is --per-member right?", median
        )
    return load


def _policy(args: argparse.Namespace) -> Policy:
    if not 0 <= args.boot_minutes <= MAX_BOOT_MINUTES:
        raise KdqnError(f"--boot-minutes must be from 0 to {MAX_BOOT_MINUTES}")
    if not 1 <= args.min_size <= args.max_size:
        raise KdqnError("--min-size must be at least 1, and no more than --max-size")
    if not 0.001 <= args.unserved_percent <= 50:
        raise KdqnError("--unserved-percent must be from 0.001 to 50")
    for output in filter(None, [args.sizes, args.plot]):
        if args.load and output.resolve() == args.load.resolve():
            raise KdqnError(f"{output} is the load itself; choose another name for the output")
    return Policy(
        min_size=args.min_size,
        max_size=args.max_size,
        boot_minutes=args.boot_minutes,
        unserved_percent=args.unserved_percent,
        forecaster=args.forecaster,
        planner=args.planner,
    )
