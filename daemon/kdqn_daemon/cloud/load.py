"""Matching Prometheus's series to hosts."""

import collections
import ipaddress
import re
from collections.abc import Sequence

from kdqn_daemon.cloud.prometheus import Sample
from kdqn_daemon.fleet.nodes import Host

# Rounding takes 1 - rate(idle) a little out of range. Far out, the query is wrong.
SLACK = 0.05


def _short(name: str) -> str:
    try:
        return str(ipaddress.ip_address(name))
    except ValueError:
        return name.partition(".")[0]


def busy_shares(samples: Sequence[Sample], label: str, hosts: Sequence[Host]) -> dict[str, float]:
    """Return each host's busy share of its cores, by UUID. A host without one is left out.

    The label may hold a host's name, with or without its domain, or its address; and a port.
    """
    owners = collections.defaultdict(set)
    for host in hosts:
        names = {host.facts.name.lower(), host.service.lower(), host.address} - {""}
        for alias in names | set(map(_short, names)):
            owners[alias].add(host.facts.uuid)
    shares: dict[str, float] = {}
    for sample in samples:
        name = sample.labels.get(label, "").lower()
        name = re.sub(r"^\[(.*)\](?::\d+)?$|^([^:]*):\d+$", r"\1\2", name)
        found = owners.get(name) or owners.get(_short(name), set())
        if len(found) == 1 and -SLACK <= sample.value <= 1 + SLACK:
            (uuid,) = found
            shares[uuid] = max(shares.get(uuid, 0), min(sample.value, 1))
    return shares
