"""The forms of Nova's notifications that tests/live cannot bring about."""

import pytest

from kdqn_daemon.cloud import notifications
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.fleet.outcomes import Event
from tests.unit.worker_fixtures import make_context

SENT = "1970-01-01 00:01:40.5"


def failure(exception):
    fault = {notifications.DATA: {"exception": exception}}
    payload = {notifications.DATA: {"uuid": "vm", "node": None, "fault": fault}}
    return notifications.parse("instance.create.error", "nova-compute:a", payload, SENT, "req-1")


def test_only_a_hosts_own_failure_counts_against_it():
    assert failure("libvirtError") == Event("vm", "build_failed", 100.5, "a")
    assert failure("GroupAffinityViolation") is None


@pytest.mark.parametrize("payload", [None, "text", {}, {notifications.DATA: {"flavor": 7}}])
def test_a_malformed_notification_is_dropped(payload):
    kept = []
    endpoint = notifications._Endpoint(kept.append)
    endpoint.info({}, "", "instance.create.end", payload, {"timestamp": SENT})
    assert kept == []


@pytest.mark.parametrize("url", ["hunter2", "carrier-pigeon://me:hunter2@127.0.0.1/"])
def test_a_wrong_transport_url_is_not_repeated(tmp_path, url):
    with pytest.raises(KdqnError, match="transport_url") as raised:
        notifications.listen(make_context(tmp_path).conf, url, bool)
    assert "hunter2" not in str(raised.value)
