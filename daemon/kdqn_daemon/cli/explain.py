import argparse
import dataclasses
import datetime
from typing import TYPE_CHECKING, Any

from kdqn_daemon.cli import backends, base, cloud_arguments, wording

if TYPE_CHECKING:
    from kdqn_daemon.actions.explain import Explanation
    from kdqn_daemon.actions.rejections import Diagnosis
    from kdqn_daemon.actions.summary import Account
    from kdqn_daemon.placement.journal import DecisionRecord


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


def _afterwards(account: "Account") -> dict[str, list[str]]:
    moves = [
        f"{_time(each.time)} {each.source} to {each.destination}, {each.state}: {each.reason}"
        + (each.note and f" ({each.note})")
        for each in account.moves
    ]
    shown = {"failed_builds": account.failed_builds, "moves": moves}
    return {name: lines for name, lines in shown.items() if lines}


def _time(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat(timespec="seconds")


def _rejection(found: "Diagnosis") -> dict[str, Any]:
    from kdqn_daemon.fleet import resources

    size = resources.in_words(found.resources)
    return {
        "time": _time(found.time),
        "request": f"{'move' if found.move else 'boot'} of {size}",
        "kind": found.kind,
        "hosts_left": [f"{step.hosts} {step.words}" for step in found.hosts_left],
        "would_help": found.would_help,
    }


def _decision(record: "DecisionRecord", with_predictions: bool) -> dict[str, Any]:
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
        **({"predictions": _predictions(record)} if with_predictions else {}),
        "landed": wording.printable(record.landed.host) if record.landed else "not known",
    }


class Explain(base.ShowOne):
    """Say why a server was placed or moved where it was, or why Nova found no host for it.

    The summary names no host, so that it can be sent to the tenant. Through the API, the
    tenant can ask for it too.

    Examples:
      kdqn explain web-1
      kdqn explain 7b0c7a5e-3f0b-4c53-9d2e-5a1c0e6d8f21 -f value -c summary
    """

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("server", metavar="SERVER", help="the server's name or UUID")
        parser.add_argument(
            "--predictions", action="store_true", help="also show what the model expected"
        )
        cloud_arguments.add_source(parser)

    def take_action(self, args: argparse.Namespace) -> Any:
        from kdqn_daemon.actions import explain
        from kdqn_daemon.api.client import Forbidden

        if args.export:
            return _shown(backends.of_cloud(args).call(explain.exported, args.server), args)
        backend = backends.of_records(args)
        try:
            return _shown(backend.call(explain.explain, args.server), args)
        except Forbidden:
            server = backends.own_server(args, args.server)
            summary = wording.printable(backend.call(explain.for_tenant, server))
            return ("summary", "server"), (summary, str(server))


def _shown(found: "Explanation", args: argparse.Namespace) -> Any:
    account = found.account
    decision, rejection = account.decision, account.rejection
    cloud_arguments.tell(rejection.gaps if rejection else ())
    shown: dict[str, Any] = {"summary": found.summary, "server": account.server}
    if args.formatter in wording.STRUCTURED:
        shown |= {"name": account.name} | (dataclasses.asdict(decision) if decision else {})
        shown["rejection"] = rejection and vars(rejection) | {
            "hosts_left": [step._asdict() for step in rejection.hosts_left]
        }
        shown["moves"] = [
            {k: str(v) if isinstance(v, str) else v for k, v in vars(each).items() if k != "id"}
            for each in account.moves
        ]
        return wording.fields(shown | {"failed_builds": account.failed_builds}, args)
    shown["summary"] = wording.printable(found.summary)
    if rejection:
        shown |= _rejection(rejection)
    elif decision:
        shown |= _decision(decision, args.predictions or "predictions" in args.columns)
    return wording.fields(shown | _afterwards(account), args)
