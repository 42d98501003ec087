"""The forms of Nova's reports that tests/live cannot bring about."""

import types

import pytest

from kdqn_daemon.cloud import connection, fields, notifications, servers
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.fleet.outcomes import Event
from tests.unit.worker_fixtures import make_context

SENT = "1970-01-01 00:01:40.5"
FLAVOR = {"vcpus": 4, "memory_mb": 8192, "root_gb": 20, "ephemeral_gb": 5, "swap_mb": 1500}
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


@pytest.mark.parametrize(
    ("extra_specs", "from_volume", "size"),
    [
        ({}, False, (4, 8192, 27)),
        ({}, True, (4, 8192, 7)),
        ({"resources:PCPU": "2"}, False, (2, 8192, 27)),
        ({"resources:VCPU": "0", "resources:MEMORY_MB": "0"}, False, (0, 0, 27)),
        ({"resources:VCPU": "many"}, False, (4, 8192, 27)),
    ],
)
def test_what_a_flavor_claims(extra_specs, from_volume, size):
    assert fields.claim(**FLAVOR, extra_specs=extra_specs, from_volume=from_volume) == size


def failure(exception):
    fault = {notifications.DATA: {"exception": exception}}
    payload = {notifications.DATA: {"uuid": "vm", "node": None, "fault": fault}}
    return notifications.parse("instance.create.error", "nova-compute:a", payload, SENT)


def test_only_a_hosts_own_failure_counts_against_it():
    assert failure("libvirtError") == Event("vm", "build_failed", 100.5, "a")
    assert failure("GroupAffinityViolation") is None


@pytest.mark.parametrize("payload", [None, "text", {}, {notifications.DATA: {"flavor": 7}}])
def test_a_malformed_notification_is_dropped_and_not_requeued(payload):
    endpoint = notifications._Endpoint(lambda outcome: pytest.fail("kept"))
    assert endpoint.info({}, "", "instance.create.end", payload, {"timestamp": SENT}) == "handled"


@pytest.mark.parametrize("url", ["hunter2", "carrier-pigeon://me:hunter2@127.0.0.1/"])
def test_a_wrong_transport_url_is_not_repeated(tmp_path, url):
    with pytest.raises(KdqnError, match="transport_url") as raised:
        notifications.listen(make_context(tmp_path).conf, url, bool)
    assert "hunter2" not in str(raised.value)


def test_a_listed_server():
    (found,) = servers.outcomes([LISTED])
    assert (found.size, found.node, found.started, found.ended) == ((1, 512, 0), "a", 10, None)


def test_a_server_that_is_moving_or_in_a_dead_cell_says_nothing():
    dead_cell = {"id": "vm", "status": "UNKNOWN", "tenant_id": "project"}
    assert servers.outcomes([LISTED | {"status": "MIGRATING"}, dead_cell]) == []


def test_an_account_that_sees_no_hosts_is_refused():
    with pytest.raises(connection.CloudError, match="admin"):
        servers.outcomes([{key: value for key, value in LISTED.items() if key != servers.NODE}])


def test_paging_follows_novas_links_when_its_pages_are_shorter_than_asked(monkeypatch):
    def get_json(service, path, microversion, marker=-1, **query):
        page = [{"id": number} for number in range(marker + 1, 5)][:2]
        return {"servers": page, "servers_links": ["next"] * (len(page) == 2)}

    monkeypatch.setattr(connection, "get_json", get_json)
    pages = servers.pages(types.SimpleNamespace(compute=None), size=100)
    assert [server["id"] for page in pages for server in page] == [0, 1, 2, 3, 4]
