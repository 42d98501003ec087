import collections
import uuid

import pytest
from nova.pci.stats import PciDeviceStats

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.resources import Size
from tools.nova_handlers import CONF, Scheduler, host_state, objects, request_spec

only_ranking_first = pytest.mark.parametrize("ranks_first", [True], ids=[""], indirect=True)
only_filtering_first = pytest.mark.parametrize("ranks_first", [False], ids=[""], indirect=True)

SMALL = Size(2, 4096, 0)
GPU = {"vendor_id": "10de", "product_id": "1eb8"}


def host(name, vcpus=32, gib=64, used=(0, 0), **fields):
    facts = Host(name, name, vcpus, resources.plain(vcpus, gib * 1024, 1000))
    return host_state(facts, (used[0], used[1] * 1024, 0), **fields)


def with_devices(state, count, **tags):
    """Give a host a pool of PCI devices, as Nova's tracker reports one."""
    pool = objects.PciDevicePool(**GPU, numa_node=None, tags=tags, count=count)
    state.pci_stats = PciDeviceStats(state.numa_topology, objects.PciDevicePoolList(objects=[pool]))
    return state


def wanting_devices(count, **tags):
    request = objects.InstancePCIRequest(
        count=count, spec=[GPU | tags], alias_name="gpu", numa_policy=None, request_id=None
    )
    return {"pci_requests": objects.InstancePCIRequests(requests=[request])}


def aggregate(name, members, others=0, **metadata):
    """Put hosts in a new aggregate, which has so many others as well."""
    listed = names(members) + [f"other-{number}" for number in range(others)]
    metadata = {key.replace("__", ":"): value for key, value in metadata.items()}
    made = objects.Aggregate(name=name, hosts=listed, metadata=metadata)
    for member in members:
        member.aggregates = [*member.aggregates, made]


def enable(option, *entries):
    """Put entries first in a list under [filter_scheduler]. Returns a scheduler that has them."""
    CONF.set_override(option, [*entries, *CONF.filter_scheduler[option]], "filter_scheduler")
    return Scheduler.as_configured()


def uneven_hosts(count):
    """Stock Nova ranks these first to last."""
    return [host(f"h{n}", 256, 512, used=(n + 1, 2 * (n + 1))) for n in range(count)]


def names(hosts):
    return [each.host for each in hosts]


def group(policy, members=()):
    fields = {"policy": policy, "policies": [policy], "members": list(members)}
    return objects.InstanceGroup(uuid=str(uuid.uuid4()), **fields)


def burst(nova, hosts, count, strategy, size=SMALL, **fields):
    """Separate requests that all come before Nova's database shows any of them."""
    specs = (request_spec(size, strategy, **fields) for _ in range(count))
    return collections.Counter(nova.order(hosts, spec)[0].host for spec in specs)
