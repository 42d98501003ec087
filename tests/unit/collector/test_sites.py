"""What tests/live cannot show, since its Nova has no quotas."""

import types

import openstack
import pytest

from kdqn_daemon.apps import deployment, planning
from kdqn_daemon.apps.application import App
from kdqn_daemon.apps.sites import ReplicaLimit
from kdqn_daemon.collector import sites
from kdqn_daemon.errors import KdqnError
from tests.unit.apps.samples import site

LIMITS = {"maxTotalCores": 20, "totalCoresUsed": 5, "maxTotalRAMSize": 8192, "totalRAMUsed": 4096}
ANSWERS = {
    "/limits": {"limits": {"absolute": LIMITS | {"maxTotalInstances": -1}}},
    "/os-availability-zone": {"availabilityZoneInfo": []},
}


def test_a_tenants_quota_stands_in_for_capacity(monkeypatch):
    def get_json(service, path, microversion, **query):
        if path not in ANSWERS:
            raise openstack.exceptions.ForbiddenException
        return ANSWERS[path]

    monkeypatch.setattr(sites, "get_json", get_json)
    cloud = types.SimpleNamespace(compute=None, current_project_id="p")
    found = sites.read(cloud, site("a", capacity={}))
    assert found.quota == {"vcpus": 15, "memory_gb": 4}
    assert (found.capacity, found.load) == ({"vcpus": 20, "memory_gb": 8}, 0.5)


def test_a_new_plan_may_reuse_what_the_old_one_holds():
    app, weights = App("app", "web", {"vcpus": 2}, replicas=3), {"cost": 1}
    full = site("a", load=1, free_on_hosts=ReplicaLimit(0, "free vcpus"), quota={"instances": 0})
    with pytest.raises(KdqnError, match="does not fit"):
        planning.plan(app, [full], weights)
    earlier = deployment.Deployment(
        app, weights, "", "", [deployment.Part(full, "s", 3, built=True)]
    )
    (placement,) = planning.plan(app, deployment.vacated([full], earlier), weights)
    assert placement.replicas == 3
