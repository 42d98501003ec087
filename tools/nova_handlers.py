"""Nova's own filter and weight handlers, with no database behind them."""

import dataclasses
import time
import uuid
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # Nova's libraries announce their deprecations on import
    from nova import objects

    objects.register_all()
    from nova.scheduler import host_manager

from oslo_context import context
from oslo_utils import timeutils

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.facts import HostFacts, ServerFacts
from kdqn_daemon.fleet.resources import Size
from kdqn_daemon.simulation.cases import REJECTED, Case, Floats, Indexes
from kdqn_daemon.simulation.replay import Arrival
from nova_kdqn.conf import CONF

NOVA_CONF = Path(__file__).parents[1] / "etc/nova/nova-kdqn.conf"
DAY = 86400


class Scheduler(host_manager.HostManager):
    """Stock Nova, or, given a socket, Nova with the lines of etc/nova/nova-kdqn.conf."""

    def __init__(self, socket_path: str | None = None) -> None:
        CONF(
            [], default_config_files=[str(NOVA_CONF)] if socket_path else [], default_config_dirs=[]
        )
        CONF.set_override("service_down_time", DAY)  # these hosts send no heartbeat
        if socket_path:
            CONF.set_override("socket_path", socket_path, "kdqn")
            # On a busy machine the usual deadline would make results depend on luck.
            CONF.set_override("timeout_ms", 60_000, "kdqn")
        super().__init__()

    def refresh_cells_caches(self) -> None:
        pass

    _init_aggregates = _init_instance_info = refresh_cells_caches

    def order(self, hosts: Sequence[Any], spec: Any, index: int = 0) -> list[Any]:
        """One pass: filter, then weigh."""
        passed = self.get_filtered_hosts(hosts, spec, index)
        return [weighed.obj for weighed in self.get_weighed_hosts(passed, spec)]


def set_used(state: Any, used: Sequence[float]) -> None:
    state.vcpus_used, state.num_instances = used[0], int(used[0] > 0)
    state.free_ram_mb = state.total_usable_ram_mb - used[1]
    state.disk_mb_used = used[2] * 1024
    state.free_disk_mb = state.total_usable_disk_gb * 1024 - state.disk_mb_used


def host_state(host: HostFacts, used: Sequence[float] = (0, 0, 0), **fields: Any) -> Any:
    state = host_manager.HostState(host.name, host.name, "cell")
    state.uuid, state.hypervisor_version, state.stats = host.uuid, 1, {}
    state.vcpus_total, state.cpu_allocation_ratio = host.cores, host.size.vcpus / (host.cores or 1)
    state.total_usable_ram_mb, state.ram_allocation_ratio = host.size.memory_mb, 1.0
    state.total_usable_disk_gb, state.disk_allocation_ratio = host.size.disk_gb, 1.0
    state.service = {"disabled": False, "forced_down": False, "last_seen_up": timeutils.utcnow()}
    set_used(state, used)
    vars(state).update(fields)
    return state


def request_spec(size: Size, strategy: str | None = None, **fields: Any) -> Any:
    """Return a boot request, and make this thread's request id a new one."""
    context.RequestContext()
    flavor = objects.Flavor(
        vcpus=int(size.vcpus),
        memory_mb=int(size.memory_mb),
        root_gb=int(size.disk_gb),
        ephemeral_gb=0,
        swap=0,
        extra_specs={"kdqn:strategy": strategy} if strategy else {},
    )
    usual = {
        **dict.fromkeys(("image", "instance_group", "pci_requests", "numa_topology")),
        **dict.fromkeys(("ignore_hosts", "force_hosts", "force_nodes", "requested_destination")),
        "instance_uuid": str(uuid.uuid4()),
        "flavor": flavor,
        "project_id": "",
        "num_instances": 1,
        "scheduler_hints": {},
    }
    return objects.RequestSpec(**usual | fields)


class ThroughNova:
    """A replay policy that asks Nova, and tells a daemon the outcomes as the worker would."""

    def __init__(self, case: Case, daemon: Any = None, strategy: str | None = None) -> None:
        self._scheduler = Scheduler(daemon and daemon.socket_path)
        self.daemon, self._strategy, self._fleet = daemon, strategy, case.fleet
        self._states = [host_state(host) for host in case.fleet]
        self._capacity = case.capacity
        self.servers: dict[str, str] = {}  # each VM's UUID
        self._tell("set_hosts", hosts=[dataclasses.asdict(host) for host in case.fleet])

    def _tell(self, command: str, **arguments: Any) -> None:
        if self.daemon:
            self.daemon.call(command, **arguments)

    def _on_daemons_clock(self, now: float) -> float:
        if not hasattr(self.daemon, "now"):
            return time.time()
        self.daemon.now = now
        return now

    def choose(self, vm: Arrival, fitting: Indexes, free: Floats) -> int:
        now = self._on_daemons_clock(vm.now)
        if not len(fitting):  # Placement offers nothing, so no filter runs
            self._tell("rejected", server=vm.name, size=vm.size, project=vm.project)
            return REJECTED
        for row, used in zip(fitting, (self._capacity - free)[fitting].tolist(), strict=True):
            set_used(self._states[row], used)
        spec = request_spec(vm.size, self._strategy, project_id=vm.project)
        first = self._scheduler.order([self._states[row] for row in fitting], spec)[0]
        self.servers[vm.name] = spec.instance_uuid
        server = ServerFacts(
            spec.instance_uuid, first.uuid, resources.plain(*vm.size), vm.project, now
        )
        self._tell("servers_placed", servers=[dataclasses.asdict(server)])
        return self._states.index(first)

    def left(self, name: str, when: float) -> None:
        gone = {"uuid": self.servers[name], "ended": self._on_daemons_clock(when)}
        self._tell("servers_gone", servers=[gone])

    def measured(self, busy_cores: Floats, now: float) -> None:
        self._on_daemons_clock(now)
        shares = zip(self._fleet, busy_cores.tolist(), strict=True)
        self._tell("set_load", busy={host.uuid: busy / host.cores for host, busy in shares})
