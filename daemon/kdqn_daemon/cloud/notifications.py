"""Outcomes from Nova's versioned notifications."""

from collections.abc import Callable
from typing import Any

import oslo_messaging
from oslo_config import cfg
from oslo_log import log

from kdqn_daemon.cloud import fields
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.fleet.outcomes import Event, ServerRecord
from kdqn_daemon.fleet.resources import Resources
from kdqn_daemon.fleet.server import Request, Server

LOG = log.getLogger(__name__)
DATA = "nova_object.data"
PREFETCH = 100  # while the database is down, the backlog waits in RabbitMQ and not in memory

REBUILD = "instance.rebuild.end"  # also an evacuation
# Not live_migration_post.end, which names the host that the server has left.
ARRIVALS = {
    "instance.create.end",
    "instance.live_migration_post_dest.end",
    REBUILD,
    "instance.resize_finish.end",  # also a cold migration
    "instance.resize_revert.end",
    "instance.unshelve.end",
}
DELETION = "instance.delete.end"
OFFLOAD = "instance.shelve_offload.end"
BUILD_FAILURE = "instance.create.error"
FAILED_MOVES = {"compute_task.migrate_server.error", "compute_task.rebuild_server.error"}
NO_HOST = {"compute_task.build_instances.error", *FAILED_MOVES}
# A build can fail through no fault of its host.
BLAMELESS = {
    "GroupAffinityViolation",
    "ImageNotActive",
    "ImageUnacceptable",
    "FlavorDiskSmallerThanImage",
    "FlavorDiskSmallerThanMinDisk",
    "InstanceNotFound",
    "NoMoreFixedIps",
    "UnexpectedDeletingTaskStateError",
}


def parse(
    event_type: str, publisher: str, payload: Any, sent: str, request_id: str
) -> ServerRecord | Event | None:
    """Return None if it is no outcome. Where Nova gives no node, the host's name stands in."""
    sender = publisher.partition(":")[2]
    if event_type in ARRIVALS or event_type in (DELETION, OFFLOAD):
        server = payload[DATA]
        if event_type == REBUILD and server["host"] != sender:
            server = server | {"node": sender}  # an evacuation ends before Nova notes the new host
        return _record(event_type, server, fields.seconds(sent))
    if event_type == BUILD_FAILURE and payload[DATA]["fault"][DATA]["exception"] not in BLAMELESS:
        # Nova has already cleared the server's host, but the sender is that host.
        node = payload[DATA]["node"] or sender
        return Event(payload[DATA]["uuid"], "build_failed", fields.seconds(sent), node)
    if event_type in NO_HOST and "NoValidHost" in payload[DATA]["reason"][DATA]["exception"]:
        server, is_move = payload[DATA]["instance_uuid"], event_type in FAILED_MOVES
        request = _request(server, payload[DATA]["request_spec"], request_id, is_move)
        return Event(server, "rejected", fields.seconds(sent), request=request)
    return None


def _request(uuid: str, request_spec: Any, request_id: str, move: bool) -> Request:
    """A resize names its new flavor here. A live migration names none."""
    spec = request_spec[DATA] if request_spec else {}
    if not spec.get("flavor"):
        return Request(Server(uuid, {}), request_id=request_id, move=move)
    image = spec["image"][DATA] if spec["image"] else {}
    claim = _claim(spec["flavor"][DATA], from_volume=not image.get("id"))
    return Request(
        Server(uuid, claim, spec["project_id"] or "", spec["availability_zone"] or ""),
        count=1 if move else spec["num_instances"],  # a move's spec may be that of its boot
        request_id=request_id,
        move=move,
    )


def _claim(flavor: dict[str, Any], from_volume: bool) -> Resources:
    return fields.claim(
        vcpus=flavor["vcpus"],
        memory_mb=flavor["memory_mb"],
        root_gb=flavor["root_gb"],
        ephemeral_gb=flavor["ephemeral_gb"] or 0,
        swap_mb=flavor["swap"] or 0,
        extra_specs=flavor["extra_specs"] or {},
        from_volume=from_volume,
    )


def _record(event_type: str, server: dict[str, Any], sent: float) -> ServerRecord:
    return ServerRecord(
        server["uuid"],
        sent,
        server["tenant_id"],
        _claim(server["flavor"][DATA], from_volume=not server["image_uuid"]),
        node=server["node"],
        started=fields.seconds(server["created_at"]),
        ended=None if event_type in ARRIVALS else sent,
        deleted=event_type == DELETION,
        launched=bool(server["launched_at"]),
    )


class _Endpoint:
    def __init__(self, keep: Callable[[ServerRecord | Event], None]) -> None:
        self._keep = keep

    def info(
        self, ctxt: Any, publisher_id: str, event_type: str, payload: Any, metadata: Any
    ) -> None:
        try:
            request_id = ctxt.get("request_id") or ""
            outcome = parse(event_type, publisher_id, payload, metadata["timestamp"], request_id)
        except (KeyError, TypeError, ValueError) as error:
            LOG.warning("Skipping a notification %r of an unknown form: %r", event_type, error)
            return
        if outcome:
            self._keep(outcome)

    error = info


def listen(conf: cfg.ConfigOpts, url: str, keep: Callable[[ServerRecord | Event], None]) -> None:
    """Wait for the broker, and then hand outcomes to keep, one at a time, in another thread.

    A notification stays in the queue until keep has returned.
    """
    options = conf.notifications
    try:
        transport = oslo_messaging.get_notification_transport(conf, url)
    except (oslo_messaging.MessagingException, ValueError):
        # The library's message would hold the URL, and so the password.
        raise KdqnError("[notifications] transport_url is not a URL like rabbit://...") from None
    if "oslo_messaging_rabbit" in conf:
        conf.set_default("rabbit_qos_prefetch_count", PREFETCH, "oslo_messaging_rabbit")
    # A pool is a queue of our own: it gets a copy, and takes nothing from other consumers.
    listener = oslo_messaging.get_notification_listener(
        transport,
        [oslo_messaging.Target(exchange=options.exchange, topic=options.topic)],
        [_Endpoint(keep)],
        pool=options.pool,
    )
    listener.start(override_pool_size=1)
