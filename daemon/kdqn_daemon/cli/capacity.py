import argparse
import time
from typing import TYPE_CHECKING, Any

from kdqn_daemon.cli import base, case_arguments, cloud_arguments, wording
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.words import counted

if TYPE_CHECKING:
    from kdqn_daemon.capacity.outlook import Outlook
    from kdqn_daemon.fleet.history import History
    from kdqn_daemon.fleet.state import Fleet
    from kdqn_daemon.fleet.usage import Mask


class Capacity(base.Lister):
    """Count how many more servers of each flavor fit, and say when each will run out.

    Each count is for that flavor alone, and leaves quotas aside.

    Examples:
      kdqn capacity --os-cloud production
      kdqn capacity --export history --by aggregate --flavor m1.large
      kdqn capacity --export history --without kvm1,kvm2 --add 4 --like kvm9
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        cloud_arguments.add_source(parser)
        parser.add_argument("--fleet", metavar="CSV", help="the hosts, in place of an export")
        parser.add_argument("--trace", metavar="CSV", help="the VMs, with a host column")
        parser.add_argument(
            "--by",
            choices=["zone", "aggregate", "cluster", "cloud"],
            default="zone",
            help="default: zone",
        )
        parser.add_argument("--flavor", action="append", help="may be repeated (default: all)")
        parser.add_argument(
            "--without",
            action="append",
            default=[],
            metavar="HOSTS",
            help="what if these hosts, separated by commas, were evacuated and removed",
        )
        parser.add_argument(
            "--add",
            type=case_arguments.between(int, 1, 10_000),
            metavar="N",
            help="what if there were so many more hosts; needs --like",
        )
        parser.add_argument("--like", metavar="HOST", help="the host of which --add makes copies")
        parser.add_argument(
            "--days",
            type=case_arguments.between(float, 0, 90),
            default=30,
            help="of a live cloud's history, for the trend (default: 30)",
        )

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.capacity import outlook, trend

        if bool(args.add) != bool(args.like):
            raise KdqnError("--add and --like go together, as in --add 4 --like kvm9")
        history = _history(args)
        flavors = [each for each in history.flavors if each.name in (args.flavor or [each.name])]
        if missing := set(args.flavor or []) - {each.name for each in flavors}:
            raise KdqnError(f"There is no flavor {min(missing)!r}")
        cloud_arguments.tell(history.gaps)
        if asleep := sum(host.status == "asleep" for host in history.hosts):
            cloud_arguments.tell([f"This counts the room on {counted(asleep, 'sleeping host')}."])
        growth = trend.Trend(history)
        if growth.days < trend.FEWEST_DAYS:
            why = f"it needs {trend.FEWEST_DAYS} days of history, and there are {growth.days}"
            cloud_arguments.tell([f"The trend is unknown: {why}."])
        fleet = _what_if(history.fleet(), args)
        found = outlook.survey(fleet, flavors, _parts(fleet, history, args), growth)
        structured = args.formatter in wording.STRUCTURED
        rows = [{args.by: each.part} | _row(each, structured) for each in found]
        if not rows:
            raise KdqnError(f"Nothing to count: there is no flavor, or no host is in any {args.by}")
        return list(rows[0]), [list(row.values()) for row in rows]


def _history(args: argparse.Namespace) -> "History":
    from kdqn_daemon.simulation import exports

    if args.fleet or args.trace:
        if not (args.fleet and args.trace) or args.export or args.os_cloud:
            raise KdqnError("Give both --fleet and --trace, or --export, or a cloud")
        return exports.history_of(args.fleet, args.trace)
    if args.export:
        return exports.read_history(args.export)
    from kdqn_daemon.actions import histories

    conf = cloud_arguments.optional_config(args)
    return histories.quick(
        cloud_arguments.connect(args, conf), conf, time.time() - args.days * 86400
    )


def _parts(fleet: "Fleet", history: "History", args: argparse.Namespace) -> dict[str, "Mask"]:
    from kdqn_daemon.capacity import outlook

    if args.by != "cluster":
        return outlook.parts(fleet, args.by)
    from kdqn_daemon.placement.cluster_memory import ClusterMemory

    conf = cloud_arguments.optional_config(args)
    hosts = history.hosts
    clusters = ClusterMemory(conf.state_path, conf.aggregates.prefix).fit(hosts)
    if args.add:  # the copies join their model, so that the clusters are today's
        (model,) = [host.uuid for host in hosts if host.name == args.like]
        (cluster,) = [each for each in clusters if model in each.hosts]
        cluster.hosts.extend(host.uuid for host in fleet.hosts[len(hosts) :])
    return outlook.of_clusters(fleet, clusters)


def _what_if(fleet: "Fleet", args: argparse.Namespace) -> "Fleet":
    from kdqn_daemon.capacity import what_if
    from kdqn_daemon.fleet import evacuation

    if held := sum(fleet.counts[row] for row, host in enumerate(fleet.hosts) if host.is_down):
        left = len(evacuation.allow_for_down_hosts(fleet))
        note = (
            f"Hosts that are down hold {counted(held, 'server')}, whose evacuation is allowed for."
        )
        cloud_arguments.tell([note + f" No other host fits {left} of them." * bool(left)])
    rows = {host.name: row for row, host in enumerate(fleet.hosts)}
    names = {name.strip() for listed in args.without for name in listed.split(",")} - {""}
    if missing := {*names, *filter(None, [args.like])} - rows.keys():
        raise KdqnError(f"There is no host {min(missing)!r}")
    if args.add:
        fleet = what_if.with_more(fleet, rows[args.like], args.add)
    if names:
        fleet, homeless = what_if.without(fleet, sorted(rows[name] for name in names))
        if homeless:
            cloud_arguments.tell([f"No other host fits {counted(homeless, 'server')} of those."])
    return fleet


def _row(found: "Outlook", structured: bool) -> dict[str, Any]:
    room, failure, runs_out = found.room, found.failure, found.runs_out
    row = {"flavor": found.flavor.name, "fits": room.fits, "limited_by": room.limit}
    if structured:
        return row | {
            "stranded": room.stranded,
            "after_failure": failure and failure._asdict(),
            "runs_out_days": runs_out and runs_out._asdict(),
            "unchecked": list(found.flavor.unseen),
        }
    after = f"{failure.fits} without {failure.host}" if failure else ""
    if failure and failure.homeless:
        after += f"\nno room for {failure.homeless} of its servers"
    return row | {
        "flavor": found.flavor.name + " (at most)" * bool(found.flavor.unseen),
        "stranded": _stranded(room.stranded),
        "after_failure": after,
        "runs_out": _days(*runs_out) if runs_out else "unknown",
    }


def _stranded(stranded: dict[str, dict[str, float]]) -> str:
    from kdqn_daemon.fleet import resources

    lines = []
    for name, by_limit in stranded.items():
        for limit, amount in sorted(by_limit.items(), key=lambda pair: -pair[1]):
            cause = "in pieces too small" if limit == name else f"by {resources.noun(limit)}"
            lines.append(f"{resources.in_words({name: round(amount)})} {cause}")
    return "\n".join(lines)


def _days(earliest: int | None, latest: int | None) -> str:
    if latest == 0:
        return "now"
    if earliest is None:
        return "not within a year"
    if latest is None:
        return f"in {counted(earliest, 'day')} or more" if earliest else "at any time"
    return f"in {earliest} to {counted(latest, 'day')}"
