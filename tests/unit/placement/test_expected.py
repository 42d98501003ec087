import numpy as np
import pytest

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.resources import GPU
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.placement import expected, table
from kdqn_daemon.placement.mix import Mix, Scope

PLAIN = Host("plain", "plain", 64, resources.plain(64, 256, 0), zone="a")
CARDS = Host("cards", "cards", 16, resources.plain(16, 64, 0) | {GPU: 3}, zone="b")


def seen_as(hosts, scopes=()):
    fleet = Fleet(hosts)
    layout = table.Layout.of(fleet, [Scope(), *scopes])
    return table.filled(table.blank(hosts), fleet, layout, ""), layout.sections


def guesses(hosts, *needs):
    mix = Mix((), (), np.ones((len(needs), 1), np.float32))
    found = expected.with_guesses(np.array(needs, np.float32), mix, *seen_as(hosts))
    assert found.needs[: found.seen].tolist() == list(needs)
    return found.needs[found.seen :].round(3).tolist()


def test_the_largest_flavors_are_doubled_as_far_as_a_host_could_hold_them():
    assert guesses([PLAIN], [0, 1, 1], [0, 8, 8], [0, 4, 160]) == [
        [0, 16, 16],
        [0, pytest.approx(6.4), 256],
    ]


def test_a_guess_with_devices_must_fit_a_host_that_has_them():
    assert guesses([PLAIN, CARDS], [0, 8, 32, 0], [0, 4, 4, 2])[1:] == [
        [0, 16, 64, 0],
        [0, 6, 6, 3],
    ]


def test_a_guess_that_outgrows_a_numa_node_spans_more():
    assert guesses([PLAIN.with_numa_nodes(2)], [1, 32, 8], [1, 8, 16]) == [[2, 64, 16], [1, 16, 32]]


def test_guesses_count_for_less_as_requests_come():
    needs, demand = np.array([[0, 1, 1]], np.float32), np.full((1, 1), 100, np.float32)
    mixes = [Mix((), (), demand, requests) for requests in (1, 500, 9500)]
    guessed = [expected.with_guesses(needs, mix, *seen_as([PLAIN])).demand[-1, 0] for mix in mixes]
    assert guessed == pytest.approx([108, 4.2, 0.41], rel=0.01)


def test_the_same_demand_presses_harder_on_a_smaller_zone():
    cloud = seen_as([PLAIN, CARDS], [Scope("a"), Scope("b")])
    assert expected.by_pressure(np.ones((1, 3)), *cloud)[0] == pytest.approx([1, 1.25, 5])
