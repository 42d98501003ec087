import argparse
import datetime
import os
from typing import Any

from kdqn_daemon.cli import base, cloud_arguments, wording
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.rebalancing import moves
from kdqn_daemon.rebalancing.moves import MoveState, Purpose

MOVED = {
    MoveState.WAITING: "is about to be moved to another host",
    MoveState.SENT: "is being moved to another host",
    MoveState.DONE: "was moved to another host while it ran,",
    **dict.fromkeys(moves.FAULTS, "could not be moved to another host. The move was"),
    **dict.fromkeys(
        [MoveState.SKIPPED, MoveState.CANCELLED, MoveState.RECORDED],
        "was not moved, though a move was planned",
    ),
}
PURPOSES = {
    Purpose.CONSOLIDATE: "to let the cloud run on fewer hosts",
    Purpose.ROOM: "to make room for other servers",
    Purpose.RELIEVE: "to ease the load on its host",
    Purpose.MEND: "to keep the policy of its server group",
    Purpose.DRAIN: "to empty its host for maintenance",
    Purpose.ORDERED: "at an operator's request",
}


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


def _latest_move(record: dict[str, Any]) -> dict[str, Any] | None:
    """Return it unless something else has happened to the server since."""
    others = [each["time"] for each in (record, record["rejection"] or {}) if "time" in each]
    made = [
        each
        for each in record["moves"]
        if each["state"] in (MoveState.SENT, MoveState.DONE, *moves.FAULTS)
    ]
    if not others:
        return (made or record["moves"])[-1]
    return (
        made[-1]
        if made and (made[-1]["state"] == MoveState.SENT or made[-1]["time"] >= max(others))
        else None
    )


def _moves(record: dict[str, Any]) -> dict[str, list[str]]:
    lines = [
        _time(each["time"])
        + " {source} to {destination}, {state}: {reason}".format_map(each)
        + (each["note"] and f" ({each['note']})")
        for each in record["moves"]
    ]
    return {"moves": lines} if lines else {}


def _sentence(record: dict[str, Any]) -> str:
    """It can be sent to the tenant, so it names no host."""
    server = f"The server {record['name'] or record['server']}"
    if move := _latest_move(record):
        return f"{server} {MOVED[move['state']]} {PURPOSES[move['purpose']]}."
    if rejection := record["rejection"]:
        failed = "could not be moved or resized" if rejection["move"] else "could not be started"
        return f"{server} {failed}, because {rejection['reason']}."
    count, landed = record["candidates"], record["landed"]
    if count == 1:
        return f"{server} was given the only host that could take it."
    if record["mode"] != "active":
        return f"{server} was given one of {count} hosts that could take it, by Nova's usual rules."
    if landed and landed["host"] != record["ranking"][0]["host"]:
        return f"{server} went to another of {count} hosts, as the first choice could not take it."
    return (
        f"{server} was given the best of {count} hosts that could take it, "
        f"as judged by the {record['strategy']} strategy."
    )


def _time(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat(timespec="seconds")


def _rejection(record: dict[str, Any]) -> dict[str, Any]:
    from kdqn_daemon.fleet import resources

    found = record["rejection"]
    size = resources.in_words(found["resources"])
    return {
        "server": record["server"],
        "time": _time(found["time"]),
        "request": f"{'move' if found['move'] else 'boot'} of {size}",
        "kind": found["kind"],
        "hosts_left": ["{hosts} {words}".format_map(step) for step in found["hosts_left"]],
        "would_help": found["would_help"],
    }


def _decision(record: dict[str, Any]) -> dict[str, Any]:
    size = "{vcpus:g} vCPUs, {memory_mb:g} MB, {disk_gb:g} GB".format_map(record)
    return {
        "server": record["server"],
        "time": _time(record["time"]),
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
    """Say why a server was placed or moved where it was, or why Nova found no host for it.

    The summary names no host, so that it can be sent to the tenant.

    Examples:
      kdqn explain web-1
      kdqn explain 7b0c7a5e-3f0b-4c53-9d2e-5a1c0e6d8f21 -f value -c summary
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("server", metavar="SERVER", help="the server's name or UUID")
        cloud_arguments.add_source(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        record = _from_export(args) if args.export else _from_cloud(args)
        if record["rejection"]:
            cloud_arguments.tell(record["rejection"]["gaps"])
        sentence = _sentence(record)
        if args.formatter in wording.STRUCTURED:
            return wording.fields({"summary": sentence} | record, args)
        sentence = wording.printable(sentence)
        shown = {"server": record["server"]}
        if record["rejection"] or "ranking" in record:
            shown = _rejection(record) if record["rejection"] else _decision(record)
        return wording.fields({"summary": sentence} | shown | _moves(record), args)


def _from_cloud(args: argparse.Namespace) -> dict[str, Any]:
    from kdqn_daemon.actions import explain
    from kdqn_daemon.cloud import connection

    conf = cloud_arguments.optional_config(args) if args.os_cloud else base.load_config(args)
    has_login = args.os_cloud or os.environ.keys() & {"OS_CLOUD", "OS_AUTH_URL"}
    has_cloud = has_login or connection.is_configured(conf)
    cloud = cloud_arguments.connect(args, conf) if has_cloud else None
    if record := explain.account(conf, cloud, args.server):
        return record
    advice = "" if cloud else " Give the server's UUID, or --os-cloud to look up a name."
    raise KdqnError(
        f"No decision about {args.server!r}.{advice} Forced hosts, rebuilds, bare metal and "
        "boots that Nova decided alone leave no record."
    )


def _from_export(args: argparse.Namespace) -> dict[str, Any]:
    from kdqn_daemon.actions import rejections

    if not (found := rejections.exported(args.export, args.server)):
        raise KdqnError(f"{args.export} has no failed boot of {args.server!r}. Give its UUID.")
    return {"server": args.server, "name": None, "rejection": found, "moves": []}
