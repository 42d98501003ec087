"""The leader's jobs that keep the stored hosts and History up to date."""

import time

from kdqn_daemon.actions import histories
from kdqn_daemon.cloud import placement
from kdqn_daemon.collector import hosts as reader
from kdqn_daemon.serving.commands import Commands
from kdqn_daemon.store import hosts
from kdqn_daemon.worker.context import Context


def poll(context: Context) -> str:
    """A planner's read counts as a poll too."""
    context.collection.history(max_age=context.conf.cloud.poll_interval * 0.9)
    return context.collection.note


class InventoryReader:
    """A poll reads the hosts too. This does while there is none, as during the long first one."""

    def __init__(self, context: Context) -> None:
        self._context, self._providers = context, placement.Providers(context.cloud)

    def __call__(self) -> str:
        context, conf = self._context, self._context.conf
        huge_pages = context.daemon(Commands.huge_pages)
        with context.database.writing() as connection:
            hosts.save_huge_pages(connection, huge_pages)
            measured, found = histories.measured(connection), hosts.load(connection)
        if time.monotonic() - context.collection.read_at >= conf.cloud.inventory_interval:
            read = reader.read(context.cloud, self._providers, reader.patterns(conf), measured)
            found = read.hosts + [host for host in found if host.service in read.unreachable]
            usage = self._providers.usage()
            with context.database.writing() as connection:
                hosts.save(connection, found)
                hosts.save_usage(connection, usage)
        return f"{sum(host.is_usable for host in found)} usable hosts of {len(found)}"
