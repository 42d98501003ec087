"""Random fleets and requests, through Nova's own loop and filters, beside stock Nova."""

import copy
import random
import uuid

import pytest
from nova.scheduler import filters

from kdqn_daemon.fleet.resources import Size
from nova_kdqn import advice, describe, names
from tests.unit.plugin import cloud, site_filters
from tools import nova_handlers
from tools.nova_handlers import CONF, Manager, Scheduler, objects

NOVAS = [
    *("NUMATopologyFilter", "PciPassthroughFilter", "AggregateInstanceExtraSpecsFilter"),
    *("AggregateMultiTenancyIsolation", "NumInstancesFilter", "IoOpsFilter", "DifferentHostFilter"),
]
CELLS = [str(uuid.UUID(int=number)) for number in range(3)]
MEMBERS = [str(uuid.UUID(int=100 + number)) for number in range(12)]


def random_fleet(draw):
    hosts, down, cells = [], draw.choice([0, 0.1, 0.6]), draw.choice([1, 3])
    for number in range(draw.choice([3, 20, 50, 90])):
        vcpus = draw.choice([16, 32])
        used = draw.randrange(vcpus - 7)
        host = cloud.host(f"h{number}", vcpus, 4 * vcpus, (used, 2 * used))
        host.uuid, host.cell_uuid = str(uuid.UUID(int=1000 + number)), draw.choice(CELLS[:cells])
        host.service["disabled"] = draw.random() < down
        host.num_instances, host.num_io_ops = draw.choice([1, 1, 48, 50]), draw.choice([0, 0, 6, 8])
        host.hypervisor_type = draw.choice(["QEMU", "QEMU", "other"])
        for cell in host.numa_topology.cells:
            cell.cpu_usage = draw.randrange(vcpus // 2)
        hosts.append(cloud.with_devices(host, 2) if draw.random() < 0.4 else host)
    for member in MEMBERS[: draw.choice([0, 1, 12])]:
        draw.choice(hosts).instances[member] = None
    cloud.aggregate("fast", hosts[::3], disks="ssd")
    cloud.aggregate("private", hosts[::4], filter_tenant_id="theirs")
    return hosts


def random_request(draw, hosts):
    size, fields = Size(draw.choice([2, 8]), 4096, 0), {}
    if draw.random() < 0.3:
        fields |= nova_handlers.numa_request(size, draw.choice([1, 2]))
    if draw.random() < 0.2:
        fields |= cloud.wanting_devices(1)
    if draw.random() < 0.4:
        policy = draw.choice(["affinity", "anti-affinity", "soft-anti-affinity"])
        group = fields["instance_group"] = cloud.group(policy, MEMBERS)
        group.hosts, group._rules = [host.host for host in hosts if host.instances], {}
    if draw.random() < 0.2:
        fields["scheduler_hints"] = {"different_host": MEMBERS}
    if draw.random() < 0.2:  # a move
        fields["requested_destination"] = objects.Destination(cell=None)
        fields["ignore_hosts"] = [draw.choice(hosts).host]
    else:
        fields["num_instances"] = draw.choice([1, 1, 3, 12])
    spec = nova_handlers.request_spec(size, draw.choice(names.STRATEGIES), **fields)
    wishes = {"aggregate_instance_extra_specs:disks": "ssd", "capabilities:hypervisor_type": "QEMU"}
    spec.flavor.extra_specs |= {key: wish for key, wish in wishes.items() if draw.random() < 0.2}
    spec.flavor.extra_specs["site:refused"] = draw.choice(["0", "0", "50", "90"])
    if spec.instance_group:
        spec.instance_group.members = [*MEMBERS, spec.instance_uuid]
    for host in hosts:
        claim = {"allocations": {host.uuid: {"resources": describe.flavor_claim(spec)}}}
        paths = range(draw.choice([1, 2]))
        host.allocation_candidates = [claim | {"mappings": {}, "path": path} for path in paths]
    return spec


def twins(hosts):
    made = [copy.copy(host) for host in hosts]
    for host in made:
        host.limits, host.instances = {}, dict(host.instances)
        host.allocation_candidates = list(host.allocation_candidates)
        host.pci_stats = copy.deepcopy(host.pci_stats)
    return made


class Shadowing(Manager):
    """Runs stock Nova's filters on twins of the hosts, which take the same servers."""

    def __init__(self, ours, stock, hosts, spec, taken):
        super().__init__(ours)
        self._stock, self._left, self._spec = stock, twins(hosts), spec.obj_clone()
        self._taken, self.allowed, self.claimed = taken, {}, []

    def _get_sorted_hosts(self, spec, hosts, index):
        self._spec.instance_uuid = spec.instance_uuid
        self._left = list(self._stock.get_filtered_hosts(self._left, self._spec, index) or ())
        self.allowed = {host.uuid: host for host in self._left if host.allocation_candidates}
        return super()._get_sorted_hosts(spec, hosts, index)

    def claim(self, candidate):
        (host,) = candidate["allocations"]
        assert candidate == self.allowed[host].allocation_candidates[0]
        return host not in self._taken

    def _consume_selected_host(self, host, spec, instance_uuid=None):
        twin = self.allowed[host.uuid]
        assert repr(host.limits) == repr(twin.limits)
        self.claimed.append(host.uuid)
        for pair in ((twin, self._spec), (host, spec)):
            super()._consume_selected_host(*pair, instance_uuid)


@pytest.fixture(autouse=True)
def with_site_filters(monkeypatch):
    stock = filters.all_filters()
    monkeypatch.setattr(filters, "all_filters", lambda: [*stock, *site_filters.all_filters()])


def compare(seed, socket_path, pending):
    """Returns whether the request found its hosts."""
    draw = random.Random(seed)
    enabled = draw.sample([*NOVAS, "Licensed", "SecondPath"], draw.choice([4, 9]))
    enabled += ["BetterHalf"] * (draw.random() < 0.1)
    hosts = random_fleet(draw)
    spec = random_request(draw, hosts)
    if spec.numa_topology or spec.pci_requests:  # without these, Nova fails as it takes the host
        enabled = list(dict.fromkeys([*enabled, *NOVAS[:2]]))
    stock, ours = Scheduler(None, enabled), Scheduler(socket_path, enabled)
    if ours.ranks_first and draw.random() < 0.3:  # it may stand anywhere
        listed = CONF.filter_scheduler.enabled_filters[1:]
        listed.insert(draw.randrange(len(listed)), "KdqnFilter")
        CONF.set_override("enabled_filters", listed, "filter_scheduler")
        ours = Scheduler.as_configured()
    lost = draw.choice([0, 0, 0.9])  # of the claims, to other controllers
    taken = {host.uuid for host in hosts if draw.random() < lost}
    nova = Shadowing(ours, stock, hosts, spec, taken)
    selections = nova.select(hosts, spec, nova.claim)
    assert advice.BREAKER.fallbacks == 0
    if selections is None:
        assert nova.allowed.keys() <= taken
        return False
    for winner, *alternates in selections:
        usable = {u for u, h in nova.allowed.items() if h.cell_uuid == winner.cell_uuid}
        usable -= set(nova.claimed)
        assert {each.compute_node_uuid for each in alternates} <= usable
        assert len(alternates) == min(len(usable), 2)
    if not taken and "SecondPath" not in enabled:
        assert pending()[-len(selections) :] == nova.claimed
    return True


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_no_refused_host_is_selected_and_no_boot_is_lost(daemon, first):
    def pending():
        daemon.call("status")  # it books after it answers
        return [booking.resident.host for booking in daemon.placer.fleet.bookings]

    found = []
    for seed in range(first, first + 20):
        daemon.now += 3600
        found.append(compare(seed, daemon.socket_path, pending))
    assert set(found) == {True, False}
