import time
import types

import openstack
import pytest

from kdqn_daemon.cloud import connection, fields
from kdqn_daemon.fleet.facts import HostFacts
from kdqn_daemon.fleet.nodes import Host
from kdqn_daemon.fleet.outcomes import Sighting
from kdqn_daemon.store import hosts, servers, values
from kdqn_daemon.worker.jobs import poll
from tests.unit.worker_fixtures import make_context


class Nova:
    """Lists no server. The cell of the host "far" is down, and the server "archived" is gone."""

    def __init__(self):
        self.polled_since, self.audits, self.asked_for, self.audit_fails = [], 0, [], False

    def get_json(self, service, path, microversion, **query):
        if path == "/os-services":
            return {"services": [{"host": "far", "status": "UNKNOWN"}] * (microversion >= "2.69")}
        if path != "/servers/detail":
            self.asked_for.append(uuid := path.removeprefix("/servers/"))
            if uuid == "archived":
                raise openstack.exceptions.NotFoundException
            if microversion < "2.69":
                raise openstack.exceptions.HttpException("500")
            return {"server": {"id": uuid, "status": "UNKNOWN"}}
        if "changes-since" in query:
            self.polled_since.append(fields.seconds(query["changes-since"]))
        else:
            self.audits += 1
            if self.audit_fails:
                raise openstack.exceptions.HttpException("500")
        return {"servers": []}


@pytest.fixture
def nova(monkeypatch):
    made = Nova()
    monkeypatch.setattr(connection, "get_json", made.get_json)
    return made


@pytest.fixture
def context(tmp_path):
    made = make_context(tmp_path)
    made.cloud = types.SimpleNamespace(compute=None)
    return made


def test_the_servers_of_a_down_cell_stay_and_are_audited_no_more_often(context, nova):
    nodes = {"archived": "near.example", "down": "far.example", "just went down": "other.example"}
    with context.database.writing() as database:
        hosts.save(database, [Host(HostFacts("u", "far.example", 1, {}), "far", "", True)])
        servers.record(database, [Sighting(s, 1, "", {}, nodes[s], started=1) for s in nodes])
    poller = poll.Poller(context)
    poller()
    assert "1 servers were in a cell that was down" in poller()
    assert (nova.audits, nova.asked_for) == (1, ["archived", "just went down"])
    with context.database.reading() as database:
        assert [server.uuid for server in servers.running(database)] == ["down", "just went down"]


def test_a_failed_audit_is_not_repeated_with_each_poll(context, nova):
    poller, nova.audit_fails = poll.Poller(context), True
    with pytest.raises(connection.CloudError):
        poller()
    poller()
    assert (nova.audits, len(nova.polled_since)) == (1, 2)


def test_a_new_leader_polls_on_from_where_the_last_one_was(context, nova):
    began = int(time.time())
    for _ in range(2):
        poll.Poller(context)()
    first, second = nova.polled_since
    assert first < began - 29 * 86400
    assert began <= second + poll.OVERLAP_SECONDS <= time.time()


def test_after_a_clock_was_set_back_the_poll_does_not_ask_about_the_future(context, nova):
    with context.database.writing() as database:
        values.put(database, poll.POLLED_UNTIL, time.time() + 3600)
    poll.Poller(context)()
    assert nova.polled_since[0] < time.time() - context.conf.cloud.poll_interval
