"""Prometheus metrics. The worker serves them, so that a scrape never runs beside a ranking."""

import time
from collections.abc import Iterator, Mapping
from math import nan
from typing import Any

import prometheus_client
import sqlalchemy as sa
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.power import changes
from kdqn_daemon.power.changes import PowerState
from kdqn_daemon.rebalancing import limits
from kdqn_daemon.rebalancing.moves import FAULTS, OPEN, MoveState
from kdqn_daemon.rebalancing.rounds import RoundState, Stage
from kdqn_daemon.scaling.resizing import UNWELL, GroupState
from kdqn_daemon.serving.commands import Commands
from kdqn_daemon.serving.messages import DaemonStatus
from kdqn_daemon.store import decisions, hosts, models, power, rounds, scaling, servers, values
from kdqn_daemon.store import moves as stored_moves
from kdqn_daemon.worker.context import Context

BOOT_WINDOW_SECONDS = 900
SETTLING_SECONDS = 10  # a younger server's decision may not be stored yet
COUNTERS = {
    "requests": "Rankings that Nova asked for.",
    "decisions": "Servers for which hosts were ranked.",
    "fallbacks": "Passes that Nova decided alone, counted once it reaches the daemon again.",
    "bad_requests": "Requests refused as malformed, or of another protocol version.",
    "abandoned": "Requests that Nova gave up on before they were answered.",
    "expired": "Pending placements of which no outcome was heard in time.",
    "worker_restarts": "Times that the worker ended, and had to be started again.",
}
GAUGES = {
    "hosts": "Hosts in the inventory.",
    "clusters": "Clusters of hosts.",
    "servers": "Servers known to run.",
    "pending": "Placements with no outcome yet.",
}


def _by_label(family: Any, name: str, text: str, label: str, values: Mapping[Any, float]) -> Metric:
    metric = family(f"kdqn_{name}", text, labels=[label])
    for key, value in values.items():
        metric.add_metric([str(key)], value)
    return metric


def _of_status(status: DaemonStatus) -> Iterator[Metric]:
    settings = {name: getattr(status, name) for name in ("version", "mode", "strategy", "model")}
    yield InfoMetricFamily("kdqn", "The release, settings and model in use.", settings)
    for name, text in COUNTERS.items():
        yield CounterMetricFamily(f"kdqn_{name}", text, status.counters[name])
    for name, text in GAUGES.items():
        yield GaugeMetricFamily(f"kdqn_{name}", text, getattr(status, name))
    for name, who in [("penalised_hosts", "the daemon"), ("buried_hosts", "Nova")]:
        text = f"Hosts that {who} ranks last after a failed build."
        yield GaugeMetricFamily(f"kdqn_{name}", text, len(getattr(status, name)))
    text = "Refused reloads, and edits that wait for a restart."
    yield GaugeMetricFamily("kdqn_configuration_problems", text, len(status.configuration_problems))
    goal = status.goal
    yield _by_label(GaugeMetricFamily, "goal", "The default strategy's weights.", "objective", goal)
    lacking = {objective: objective in status.lacking_inputs for objective in goal}
    text = "1 if some host's load, watts or price is unknown."
    yield _by_label(GaugeMetricFamily, "lacking_inputs", text, "objective", lacking)


def _of_groups(statuses: Mapping[str, Mapping[str, Any]]) -> Iterator[Metric]:
    unwell = sum(status.get("state") in UNWELL for status in statuses.values())
    yield GaugeMetricFamily("kdqn_unwell_groups", "Groups that cannot be scaled.", unwell)
    unmet = {
        name: max(status["demand"] - status["size"], 0)
        for name, status in statuses.items()
        if status.get("demand") is not None and status["state"] != GroupState.SHADOW
    }
    text = "The demand beyond a group's size, in members."
    yield _by_label(GaugeMetricFamily, "group_unmet_demand", text, "group", unmet)


def _of_moves(connection: sa.Connection) -> Iterator[Metric]:
    is_stopped = bool(stored_moves.switches(connection).stopped)
    yield GaugeMetricFamily("kdqn_rebalancer_stopped", "1 if failures stopped it.", is_stopped)
    ended = stored_moves.ended_since(connection, time.time() - limits.DAY)
    states = [each.state for each in (*ended, *stored_moves.under_way(connection))]
    counts = {
        state: states.count(state) for state in (*OPEN, MoveState.DONE, *FAULTS, MoveState.RECORDED)
    }
    text = "Moves that are open, or that ended in the last 24 hours."
    yield _by_label(GaugeMetricFamily, "recent_moves", text, "state", counts)


