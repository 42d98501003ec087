"""Gathers the facts, and runs every check."""

from collections.abc import Iterable, Iterator
from itertools import chain

from oslo_config import cfg

from kdqn_daemon.cloud import connection
from kdqn_daemon.doctor import deployment, filters, installation, loading, roles, survey, weighers
from kdqn_daemon.doctor.findings import Finding, fault
from kdqn_daemon.doctor.site import Site
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.serving import control
from kdqn_daemon.serving.commands import Commands
from kdqn_daemon.serving.messages import DaemonStatus


def _status(*socket_paths: str) -> DaemonStatus | None:
    for path in socket_paths:
        try:
            return control.ask(path, Commands.status)
        except KdqnError:
            continue
    return None


def run(
    site: Site, daemon: cfg.ConfigOpts, *, user: str | None = None, hosts: int | None = None
) -> Iterator[tuple[str, Finding]]:
    """Yield at least one finding for each check, with the check's name."""
    nova = site.nova
    status = _status(nova.kdqn.socket_path, daemon.socket_path)
    counted, aggregates = status.hosts if status else None, None
    candidates: dict[str, int] = {}
    if connection.is_configured(daemon):
        try:
            counted, aggregates, candidates = survey.take(daemon)
            yield "cloud", Finding("ok")
        except KdqnError as error:
            yield "cloud", fault(str(error), "Mend the daemon's [cloud] options")
    checks: dict[str, Iterable[Finding]] = {
        "classes load": chain(loading.removed_filters(site), loading.classes_load(site)),
        "nothing dropped": loading.nothing_dropped(site),
        "weigher loaded": weighers.ours_loaded(site),
        "filter loaded": filters.ours_loaded(site),
        "filter order": filters.ours_in_place(site),
        "stock weighers": weighers.stock_listed(site),
        "server groups": chain(weighers.soft_affinity(site), filters.hard_affinity(site)),
        "weigher roles": roles.listing(site, aggregates or []),
        "multipliers": roles.multipliers(site, aggregates or []),
        "aggregate multipliers": roles.aggregate_multipliers(site, aggregates),
        "candidate limit": deployment.candidate_limit(nova, hosts or counted, candidates),
        "scheduler speed": deployment.host_state_cost(nova),
        "notifications": deployment.notifications(nova, daemon),
        "socket": installation.socket_reachable(nova.kdqn.socket_path, daemon.socket_path, user),
        "versions": installation.versions(site.loaded, status),
        "daemon": deployment.daemon_health(status),
    }
    for name, findings in checks.items():
        for finding in list(findings) or [Finding("ok")]:
            yield name, finding
