"""Nova's own filter and weight handlers, with no database behind them."""

import contextlib
import dataclasses
import time
import uuid
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # Nova's libraries announce their deprecations on import
    from nova import exception, objects

    objects.register_all()
    from nova.pci import stats as pci_stats
    from nova.scheduler import host_manager, manager

from oslo_context import context
from oslo_utils import timeutils

from kdqn_daemon.fleet import resources, usage
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.resources import Size
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.simulation.cases import Case, Floats, Indexes
from kdqn_daemon.simulation.replay import Policy
from nova_kdqn import describe
from nova_kdqn.conf import CONF

NOVA_CONF = Path(__file__).parents[1] / "etc/nova/nova-kdqn.conf"
DAY = 86400


class Scheduler(host_manager.HostManager):
    """Stock Nova, or, given a socket, Nova with the lines of etc/nova/nova-kdqn.conf.

    filters go after Nova's usual ones. Unless it ranks first, KdqnFilter goes after those.
    """

    ranks_first = True

    def __init__(self, socket_path: str | None = None, filters: Sequence[str] = ()) -> None:
        CONF.clear_override("enabled_filters", "filter_scheduler")
        CONF(
            [], default_config_files=[str(NOVA_CONF)] if socket_path else [], default_config_dirs=[]
        )
        CONF.set_override("service_down_time", DAY)  # these hosts send no heartbeat
        if socket_path:
            CONF.set_override("socket_path", socket_path, "kdqn")
            # On a busy machine the usual deadline would make results depend on luck.
            CONF.set_override("timeout_ms", 60_000, "kdqn")
        enabled = [*CONF.filter_scheduler.enabled_filters, *filters]
        if socket_path and not self.ranks_first:
            enabled.append(enabled.pop(0))
        CONF.set_override("enabled_filters", enabled, "filter_scheduler")
        super().__init__()

    @classmethod
    def as_configured(cls) -> "Scheduler":
        """Return another, with the options as they stand."""
        scheduler = cls.__new__(cls)
        host_manager.HostManager.__init__(scheduler)
        return scheduler

    def refresh_cells_caches(self) -> None:
        pass

    _init_aggregates = _init_instance_info = refresh_cells_caches

    def one_pass(self, hosts: Sequence[Any], spec: Any, index: int = 0) -> list[Any]:
        """Filter, then weigh. A host counts only if it then has an allocation candidate."""
        passed = self.get_filtered_hosts(hosts, spec, index)
        return [weighed.obj for weighed in self.get_weighed_hosts(passed, spec)] if passed else []

    def order(self, hosts: Sequence[Any], spec: Any, index: int = 0) -> list[Any]:
        """Return the hosts in the order of Nova's claims."""
        unoffered = [host for host in hosts if not host.allocation_candidates]
        offer(unoffered, describe.flavor_claim(spec))
        found = [host for host in self.one_pass(hosts, spec, index) if host.allocation_candidates]
        for host in unoffered:
            host.allocation_candidates = []
        return found


class FilteringFirst(Scheduler):
    """With KdqnFilter last."""

    ranks_first = False


class Manager(manager.SchedulerManager):
    """Nova's loop over a request's servers, on given hosts. claim stands in for Placement."""

    placement_client = None

    def __init__(self, scheduler: Scheduler) -> None:
        self.host_manager = scheduler

    def select(self, hosts: Sequence[Any], spec: Any, claim: Callable[[Any], bool]) -> Any:
        """Return each server's selections, or None. It changes the hosts and the spec."""
        offered = {host.uuid: host.allocation_candidates for host in hosts}
        servers = [spec.instance_uuid, *(str(uuid.uuid4()) for _ in range(spec.num_instances - 1))]
        self._get_all_host_states = lambda *_: iter(hosts)
        self._cleanup_allocations = lambda *_: None
        with (
            mock.patch.object(manager.utils, "claim_resources", lambda *a, **_: claim(a[-1])),
            contextlib.suppress(exception.NoValidHost),
        ):
            return self._schedule(mock.Mock(), spec, servers, offered, {}, "1.36", True)
        return None


def offer(hosts: Sequence[Any], claim: Mapping[str, float]) -> Sequence[Any]:
    """Give each host the allocation candidate that Placement would."""
    for host in hosts:
        allocations = {host.uuid: {"resources": claim}}
        host.allocation_candidates = [{"allocations": allocations, "mappings": {}}]
    return hosts


def numa_request(size: Size, nodes: int) -> dict[str, Any]:
    """Return the fields of a RequestSpec whose flavor has hw:numa_nodes."""
    cpus = int(size.vcpus) // nodes
    cells = [
        objects.InstanceNUMACell(
            id=number,
            cpuset=set(range(number * cpus, (number + 1) * cpus)),
            pcpuset=set(),
            memory=int(size.memory_mb) // nodes,
        )
        for number in range(nodes)
    ]
    return {"numa_topology": objects.InstanceNUMATopology(cells=cells)}


