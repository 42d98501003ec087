import copy
import itertools
import types

import pytest

from kdqn_daemon.cloud import aggregates

FIRST = {"kdqn-a": {"h1", "h2"}, "kdqn-b": {"h3"}}
SECOND = {"kdqn-a": {"h1", "h3"}, "kdqn-c": {"h2"}}


class Killed(Exception):
    pass


class Nova:
    """As strict as the real one: no call may be repeated. It can die just after any change."""

    def __init__(self):
        self.compute, self.all, self.owned = self, {}, {}
        self.changes, self.die_after = 0, None

    def _changed(self):
        self.changes += 1
        if self.changes == self.die_after:
            raise Killed

    def aggregates(self):
        return copy.deepcopy(list(self.all.values()))

    def create_aggregate(self, name):
        assert name not in self.state()
        key = f"uuid-{self.changes}"
        self.all[key] = types.SimpleNamespace(id=key, uuid=key, name=name, hosts=[], metadata={})
        self._changed()
        return copy.deepcopy(self.all[key])

    def add_host_to_aggregate(self, key, host):
        assert host not in self.all[key].hosts
        self.all[key].hosts.append(host)
        self._changed()

    def remove_host_from_aggregate(self, key, host):
        self.all[key].hosts.remove(host)
        self._changed()

    def delete_aggregate(self, aggregate):
        assert not self.all.pop(aggregate.id).hosts
        self._changed()

    def state(self):
        return {each.name: set(each.hosts) for each in self.all.values()}

    def publish(self, wanted, **options):
        self.publisher = aggregates.Publisher(self, self.owned, lambda o: setattr(self, "owned", o))
        return list(self.publisher.publish(wanted, **options))


def test_only_differences_are_sent():
    nova = Nova()
    nova.publish(FIRST)
    assert nova.publish(FIRST) == []
    assert len(nova.publish(SECOND)) == 6
    assert nova.state() == SECOND
    nova.publish({})
    assert (nova.state(), nova.owned) == ({}, {})


def test_a_death_after_any_call_is_mended_with_no_call_repeated():
    for die_after in itertools.count(1):
        nova = Nova()
        nova.die_after = die_after
        for wanted in (FIRST, SECOND, {}):
            try:
                nova.publish(wanted)
            except Killed:
                nova.publish(wanted)
            assert nova.state() == wanted
        assert nova.changes == 16
        if die_after > nova.changes:
            break


@pytest.mark.parametrize("was_ours", [False, True])
def test_an_operators_aggregate_with_our_name_is_left_alone(was_ours):
    nova = Nova()
    if was_ours:
        nova.publish(FIRST)
        nova.all.clear()
    nova.create_aggregate("kdqn-a")
    nova.publish(FIRST)
    assert nova.publisher.foreign == ["kdqn-a"]
    nova.publish({})
    assert nova.state() == {"kdqn-a": set()}


def test_one_with_metadata_is_left_as_it_is_with_a_warning_unless_forced():
    nova = Nova()
    nova.publish(FIRST)
    for each in nova.all.values():
        each.metadata["disks"] = "ssd"
    nova.publish(FIRST | {"kdqn-a": {"h1"}})  # h2 is disabled
    assert nova.publisher.held_back == []
    nova.publish(SECOND)
    assert nova.state() == FIRST | {"kdqn-c": {"h2"}}
    assert nova.publisher.held_back == [
        "kdqn-a is in use (disks) and is left as it is, but its cluster has gained h3 and lost h2",
        "kdqn-b is in use (disks) and is left as it is, but no cluster needs it",
    ]
    nova.publish({})
    assert nova.state() == FIRST
    nova.publish({}, force=True)
    assert (nova.state(), nova.owned) == ({}, {})
