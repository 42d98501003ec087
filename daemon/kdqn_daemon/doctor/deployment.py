"""Checks of nova.conf against the daemon and the cloud."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from oslo_config import cfg

from kdqn_daemon.doctor import scheduler
from kdqn_daemon.doctor.findings import Finding, fault, skipped, warning


def candidate_limit(nova: cfg.ConfigOpts, hosts: int | None) -> Iterator[Finding]:
    limit = nova.scheduler.max_placement_results
    if not hosts:
        yield skipped("The number of hosts is unknown", "Configure [cloud], or give --hosts")
    elif limit < hosts:
        yield fault(
            f"Placement offers at most {limit} of the {hosts} hosts, and always the same ones",
            f"Set [scheduler] max_placement_results = {2 * hosts}",
        )


def notifications(nova: cfg.ConfigOpts, daemon: cfg.ConfigOpts) -> Iterator[Finding]:
    ours = daemon.notifications
    fixes = []
    if not {"messaging", "messagingv2"} & set(nova.oslo_messaging_notifications.driver):
        fixes.append("[oslo_messaging_notifications] driver = messagingv2")
    if nova.notifications.notification_format not in ("versioned", "both"):
        fixes.append("[notifications] notification_format = both")
    if ours.topic not in (topics := nova.notifications.versioned_notifications_topics):
        listed = ",".join([*topics, ours.topic])
        fixes.append(f"[notifications] versioned_notifications_topics = {listed}")
    fix = f"On every Nova service, set {' and '.join(fixes)}"
    if not ours.transport_url:
        listen = "Set [notifications] transport_url for the daemon"
        problem = "Notifications are off, so outcomes come late, or without [cloud] never"
        yield warning(problem, f"{listen}. {fix}" if fixes else listen)
    elif fixes:
        yield fault("The daemon listens for notifications that Nova does not send", fix)
    elif ours.exchange != nova.control_exchange:
        fix = f"Set [notifications] exchange = {nova.control_exchange} for the daemon"
        yield fault("The daemon listens on an exchange that Nova does not use", fix)


def aggregate_multipliers(
    nova: cfg.ConfigOpts, aggregates: Sequence[Mapping[str, Any]] | None
) -> Iterator[Finding]:
    if aggregates is None:
        yield skipped("The aggregates could not be read", "Configure [cloud] for the daemon")
        return
    usual = scheduler.rival_multipliers(nova)
    for aggregate in aggregates:
        overrides = {
            name: pull
            for name in usual.keys() & aggregate["metadata"].keys()
            if (pull := _pull(aggregate["metadata"][name])) is not None
        }
        if overrides and aggregate["hosts"]:
            where = f"In aggregate {aggregate['name']!r}, "
            yield from scheduler.outvoted(nova, usual | overrides, where)


def _pull(text: str) -> float | None:
    try:
        value = abs(float(text))
    except ValueError:
        return None  # Nova then uses nova.conf
    return math.inf if math.isnan(value) else value  # Nova accepts NaN, and it spoils the order


def daemon_health(status: Mapping[str, Any] | None) -> Iterator[Finding]:
    if status is None:
        yield skipped("The daemon's admin socket did not answer", "Run as its user, or as root")
        return
    for job, note in status["notes"].items():
        if note.startswith("failing"):
            yield warning(f"The daemon's {job} job is {note}", "See the daemon's log")
    if buried := status["buried_hosts"]:
        yield warning(
            f"After a failed build, Nova ranks {', '.join(buried)} last until one succeeds there",
            "Set [filter_scheduler] build_failure_weight_multiplier = 0; the daemon's penalty ends",
        )
