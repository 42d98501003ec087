import json

import pytest

from kdqn_daemon.cloud.connection import CloudError
from kdqn_daemon.collector import sites
from kdqn_daemon.worker.jobs.routing import Router


def test_shares_follow_the_replicas_but_not_an_outage_of_the_api(operator, monkeypatch, tmp_path):
    operator.deploy("--strategy", "cost")
    stacks, router = operator.stacks(), Router(operator.context)

    def shares():
        routed = json.loads((tmp_path / "routes.json").read_text())["applications"]["shop"]
        return {name: each["share"] for name, each in routed["sites"].items()}

    def active(_):
        return {server for stack in stacks.values() for server in stack.members}

    def unreachable(_):
        raise CloudError("timed out")

    monkeypatch.setattr(sites, "active_servers", active)
    stacks["warsaw"].resize(5, 0)
    router()
    assert shares() == pytest.approx({"warsaw": 5 / 8, "madrid": 3 / 8})
    monkeypatch.setattr(sites, "active_servers", unreachable)
    with pytest.raises(Exception, match="warsaw: timed out"):
        router()
    assert shares() == pytest.approx({"warsaw": 5 / 8, "madrid": 3 / 8})
