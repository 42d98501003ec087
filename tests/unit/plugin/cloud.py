import collections
import uuid

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.facts import HostFacts
from kdqn_daemon.fleet.resources import Size
from tools.nova_handlers import host_state, objects, request_spec

SMALL = Size(2, 4096, 0)


def host(name, vcpus=32, gib=64, used=(0, 0), **fields):
    facts = HostFacts(name, name, vcpus, resources.plain(vcpus, gib * 1024, 1000))
    return host_state(facts, (used[0], used[1] * 1024, 0), **fields)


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
