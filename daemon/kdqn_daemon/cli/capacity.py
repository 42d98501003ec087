import argparse
from typing import TYPE_CHECKING, Any

from kdqn_daemon.cli import backends, base, case_arguments, cloud_arguments, wording
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.words import counted

if TYPE_CHECKING:
    from kdqn_daemon.actions.capacity import Headroom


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
        from kdqn_daemon.actions import capacity

        without = {name.strip() for listed in args.without for name in listed.split(",")} - {""}
        what_if = tuple(sorted(without)), args.add or 0, args.like or ""
        found = _backend(args).call(
            capacity.survey, args.by, tuple(args.flavor or ()), *what_if, args.days
        )
        structured = args.formatter in wording.STRUCTURED
        rows = [{args.by: each.part} | _row(each, structured) for each in found]
        return list(rows[0]), [list(row.values()) for row in rows]


def _backend(args: argparse.Namespace) -> backends.Backend:
    if not (args.fleet or args.trace):
        return backends.of_cloud(args)
    if not (args.fleet and args.trace) or args.export or args.os_cloud:
        raise KdqnError("Give both --fleet and --trace, or --export, or a cloud")
    from kdqn_daemon.simulation import exports

    return backends.of_history(args, exports.history_of(args.fleet, args.trace))


def _row(found: "Headroom", structured: bool) -> dict[str, Any]:
    failure, runs_out = found.after_failure, found.runs_out_days
    row = {"flavor": found.flavor, "fits": found.fits, "limited_by": found.limited_by}
    if structured:
        return row | {
            "stranded": found.stranded,
            "after_failure": failure and failure._asdict(),
            "runs_out_days": runs_out and runs_out._asdict(),
            "unchecked": found.unchecked,
        }
    after = f"{failure.fits} without {failure.host}" if failure else ""
    if failure and failure.homeless:
        after += f"\nno room for {failure.homeless} of its servers"
    return row | {
        "flavor": found.flavor + " (at most)" * bool(found.unchecked),
        "stranded": _stranded(found.stranded),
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
