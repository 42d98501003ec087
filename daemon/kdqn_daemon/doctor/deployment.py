"""Checks of nova.conf against the daemon and the cloud."""

import re
import urllib.parse
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from oslo_config import cfg

from kdqn_daemon.doctor import nova_config
from kdqn_daemon.doctor.findings import Finding, fault, note, skipped, warning
from kdqn_daemon.serving.messages import DaemonStatus


def candidate_limit(
    nova: cfg.ConfigOpts, hosts: int | None, candidates: Mapping[str, int]
) -> Iterator[Finding]:
    """candidates is Placement's count for each resource class, and is empty without a cloud."""
    limit = nova.scheduler.max_placement_results
    # A host that is full now is a candidate again later.
    counts = {"hosts": hosts or 0} | {f"candidates for {name}": n for name, n in candidates.items()}
    what, most = max(counts.items(), key=lambda pair: pair[1])
    if limit < most:
        yield fault(
            f"Placement offers at most {limit} of the {most} {what}, so some hosts go unseen",
            f"Set [scheduler] max_placement_results = {2 * most}",
        )
    elif not candidates:
        unknown = "A host with child providers, such as GPUs, gives many candidates"
        if hosts:
            yield skipped(f"The limit covers {hosts} hosts. {unknown}", "Configure [cloud]")
        else:
            yield skipped("The number of hosts is unknown", "Configure [cloud], or give --hosts")


def host_state_cost(nova: cfg.ConfigOpts) -> Iterator[Finding]:
    """Nova reads every candidate's state before any filter runs, and that is most of a request."""
    if not nova.filter_scheduler.track_instance_changes:
        yield warning(
            "Nova asks the database for each host's servers, in every request",
            "If the computes can reach the scheduler's message queue, set [filter_scheduler] "
            "track_instance_changes = True on them and here",
        )
    if nova.debug:
        yield warning(
            "Nova logs several lines for each host, in every request", "Set debug = False"
        )


def notifications(nova: cfg.ConfigOpts, daemon: cfg.ConfigOpts) -> Iterator[Finding]:
    """Nova makes a queue for each topic that it sends to. A pool gets copies, and drains none."""
    ours, form = daemon.notifications, nova.notifications.notification_format
    sending = bool({"messaging", "messagingv2"} & set(nova.oslo_messaging_notifications.driver))
    # Only what Nova sends already can have a reader, so nothing more than that is kept.
    keep_unversioned = sending and form != "versioned"
    topics = nova.notifications.versioned_notifications_topics
    kept_topics = topics if sending and form != "unversioned" else []
    in_nova = [] if sending else ["[oslo_messaging_notifications] driver = messagingv2"]
    if form != (wanted_form := "both" if keep_unversioned else "versioned"):
        in_nova.append(f"[notifications] notification_format = {wanted_form}")
    if topics != (wanted_topics := list(dict.fromkeys([*kept_topics, ours.topic]))):
        listed = ",".join(wanted_topics)
        in_nova.append(f"[notifications] versioned_notifications_topics = {listed}")
    queues = f"{ours.topic}.info and {ours.topic}.error"
    drain = (
        f"leave the daemon's [notifications] pool empty, so that it drains {queues}, or limit "
        "their length with a RabbitMQ policy"
    )
    fixes = [f"On every Nova service, set {' and '.join(in_nova)}"] if in_nova else []
    if ours.pool and ours.topic not in kept_topics:
        fixes.append(f"Also {drain}")
    if not ours.transport_url:
        problem = "Notifications are off, so outcomes come late, or without [cloud] never"
        yield warning(
            problem, ". ".join(["Set the daemon's [notifications] transport_url", *fixes])
        )
    elif in_nova:
        yield fault(
            "The daemon listens for notifications that Nova does not send", ". ".join(fixes)
        )
    elif ours.exchange != nova.control_exchange:
        fix = f"Set [notifications] exchange = {nova.control_exchange} for the daemon"
        yield fault("The daemon listens on an exchange that Nova does not use", fix)
    elif elsewhere := _elsewhere(nova, ours.transport_url):
        yield elsewhere
    else:
        if ours.pool:
            fact = f"The daemon reads copies, so {queues} grow unless another service reads them"
            yield note(fact, f"If none does, {drain}")
        if form == "both":
            yield note(
                "Nova also sends unversioned notifications, which the daemon does not read",
                "If nothing else reads them, set [notifications] notification_format = versioned",
            )


class _Broker(NamedTuple):
    vhost: str
    hosts: set[str]  # each with its port


def _broker(url: str) -> _Broker:
    """Take a URL apart as oslo.messaging does, and leave the password behind."""
    netloc, _, path = url.partition("://")[2].partition("?")[0].partition("/")
    hosts = [each.rpartition("@")[2].lower() for each in netloc.split(",")]
    ported = {host if re.search(r":\d+$", host) else f"{host}:5672" for host in hosts if host}
    return _Broker(urllib.parse.unquote(path) or "/", ported)


def _elsewhere(nova: cfg.ConfigOpts, urls: Sequence[str]) -> Finding | None:
    novas, ours = _broker(nova_config.notification_url(nova)), [_broker(each) for each in urls]
    if not novas.hosts:
        return None
    # A broker may go by two names, so where the names all differ only the vhosts can be compared.
    on_same_broker = [each for each in ours if each.hosts & novas.hosts]
    vhosts = sorted({each.vhost for each in on_same_broker or ours})
    if novas.vhost not in vhosts:
        return fault(
            f"Nova sends notifications on the vhost {novas.vhost}, but the daemon listens on "
            f"{', '.join(vhosts)}",
            f"End the daemon's [notifications] transport_url in /{novas.vhost}, and give its "
            "account access to that vhost",
        )
    if not on_same_broker:
        return warning(
            f"Nova sends notifications to {', '.join(sorted(novas.hosts))}, which the daemon's "
            "[notifications] transport_url does not name",
            "Unless that is the same broker under another name, add a transport_url for it",
        )
    return None


def daemon_health(status: DaemonStatus | None) -> Iterator[Finding]:
    if status is None:
        yield skipped("The daemon's admin socket did not answer", "Run as its user, or as root")
        return
    if (worker := status.worker) != "running":
        problem = f"The daemon's worker does not run ({worker}), so nothing is recorded or learned"
        yield fault(problem, "See the daemon's log")
    for problem in status.configuration_problems:
        yield warning(problem, "Mend the daemon's configuration; then reload or restart it")
    for job, state in status.notes.items():
        if state.startswith("failing"):
            yield warning(f"The daemon's {job} job is {state}", "See the daemon's log")
    if buried := status.buried_hosts:
        yield warning(
            f"After a failed build, Nova ranks {', '.join(buried)} last until one succeeds there",
            "Set [filter_scheduler] build_failure_weight_multiplier = 0; the daemon's penalty ends",
        )
