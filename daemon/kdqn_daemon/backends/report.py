"""A report from the daemons' records."""

import collections
import dataclasses
import time

import sqlalchemy as sa
from oslo_config import cfg

from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.report import content
from kdqn_daemon.simulation import past
from kdqn_daemon.store import decisions, hosts, models, scaling, servers
from kdqn_daemon.store.database import Database

MOST_DECISIONS = 20_000


def _agreement(connection: sa.Connection, records: list[decisions.Record]) -> dict:
    agreed: collections.Counter[str] = collections.Counter()
    total: collections.Counter[str] = collections.Counter()
    for record in records:
        if event := decisions.landing(connection, record):
            total[record["mode"]] += 1
            agreed[record["mode"]] += event.node == record["ranking"][0]["host"]
    return {mode: (agreed[mode], count) for mode, count in total.items()}


def report(conf: cfg.ConfigOpts, days: float, strategy: str | Goal, name: str) -> content.Report:
    since = time.time() - days * 86400
    with Database(conf).reading() as connection:
        inventory = hosts.load(connection)
        usable = [host.facts for host in inventory if host.usable]
        history = servers.running_since(connection, since)
        model = models.load_in_use(connection, conf.placement.model_path)
        usage = list(hosts.busy_shares_since(connection, since))
        records = decisions.since(connection, since, MOST_DECISIONS)
        recorded = {
            "clusters": content.host_map(usable, servers.vcpus_by_node(connection)),
            "goals": [(record["time"], Goal(**record["goal"])) for record in records],
            "agreement": _agreement(connection, records),
            "models": [
                {
                    "model": entry.fingerprint,
                    "trained": time.strftime("%F %R UTC", time.gmtime(entry.created)),
                    "gain": round(entry.gain, 3),
                    "won": entry.won,
                    "in use": entry.fingerprint == model.fingerprint,
                }
                for entry in models.entries(connection)
            ],
            "groups": [
                {"group": group, "paused": row.paused}
                | {key: row.status.get(key) for key in ("state", "size", "wanted", "reason")}
                for group, row in scaling.groups(connection).items()
            ],
        }
    source = f"The daemons' records of the last {days:g} days"
    base = content.Report(source, name, model.fingerprint)
    if history and (fleet := past.fleet_for(inventory, history)):
        base = content.of_replay(past.case_of(fleet, history, since, usage), model, strategy, name)
    return dataclasses.replace(base, source=source, **recorded)  # type: ignore[arg-type]
