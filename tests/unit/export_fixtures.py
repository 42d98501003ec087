"""Small clouds with a past, and their exports."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

from kdqn_daemon.cli.main import main
from kdqn_daemon.fleet import fit, resources
from kdqn_daemon.fleet.history import Allocation, Flavor, History, Rejection
from kdqn_daemon.fleet.host import Host, Status
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.simulation import exports, past

DAY = 86400
NOW = 20_000 * DAY


def host(name, vcpus=8, memory_gb=16, extras=(), **facts):
    capacity = resources.plain(vcpus, memory_gb * 1024, 100) | dict(extras)
    return Host(name, name, vcpus, capacity, **facts)


def server(vcpus, memory_gb, name="new", extras=(), **needs):
    return Server(name, resources.plain(vcpus, memory_gb * 1024, 1) | dict(extras), **needs)


def fleet_of(hosts, **residents):
    """A host's name is given the server that it holds."""
    fleet = Fleet(hosts)
    for name, resident in residents.items():
        fleet.place(resident._replace(uuid=f"on {name}"), fleet.row_of[name], 0)
    return fleet


def stay(resident, on, days_ago, days=math.inf, flavor=""):
    start = NOW - days_ago * DAY
    resident = resident._replace(flavor=flavor or resident.flavor)
    return Allocation(resident, on, start, start + days * DAY)


def history(hosts, stays, flavors=(), days=30, disabled=(), gaps=()):
    """A stay with no host is a rejection."""
    nodes = [replace(h, status=Status.DISABLED) if h.name in disabled else h for h in hosts]
    stays = sorted(stays, key=lambda each: each.start)
    listed = [Flavor(name, asked) for name, asked in dict(flavors).items()]
    ran, failed = [e for e in stays if e.host], [Rejection(e[0], e[2]) for e in stays if not e.host]
    return History(nodes, ran, NOW - days * DAY, NOW, listed, gaps, failed)


def export(folder, cloud):
    exports.write(folder, cloud, past.takeover_of(cloud))
    return folder


def spread_cloud(days=4):
    """Each of 8 hosts has an old server. Short ones come and go, and 5 boots find no host."""
    hosts = [host(f"h{n}", 16, 64, idle_watts=100, peak_watts=300) for n in range(8)]
    stays = [stay(server(1, 2, f"old-{n}"), f"h{n}", 100) for n in range(8)]
    for n, ago in enumerate(np.linspace(days - 0.01, 0.01, 120).tolist()):
        stays.append(stay(server(2, 4, f"short-{n}"), f"h{n % 8}", ago, min(0.1, ago)))
    stays += [stay(server(32, 4, f"failed-{n}"), "", 0.5 + n / 100) for n in range(5)]
    return history(hosts, stays, days=days, gaps=["The moon is unknown."])


@pytest.fixture
def kdqn(capsys):
    """kdqn(words) returns the output, parsed if it is JSON, and what went to standard error."""

    def run(*words, status=0):
        found = main([str(word) for word in words])
        output, errors = capsys.readouterr()
        assert found == status, errors
        return json.loads(output) if "json" in words and not status else output, errors

    return run


def why_not(fleet, server, row):
    return [name for name, passes in fit.checks(fleet, server) if not passes[row]]
