"""Neutron's ports that a live migration unplugs. Nova's API does not show them."""

from collections.abc import Sequence

from openstack.connection import Connection

from kdqn_daemon.cloud import connection

VNIC_TYPE = "binding:vnic_type"
STAY_PLUGGED = ("normal", "macvtap", "virtio-forwarder")
IDS_A_QUERY = 100  # a URL may have 8 KB


def direct(cloud: Connection, servers: Sequence[str] | None = None) -> dict[str, str]:
    """Return the kind of such a port, for those of the servers that have one, or else of all.

    Raises CloudError.
    """
    queries: list[dict[str, Sequence[str]]] = [{}]
    if servers is not None:
        firsts = range(0, len(servers), IDS_A_QUERY)
        queries = [{"device_id": servers[first : first + IDS_A_QUERY]} for first in firsts]
    found = {}
    with connection.translating("read Neutron's ports"):
        for query in queries:
            for port in cloud.network.ports(fields=["id", "device_id", VNIC_TYPE], **query):
                if port.binding_vnic_type not in (None, *STAY_PLUGGED):
                    found[port.device_id] = port.binding_vnic_type
    return found
