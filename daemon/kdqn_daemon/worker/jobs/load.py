"""The job that reads the hosts' load from Prometheus."""

import time

from kdqn_daemon.cloud.prometheus import Prometheus, PrometheusError
from kdqn_daemon.collector import load
from kdqn_daemon.serving.commands import Commands
from kdqn_daemon.store import hosts, servers
from kdqn_daemon.worker.context import Context

SAMPLE_SECONDS = 300  # a replay's tick


class LoadReader:
    """Every daemon asks for itself, so that load does not depend on the database."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._prometheus = Prometheus.from_config(context.conf)

    def __call__(self) -> str:
        context, options = self._context, self._context.conf.hosts
        context.hosts_known.wait(options.load_interval)
        try:
            samples = self._prometheus.instant(options.load_query)
        except PrometheusError:
            context.daemon(Commands.set_load, busy={})  # old figures would pass for new ones
            raise
        busy = load.busy_shares(samples, options.load_label, context.hosts)
        context.daemon(Commands.set_load, busy=busy)
        if busy:
            self._keep_sample(busy)
        note = f"known for {len(busy)} of {len(context.hosts)} hosts"
        if len(samples) > len(busy):
            note += f"; {len(samples) - len(busy)} series name no host, or are not from 0 to 1"
        return note

    def _keep_sample(self, busy: dict[str, float]) -> None:
        """Nothing measures single VMs, so each is taken to be as busy as its host's average."""
        with self._context.database.writing() as connection:
            allocated = servers.vcpus_by_node(connection)
            shares = {
                host.name: min(busy[host.uuid] * host.cores / allocated[host.name], 1)
                for host in self._context.hosts
                if host.uuid in busy and allocated.get(host.name)
            }
            hosts.add_busy_shares(
                connection, int(time.time() // SAMPLE_SECONDS * SAMPLE_SECONDS), shares
            )