def _of_hosts(connection: sa.Connection) -> Iterator[Metric]:
    exposed, found = hosts.failover(connection)[0], rounds.latest(connection)
    text = "Hosts whose loss would leave a server with no other."
    yield GaugeMetricFamily("kdqn_exposed_hosts", text, nan if exposed is None else exposed)
    is_stopped = bool(found and found.state == RoundState.STOPPED)
    yield GaugeMetricFamily("kdqn_maintenance_stopped", "1 if a failure stopped it.", is_stopped)
    counts = {stage: len(found.at(stage)) if found and found.is_active else 0 for stage in Stage}
    text = "Hosts in each state of the round that is under way."
    yield _by_label(GaugeMetricFamily, "maintenance_hosts", text, "state", counts)


def _of_power(connection: sa.Connection, is_on: bool) -> Iterator[Metric]:
    present = power.present(connection).values()
    states = [each.state for each in present]
    counts = {state: states.count(state) for state in changes.AWAY}
    text = "Hosts that are asleep, or on their way to sleep or back."
    yield _by_label(GaugeMetricFamily, "power_hosts", text, "state", counts)
    text = "1 for each host that is off, or about to be, to save power."
    metric = GaugeMetricFamily("kdqn_host_asleep", text, labels=["host"])
    for each in present:
        if each.state in changes.OPEN and each.state != PowerState.FAILED:
            metric.add_metric([each.name], 1)
    yield metric
    yield GaugeMetricFamily("kdqn_power_managed", "1 unless [power] mode is off.", is_on)
    last = power.last_plan(connection) if is_on else None
    used = nan if not last or last.allowance_used is None else last.allowance_used
    text = "Four weeks' requested vCPUs that sleep may have cost, over the share allowed."
    yield GaugeMetricFamily("kdqn_power_allowance_used", text, used)


class Exporter:
    """A job, and a collector. Only the job touches the database, which a scrape must outlast."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._stored: list[Metric] = []
        registry = prometheus_client.CollectorRegistry(auto_describe=False)
        registry.register(self)
        address, port = context.conf.metrics.address, context.conf.metrics.port
        try:
            self.server, _ = prometheus_client.start_http_server(port, address, registry)
        except OSError as error:
            raise KdqnError(f"Cannot listen on {address} port {port}: {error.strerror}") from error

    def __call__(self) -> None:
        end = time.time() - SETTLING_SECONDS
        try:
            with self._context.database.reading() as connection:
                leads = self._context.leadership.leads(connection)
                unranked, boots = decisions.unranked_boots(
                    connection, end - BOOT_WINDOW_SECONDS, end
                )
                rejections = servers.rejections_since(connection, end - BOOT_WINDOW_SECONDS)
                groups = scaling.groups(connection)
                of_moves = [*_of_moves(connection), *_of_hosts(connection)]
                is_undone = end - values.get(connection, models.ROLLED_BACK, 0) < limits.DAY
                of_power = list(_of_power(connection, self._context.conf.power.mode != "off"))
        except KdqnError:
            self._stored = []  # unknown, not as before
            raise
        window = f"Servers booted in the last {BOOT_WINDOW_SECONDS // 60} minutes"
        refusals = f"Servers that found no host in the last {BOOT_WINDOW_SECONDS // 60} minutes."
        moves = sum(bool(event.request and event.request.move) for event in rejections)
        rejected = {"boot": len(rejections) - moves, "move": moves}
        self._stored = [
            GaugeMetricFamily("kdqn_leader", "1 if this daemon leads.", leads),
            GaugeMetricFamily("kdqn_recent_boots", f"{window}.", boots),
            GaugeMetricFamily("kdqn_recent_unranked_boots", f"{window} with no ranking.", unranked),
            _by_label(GaugeMetricFamily, "recent_rejections", refusals, "request", rejected),
            *_of_groups({name: row.status for name, row in groups.items()}),
            GaugeMetricFamily("kdqn_model_rolled_back", "1 for a day after that.", is_undone),
            *of_moves,
            *of_power,
        ]

    def collect(self) -> Iterator[Metric]:
        context = self._context
        try:
            status = context.daemon(Commands.status)
        except KdqnError:
            status = None
        yield GaugeMetricFamily("kdqn_serving", "1 if the serving process answers.", bool(status))
        if status:
            yield from _of_status(status)
        text = "1 if the last run of a worker's job succeeded."
        yield _by_label(GaugeMetricFamily, "job_healthy", text, "name", context.healthy.copy())
        text = "Outcomes stored, by the source that told of them first."
        yield _by_label(CounterMetricFamily, "outcomes", text, "source", context.outcomes)
        yield from self._stored
        yield from context.zone_metrics
