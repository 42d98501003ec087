"""The checks that ask the cloud, against the real Placement and a stand-in for Nova's API."""

import json
import uuid

import pytest
import requests
from placement.tests.functional.fixtures.placement import PlacementFixture
from wsgi_intercept import interceptor

from tests.unit.doctor.test_advice import operator_weighers

COMPUTE = "http://127.0.0.1:1/v2.1"  # intercepted, so nothing connects
HOSTS, GPUS_EACH = 3, 4


def add_provider(endpoint, resource, parent=None):
    name = str(uuid.uuid4())
    headers = {"X-Auth-Token": "admin", "OpenStack-API-Version": "placement 1.29"}
    body = {"name": name, "uuid": name, "parent_provider_uuid": parent}
    url = f"{endpoint}/resource_providers"
    requests.post(url, json=body, headers=headers).raise_for_status()
    body = {"resource_provider_generation": 0, "inventories": {resource: {"total": 8}}}
    requests.put(f"{url}/{name}/inventories", json=body, headers=headers).raise_for_status()
    return name


@pytest.fixture(scope="module")
def placement():
    with PlacementFixture() as fixture:
        for _ in range(HOSTS):
            host = add_provider(fixture.endpoint, "VCPU")
            for _ in range(GPUS_EACH):
                add_provider(fixture.endpoint, "VGPU", host)
        yield fixture.endpoint


@pytest.fixture
def metadata(doctor, placement, tmp_path, monkeypatch):
    """That of the cloud's one aggregate."""
    metadata = {}

    def nova_api(environ, start_response):
        start_response("200 OK", [("Content-Type", "application/json")])
        version = {"id": "v2.1", "status": "CURRENT", "min_version": "2.1", "version": "2.100"}
        answer = {
            "version": version | {"links": [{"rel": "self", "href": COMPUTE}]},
            "hypervisor_statistics": {"count": HOSTS},
            "aggregates": [{"name": "big", "hosts": ["a"], "metadata": metadata}],
        }
        return [json.dumps(answer).encode()]

    cloud = {
        "auth_type": "admin_token",
        "auth": {"endpoint": COMPUTE, "token": "admin"},
        "placement_endpoint_override": placement,
    }
    (tmp_path / "clouds.yaml").write_text(json.dumps({"clouds": {"here": cloud}}))
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(tmp_path / "clouds.yaml"))
    doctor.configure_daemon("[cloud]\nos_cloud = here\n")
    with interceptor.RequestsInterceptor(lambda: nova_api, url=COMPUTE):
        yield metadata


def test_candidates_count_against_the_limit_and_not_hosts(doctor, metadata):
    assert doctor("[scheduler]\nmax_placement_results = 12\n") == (0, [])
    status, (finding,) = doctor("[scheduler]\nmax_placement_results = 11\n")
    assert status == 1
    assert "at most 11 of the 12 candidates for VGPU" in finding["problem"]


@pytest.mark.parametrize(("value", "faults"), [("500", 1), ("nan", 1), ("2", 0), ("much", 0)])
def test_an_aggregate_can_outvote_the_ranking(doctor, metadata, value, faults):
    metadata["cpu_weight_multiplier"] = value
    _, findings = doctor()
    assert [row["check"] for row in findings] == ["aggregate multipliers"] * faults


def test_an_aggregate_can_give_a_weigher_the_last_word(doctor, metadata):
    metadata["hypervisor_version_weight_multiplier"] = "500"
    status, rows = doctor.rows()
    assert (status, operator_weighers(rows)) == (0, ["HypervisorVersionWeigher"])
