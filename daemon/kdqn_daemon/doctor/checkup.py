"""Gathers the facts, and runs every check."""

from collections.abc import Iterator
from typing import Any

from oslo_config import cfg

from kdqn_daemon.cloud import connection
from kdqn_daemon.doctor import deployment, installation, scheduler
from kdqn_daemon.doctor.findings import Finding, fault
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.serving import control


def _status(*socket_paths: str) -> Any:
    for path in socket_paths:
        try:
            return control.call(path, "status")
        except KdqnError:
            continue
    return None


def _ask_nova(daemon: cfg.ConfigOpts) -> tuple[int, list[Any]]:
    """Return how many hosts there are, and the aggregates."""
    cloud = connection.from_config(daemon)
    with connection.translating("ask Nova"):
        # 2.87 is the last microversion that can count without listing.
        totals = connection.get_json(cloud.compute, "/os-hypervisors/statistics", "2.87")
        aggregates = connection.get_json(cloud.compute, "/os-aggregates", "2.41")
    return totals["hypervisor_statistics"]["count"], aggregates["aggregates"]


def run(
    nova: cfg.ConfigOpts,
    daemon: cfg.ConfigOpts,
    *,
    user: str | None = None,
    python: str | None = None,
    hosts: int | None = None,
) -> Iterator[tuple[str, Finding]]:
    """Yield at least one finding for each check, with the check's name."""
    status = _status(nova.kdqn.socket_path, daemon.socket_path)
    counted, aggregates = status["hosts"] if status else None, None
    if connection.is_configured(daemon):
        try:
            counted, aggregates = _ask_nova(daemon)
            yield "cloud", Finding("ok")
        except KdqnError as error:
            yield "cloud", fault(str(error), "Mend the daemon's [cloud] options")
    checks = {
        "weigher loaded": scheduler.weigher_loaded(nova),
        "filter loaded": scheduler.filter_loaded(nova),
        "filter last": scheduler.filter_last(nova),
        "stock weighers": scheduler.stock_weighers(nova),
        "server groups": scheduler.server_groups(nova),
        "multipliers": scheduler.multipliers(nova),
        "aggregate multipliers": deployment.aggregate_multipliers(nova, aggregates),
        "candidate limit": deployment.candidate_limit(nova, hosts or counted),
        "notifications": deployment.notifications(nova, daemon),
        "socket": installation.socket_reachable(nova.kdqn.socket_path, daemon.socket_path, user),
        "versions": installation.versions(python or installation.nova_python(), status),
        "daemon": deployment.daemon_health(status),
    }
    for name, findings in checks.items():
        for finding in list(findings) or [Finding("ok")]:
            yield name, finding
