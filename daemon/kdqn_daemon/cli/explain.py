import argparse
import dataclasses
import datetime
import os
from typing import TYPE_CHECKING, Any

from kdqn_daemon.cli import base, cloud_arguments, wording
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.rebalancing import moves
from kdqn_daemon.rebalancing.moves import MoveState, Purpose

if TYPE_CHECKING:
    from kdqn_daemon.actions.explain import Account
    from kdqn_daemon.actions.rejections import Diagnosis
    from kdqn_daemon.placement.journal import DecisionRecord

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


def _ranking(record: "DecisionRecord") -> str:
    lines = []
    for place, host in enumerate(record.ranking, 1):
        cluster = f" ({host.cluster})" if host.cluster else ""
        note = f": {host.note}" if host.note else ""
        lines.append(f"{place}. {host.host}{cluster}, score {host.score:+.2f}{note}")
    return "\n".join(map(wording.printable, lines))


def _predictions(record: "DecisionRecord") -> str:
    hosts = [host.predictions for host in record.ranking[:2]]
    horizons = list(next(iter(hosts[0].values())))
    columns = "".join(f"{horizon:>9}" for horizon in horizons)
    titles = "".join(f"{f'host {n + 1}':>{len(columns)}}" for n in range(len(hosts)))
    lines = [f"{'':12}{titles}", f"{'':12}{columns * len(hosts)}"]
    for objective in hosts[0]:
        values = "".join(f"{host[objective][h]:+9.2f}" for host in hosts for h in horizons)
        lines.append(f"{objective:12}{values}")
    return "\n".join([*lines, "Higher is better; goal x long run decides."])


def _latest_move(record: "Account") -> dict[str, Any] | None:
    """Return it unless something else has happened to the server since."""
    others = [each.time for each in (record.decision, record.rejection) if each]
    made = [
        each
        for each in record.moves
        if each["state"] in (MoveState.SENT, MoveState.DONE, *moves.FAULTS)
    ]
    if not others:
        return (made or record.moves)[-1]
    return (
        made[-1]
        if made and (made[-1]["state"] == MoveState.SENT or made[-1]["time"] >= max(others))
        else None
    )


def _moves(record: "Account") -> dict[str, list[str]]:
    lines = [
        _time(each["time"])
        + " {source} to {destination}, {state}: {reason}".format_map(each)
        + (each["note"] and f" ({each['note']})")
        for each in record.moves
    ]
    return {"moves": lines} if lines else {}


def _sentence(record: "Account") -> str:
    """It can be sent to the tenant, so it names no host."""
    server = f"The server {record.name or record.server}"
    if move := _latest_move(record):
        return f"{server} {MOVED[move['state']]} {PURPOSES[move['purpose']]}."
    if rejection := record.rejection:
        failed = "could not be moved or resized" if rejection.move else "could not be started"
        return f"{server} {failed}, because {rejection.reason}."
    decision = record.decision
    assert decision
    count, landed = decision.candidates, decision.landed
    if count == 1:
        return f"{server} was given the only host that could take it."
    if decision.mode != "active":
        return f"{server} was given one of {count} hosts that could take it, by Nova's usual rules."
    if landed and landed.host != decision.ranking[0].host:
        return f"{server} went to another of {count} hosts, as the first choice could not take it."
    return (
        f"{server} was given the best of {count} hosts that could take it, "
        f"as judged by the {decision.strategy} strategy."
    )


def _time(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat(timespec="seconds")


def _rejection(found: "Diagnosis") -> dict[str, Any]:
    from kdqn_daemon.fleet import resources

    size = resources.in_words(found.resources)
    return {
        "time": _time(found.time),
        "request": f"{'move' if found.move else 'boot'} of {size}",
        "kind": found.kind,
        "hosts_left": ["{hosts} {words}".format_map(step) for step in found.hosts_left],
        "would_help": found.would_help,
    }


def _decision(record: "DecisionRecord") -> dict[str, Any]:
    size = "{vcpus:g} vCPUs, {memory_mb:g} MB, {disk_gb:g} GB".format_map(vars(record))
    return {
        "time": _time(record.time),
        "request": f"{'move' if record.move else 'boot'} of {size}",
        "mode": record.mode,
        "strategy": f"{record.strategy}, from {record.strategy_source}",
        **({"ignored": record.ignored} if record.ignored else {}),
        "goal": record.goal,
        "goal_reason": record.goal_reason,
        "model": record.model,
        "candidates": f"{record.candidates} offered, {record.searched} scored",
        "ranking": _ranking(record),
        "predictions": _predictions(record),
        "landed": wording.printable(record.landed.host) if record.landed else "not known",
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
        if record.rejection:
            cloud_arguments.tell(record.rejection.gaps)
        shown: dict[str, Any] = {"summary": _sentence(record), "server": record.server}
        decision, rejection = record.decision, record.rejection
        if args.formatter in wording.STRUCTURED:
            shown |= {"name": record.name} | (dataclasses.asdict(decision) if decision else {})
            shown |= {"rejection": rejection and vars(rejection), "moves": record.moves}
            return wording.fields(shown, args)
        shown["summary"] = wording.printable(shown["summary"])
        shown |= _rejection(rejection) if rejection else _decision(decision) if decision else {}
        return wording.fields(shown | _moves(record), args)


def _from_cloud(args: argparse.Namespace) -> "Account":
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


def _from_export(args: argparse.Namespace) -> "Account":
    from kdqn_daemon.actions import explain, rejections

    if not (found := rejections.exported(args.export, args.server)):
        raise KdqnError(f"{args.export} has no failed boot of {args.server!r}. Give its UUID.")
    return explain.Account(args.server, None, None, found, [])
