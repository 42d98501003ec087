import argparse
import datetime
from typing import Any

from kdqn_daemon.cli import base, wording
from kdqn_daemon.errors import KdqnError


def _ranking(record: dict[str, Any]) -> str:
    lines = []
    for place, host in enumerate(record["ranking"], 1):
        cluster = f" ({host['cluster']})" if host["cluster"] else ""
        note = f": {host['note']}" if host["note"] else ""
        lines.append(f"{place}. {host['host']}{cluster}, score {host['score']:+.2f}{note}")
    return "\n".join(map(wording.printable, lines))


def _predictions(record: dict[str, Any]) -> str:
    hosts = [host["predictions"] for host in record["ranking"][:2]]
    horizons = list(next(iter(hosts[0].values())))
    columns = "".join(f"{horizon:>9}" for horizon in horizons)
    titles = "".join(f"{f'host {n + 1}':>{len(columns)}}" for n in range(len(hosts)))
    lines = [f"{'':12}{titles}", f"{'':12}{columns * len(hosts)}"]
    for objective in hosts[0]:
        values = "".join(f"{host[objective][h]:+9.2f}" for host in hosts for h in horizons)
        lines.append(f"{objective:12}{values}")
    return "\n".join([*lines, "Higher is better; goal x long run decides."])


def _summary(record: dict[str, Any]) -> dict[str, str]:
    when = datetime.datetime.fromtimestamp(record["time"], datetime.UTC)
    size = "{vcpus:g} vCPUs, {memory_mb:g} MB, {disk_gb:g} GB".format_map(record)
    return {
        "server": record["server"],
        "time": when.isoformat(timespec="seconds"),
        "request": f"{'move' if record['move'] else 'boot'} of {size}",
        "mode": record["mode"],
        "strategy": f"{record['strategy']}, from {record['strategy_source']}",
        **({"ignored": record["ignored"]} if record.get("ignored") else {}),
        "goal": record["goal"],
        "goal_reason": record["goal_reason"],
        "model": record["model"],
        "candidates": f"{record['candidates']} offered, {record['searched']} scored",
        "ranking": _ranking(record),
        "predictions": _predictions(record),
        "landed": wording.printable(record["landed"]["host"]) if record["landed"] else "not known",
    }


class Explain(base.ShowOne):
    """Say why a server was placed where it was.

    Example:
      kdqn explain 7b0c7a5e-3f0b-4c53-9d2e-5a1c0e6d8f21
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("server", metavar="SERVER", help="the server's UUID")
        base.add_config_file(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.backends import explain

        record = explain.latest_decision(base.load_config(args), args.server)
        if record is None:
            raise KdqnError(
                f"No decision about {args.server!r}. Give the server's UUID. Forced hosts, "
                "rebuilds, bare metal and boots that Nova decided alone leave no record."
            )
        structured = args.formatter in wording.STRUCTURED
        return wording.fields(record if structured else _summary(record), args)
