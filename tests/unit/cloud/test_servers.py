"""The forms of Nova's list of servers that tests/live cannot bring about."""

import types

import pytest

from kdqn_daemon.cloud import connection, servers
from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.server import Request, Server

LISTED = {
    "id": "vm",
    "status": "ACTIVE",
    "tenant_id": "project",
    "image": "",
    "flavor": {"vcpus": 1, "ram": 512, "disk": 20, "ephemeral": 0, "swap": ""},
    "created": "1970-01-01T00:00:10Z",
    "updated": "1970-01-01T00:00:20Z",
    "OS-SRV-USG:launched_at": "1970-01-01T00:00:15.000000",
    servers.NODE: "a",
}


def test_a_listed_server():
    (found,) = servers.outcomes([LISTED])
    assert resources.size(found.resources) == (1, 512, 0)
    assert (found.node, found.started, found.ended) == ("a", 10, None)


def test_a_listed_rejection_has_what_was_asked_for():
    fault = {"status": "ERROR", "fault": {"message": "No valid host was found."}}
    (found,) = servers.outcomes(
        [LISTED | fault | {"OS-SRV-USG:launched_at": None, servers.ZONE: "east"}]
    )
    assert found.request == Request(
        Server(found.server, {"VCPU": 1, "MEMORY_MB": 512}, "project", "east")
    )


def test_a_server_that_is_moving_or_in_a_dead_cell_says_nothing():
    dead_cell = {"id": "vm", "status": "UNKNOWN", "tenant_id": "project"}
    assert servers.outcomes([LISTED | {"status": "MIGRATING"}, dead_cell]) == []


def test_an_account_that_sees_no_hosts_is_refused():
    with pytest.raises(connection.CloudError, match="admin"):
        servers.outcomes([{key: value for key, value in LISTED.items() if key != servers.NODE}])


def test_paging_goes_on_after_a_page_from_which_nova_dropped_a_duplicate(monkeypatch):
    def get_json(service, path, microversion, marker=-1, **query):
        return {"servers": [{"id": number} for number in range(marker + 1, 20)][:9]}

    monkeypatch.setattr(connection, "get_json", get_json)
    assert sum(map(len, servers.pages(types.SimpleNamespace(compute=None), size=10))) == 20


def test_paging_follows_novas_links_when_its_pages_are_shorter_than_asked(monkeypatch):
    def get_json(service, path, microversion, marker=-1, **query):
        page = [{"id": number} for number in range(marker + 1, 5)][:2]
        return {"servers": page, "servers_links": ["next"] * (len(page) == 2)}

    monkeypatch.setattr(connection, "get_json", get_json)
    pages = servers.pages(types.SimpleNamespace(compute=None), size=100)
    assert [server["id"] for page in pages for server in page] == [0, 1, 2, 3, 4]


def test_a_retry_within_the_same_second_blames_the_first_host(monkeypatch):
    step = {"event": servers.BUILD_STEP, "start_time": "2027-01-02T10:38:53.000000"}
    newest_first = [step | {"host": "alternate"}, step | {"host": "broken"}]
    monkeypatch.setattr(servers, "actions", lambda *_: [{"action": "create", "request_id": "r"}])
    monkeypatch.setattr(servers, "_get", lambda *_: {"instanceAction": {"events": newest_first}})
    assert servers.failed_hosts(None, "uuid") == ["broken"]
