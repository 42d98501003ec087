"""Narrowing never loses a boot."""

import contextlib
import uuid

import numpy as np
import pytest

from kdqn_daemon.fleet.resources import Size
from nova_kdqn import advice, names
from tests.unit.plugin.cloud import host
from tests.unit.plugin.racing import Race
from tools import daemon_thread
from tools.nova_handlers import CONF, Scheduler

LARGE = Size(16, 32768, 0)
CELLS = [str(uuid.UUID(int=number)) for number in range(2)]


def real_host(number, vcpus, used, cell=0):
    """Nova's selections check that these are UUIDs."""
    identity = {"uuid": str(uuid.UUID(int=1000 + number)), "cell_uuid": CELLS[cell]}
    return host(f"h{number}", vcpus, 4 * vcpus, (used, 2 * used), **identity)


def filled_at_random(random, count):
    sizes = random.choice([40, 64, 80], count).tolist()
    return [
        real_host(n, size, int(random.integers(size + 1)), n % 2) for n, size in enumerate(sizes)
    ]


@contextlib.contextmanager
def controllers(count, **settings):
    """Yield Nova, and the sockets of daemons that share no bookings."""
    with contextlib.ExitStack() as stack:
        daemons = [stack.enter_context(daemon_thread.running(**settings)) for _ in range(count)]
        yield Scheduler(daemons[0].socket_path), [daemon.socket_path for daemon in daemons]
    assert advice.BREAKER.fallbacks == 0


@pytest.mark.parametrize("daemons", [1, 2])
def test_two_batches_at_once_on_a_thousand_hosts(daemons):
    race = Race(filled_at_random(np.random.default_rng(0), 1000), seed=0)
    with controllers(daemons) as (nova, sockets):
        results = race.run(nova, [(sockets[0], LARGE, 40), (sockets[-1], LARGE, 40)])
    assert [len(result) for result in results] == [40, 40]


def test_a_single_boot_goes_on_past_the_short_list_when_every_claim_there_is_lost():
    hosts = [real_host(n, 64, 48) for n in range(60)] + [real_host(60, 64, 0)]
    race = Race(hosts, seed=0)
    offered = race.with_room(LARGE)
    race.with_room = lambda size: offered
    for taken in hosts[:60]:  # by another controller, since Placement answered
        race.free[taken.uuid][0] = 0
    with controllers(1, strategy="energy") as (nova, (socket,)):
        (((winner, *_),),) = race.run(nova, [(socket, LARGE, 1)])
    assert (winner.service_host, race.lost_claims) == ("h60", 60)


def test_the_winners_cell_keeps_its_alternates():
    hosts = [real_host(n, 64, 8, cell=int(0 < n < 50)) for n in range(53)]
    for number, each in enumerate(hosts):
        each.failed_builds = (number > 0) + (number >= 50)
    with controllers(1) as (nova, (socket,)):
        ((selections,),) = Race(hosts, seed=0).run(nova, [(socket, LARGE, 1)])
    assert selections[0].service_host == "h0"
    assert [selection.cell_uuid for selection in selections] == [CELLS[0]] * 3


@pytest.mark.parametrize("seed", range(18))
def test_no_request_fails_while_a_host_has_room_for_it(seed):
    random = np.random.default_rng(seed)
    race = Race(filled_at_random(random, int(random.integers(8, 30))), seed)
    strategy = names.STRATEGIES[seed % len(names.STRATEGIES)]
    with controllers(int(random.integers(1, 4)), strategy=strategy) as (nova, sockets):
        CONF.set_override("spare_hosts", 1, "kdqn")  # so that small fleets are narrowed too
        requests = [
            (str(random.choice(sockets)), Size(vcpus, 2048 * vcpus, 0), int(random.integers(1, 12)))
            for vcpus in random.choice([8, 16, 32], 5).tolist()
        ]
        results = race.run(nova, requests)
    assert race.failures == [[]] * results.count(None)
