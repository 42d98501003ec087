"""The job that reads the hosts from Nova and Placement."""

from kdqn_daemon.cloud import inventory
from kdqn_daemon.store import hosts, power
from kdqn_daemon.worker.context import Context


class InventoryReader:
    def __init__(self, context: Context) -> None:
        self._context = context
        patterns = {cost: context.conf.hosts[cost] for cost in inventory.RUNNING_COSTS}
        self._reader = inventory.Reader(context.cloud, patterns)

    def __call__(self) -> str:
        found = self._reader.read()
        with self._context.database.writing() as connection:
            measured = power.idle_watts(connection)
            hosts.save(connection, inventory.with_idle_watts(found.hosts, measured))
            hosts.save_usage(connection, found.usage)
        usable = sum(host.usable for host in found.hosts)
        return "; ".join([f"{usable} usable hosts of {len(found.hosts)}", *found.complaints[:3]])