def set_used(state: Any, used: Sequence[float]) -> None:
    state.vcpus_used, state.num_instances = used[0], int(used[0] > 0)
    state.free_ram_mb = state.total_usable_ram_mb - used[1]
    state.disk_mb_used = used[2] * 1024
    state.free_disk_mb = state.total_usable_disk_gb * 1024 - state.disk_mb_used


def kvm_topology(cpus: int, memory_mb: int, dedicated: int | None = None, cells: int = 2) -> Any:
    """Return cells as libvirt reports them. With no CPU set configured, every CPU is in both."""
    found = []
    for number in range(cells):
        own = list(range(number * cpus // cells, (number + 1) * cpus // cells))
        split = None if dedicated is None else dedicated // cells
        memory = memory_mb // cells
        pages = objects.NUMAPagesTopology(size_kb=4, total=memory * 256, used=0, reserved=0)
        cell = objects.NUMACell(
            id=number,
            socket=number,
            cpuset=set(own[split:]),
            pcpuset=set(own[:split]),
            pinned_cpus=set(),
            siblings=[{cpu} for cpu in own],
            memory=memory,
            mempages=[pages],
            cpu_usage=0,
            memory_usage=0,
        )
        found.append(cell)
    return objects.NUMATopology(cells=found)


def host_state(host: Host, used: Sequence[float] = (0, 0, 0), **fields: Any) -> Any:
    state = host_manager.HostState(host.name, host.name, "cell")
    state.uuid, state.hypervisor_version, state.stats = host.uuid, 1, {}
    state.vcpus_total, state.cpu_allocation_ratio = host.cores, host.size.vcpus / (host.cores or 1)
    state.total_usable_ram_mb, state.ram_allocation_ratio = host.size.memory_mb, 1.0
    state.total_usable_disk_gb, state.disk_allocation_ratio = host.size.disk_gb, 1.0
    state.service = {"disabled": False, "forced_down": False, "last_seen_up": timeutils.utcnow()}
    state.numa_topology = kvm_topology(int(host.cores), int(host.size.memory_mb))
    state.pci_stats = pci_stats.PciDeviceStats(state.numa_topology)
    state.metrics = objects.MonitorMetricList(objects=[])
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
        **dict.fromkeys(("instance_group", "pci_requests", "numa_topology")),
        **dict.fromkeys(("ignore_hosts", "force_hosts", "force_nodes", "requested_destination")),
        "instance_uuid": str(uuid.uuid4()),
        "flavor": flavor,
        "image": objects.ImageMeta(properties=objects.ImageMetaProps()),
        "requested_resources": [],
        "project_id": "",
        "num_instances": 1,
        "scheduler_hints": {},
    }
    return objects.RequestSpec(**usual | fields)


class ThroughNova(Policy):
    """A replay policy that asks Nova, and tells a daemon the outcomes as the worker would."""

    def __init__(self, case: Case, daemon: Any = None, strategy: str | None = None) -> None:
        super().__init__(case)
        self._scheduler = Scheduler(daemon and daemon.socket_path)
        self.daemon, self._strategy = daemon, strategy
        self._states = [host_state(host) for host in case.fleet]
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

    def choose(self, server: Server, fitting: Indexes, now: float) -> int:
        now = self._on_daemons_clock(now)
        levels = usage.sizes(self.fleet.usage.used).T[fitting].tolist()
        for row, used in zip(fitting, levels, strict=True):
            set_used(self._states[row], used)
        size = resources.size(server.resources)
        spec = request_spec(size, self._strategy, project_id=server.project)
        first = self._scheduler.order([self._states[row] for row in fitting], spec)[0]
        self._tell_placed(server, spec.instance_uuid, first.uuid, now)
        return self._states.index(first)

    def inherited(self, server: Server, row: int, now: float, stays: bool) -> None:
        super().inherited(server, row, now, stays)
        host = self.fleet.hosts[row].uuid
        self._tell_placed(server, str(uuid.uuid4()), host, self._on_daemons_clock(now))

    def _tell_placed(self, server: Server, name: str, host: str, now: float) -> None:
        self.servers[server.uuid] = name
        placed = {"uuid": name, "host": host, "resources": server.resources, "started": now}
        self._tell("servers_placed", servers=[placed | {"project": server.project}])

    def rejected(self, server: Server, now: float) -> None:
        """Placement offers nothing, so no filter runs."""
        self._on_daemons_clock(now)
        self._tell("rejected", request=[Server(server.uuid, server.resources, server.project)])

    def deleted(self, server: str, when: float) -> None:
        super().deleted(server, when)
        gone = {"uuid": self.servers[server], "ended": self._on_daemons_clock(when)}
        self._tell("servers_gone", servers=[gone])

    def measured(self, busy_cores: Floats, now: float) -> None:
        self._on_daemons_clock(now)
        shares = zip(self.fleet.hosts, busy_cores.tolist(), strict=True)
        self._tell("set_load", busy={host.uuid: busy / host.cores for host, busy in shares})
