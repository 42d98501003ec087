"""The job that publishes clusters as host aggregates."""

from collections.abc import Mapping

from oslo_log import log

from kdqn_daemon.actions.aggregates import publisher
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.serving.commands import Commands
from kdqn_daemon.worker.context import Context

LOG = log.getLogger(__name__)


def _wanted(context: Context) -> Mapping[str, set[str]]:
    service = {host.uuid: host.service for host in context.hosts}
    return {
        context.conf.aggregates.prefix + cluster.label: members
        for cluster in context.daemon(Commands.clusters)
        if (members := {service[uuid] for uuid in cluster.hosts if uuid in service})
    }


def publish(context: Context) -> str:
    if not context.hosts_known.wait(10) or not (wanted := _wanted(context)):
        return "waiting for the hosts"  # knowing nothing is no reason to delete everything
    nova = publisher(context.cloud, context.database, context.leadership.leads)
    for change in nova.publish(wanted):
        LOG.info("Aggregates: %s", change)
    if nova.foreign:
        raise KdqnError(
            f"Aggregate {nova.foreign[0]} exists and is not ours; change [aggregates] prefix"
        )
    note = "; ".join([f"{len(wanted)} published", *nova.held_back])
    if nova.held_back and note != context.notes.get("aggregates"):
        LOG.warning("Aggregates: %s", note)
    return note
