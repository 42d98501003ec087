"""A report from the daemons' records."""

import collections
import dataclasses
import time
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from oslo_config import cfg

from kdqn_daemon.actions import histories
from kdqn_daemon.placement.cluster_memory import ClusterMemory
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.journal import DecisionRecord
from kdqn_daemon.report import content, steps
from kdqn_daemon.simulation import past
from kdqn_daemon.store import decisions, models, scaling, servers
from kdqn_daemon.store.database import Database

MOST_DECISIONS = 20_000


def _agreement(connection: sa.Connection, records: list[DecisionRecord]) -> dict:
    agreed: collections.Counter[str] = collections.Counter()
    total: collections.Counter[str] = collections.Counter()
    for record in records:
        if event := decisions.landing(connection, record):
            total[record.mode] += 1
            agreed[record.mode] += event.node == record.ranking[0].host
    return {mode: (agreed[mode], count) for mode, count in total.items()}


def report(
    conf: cfg.ConfigOpts,
    days: float,
    strategy: str | Goal,
    name: str,
    budgets: Sequence[int] | None = None,
    terms: steps.Terms | None = None,
) -> content.Report:
    since = time.time() - days * 86400
    with Database(conf).reading() as connection:
        history = histories.recorded(connection, since)
        usable = [host for host in history.hosts if host.is_usable]
        clusters = ClusterMemory(conf.state_path, conf.aggregates.prefix).fit(usable)
        model = models.load_in_use(connection, conf.placement.model_path)
        usage = list(histories.recorded_usage(connection, history))
        records = decisions.since(connection, since, MOST_DECISIONS)
        steps_on = {
            "DEFAULT": (records[-1].mode if records else conf.mode) == "active",
            "rebalancing": conf.rebalancing.mode == "move",
            "power": conf.power.mode == "sleep",
        }
        recorded: dict[str, Any] = {
            "clusters": content.fillings(usable, clusters, servers.vcpus_by_node(connection)),
            "goals": [(record.time, Goal(**record.goal)) for record in records],
            "taken": frozenset(section for section, is_on in steps_on.items() if is_on),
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
    try:
        case = past.takeover_of(history, usage)
    except past.NothingToReplay:
        pass
    else:
        base = content.of_replay(case.shuffled(0), model, strategy, name, budgets, terms)
    return dataclasses.replace(base, source=source, **recorded)
