"""The job that reads the hosts from Nova and Placement."""

from kdqn_daemon.cloud import inventory
from kdqn_daemon.store import hosts
from kdqn_daemon.worker.context import Context


def read_inventory(context: Context) -> str:
    patterns = {cost: context.conf.hosts[cost] for cost in inventory.RUNNING_COSTS}
    found, complaints = inventory.read(context.cloud, patterns)
    with context.database.writing() as connection:
        hosts.save(connection, found)
    usable = sum(host.usable for host in found)
    return "; ".join([f"{usable} usable hosts of {len(found)}", *complaints[:3]])
