"""Plans on the servers of a real Heat stack."""

import base64
import csv
import email
import math
import subprocess
import uuid
from pathlib import Path

import pytest
import yaml

from tests.live import driving
from tools.cloud import layout

SURVEY = Path(__file__).parents[2] / "etc/kdqn/examples/survey.xml"
SMALL, LARGE = "tiny", "medium"


def server(name, flavor, **more):
    properties = {"name": name, "flavor": flavor, "image": layout.IMAGE, **more}
    properties["networks"] = [{"allocate_network": "none"}]
    return {"type": "OS::Nova::Server", "properties": properties}


@pytest.fixture
def stack(cloud):
    """One server, and a group of two that are tagged with the stack's name."""
    name = f"workflow-{uuid.uuid4().hex[:8]}"
    workers = {"count": 2, "resource_def": server("worker-%index%", SMALL, tags=[name])}
    resources = {
        "head": server("head", LARGE),
        "workers": {"type": "OS::Heat::ResourceGroup", "properties": workers},
    }
    heat = cloud.orchestration
    created = heat.create_stack(
        name=name, template={"heat_template_version": "2021-04-16", "resources": resources}
    )
    try:
        driving.eventually(lambda: heat.get_stack(created.id).status != "CREATE_IN_PROGRESS")
        assert heat.get_stack(created.id).status == "CREATE_COMPLETE"
        yield name
    finally:
        heat.delete_stack(created.id)
        driving.eventually(lambda: name not in {each.name for each in heat.stacks()})


@pytest.mark.core
def test_a_plan_runs_on_the_servers_of_a_stack_or_a_tag(stack, servers, tmp_path):
    servers.boot(name="bystander")

    def plan(*source):
        out = tmp_path / "plan.csv"
        words = ["workflow", "plan", SURVEY, *source, "--method", "heft", "--schedule", out]
        return driving.run_json("kdqn", *words), list(csv.DictReader(out.read_text().splitlines()))

    summary, rows = plan("--stack", stack)
    assert summary["nodes"] == 3
    assert {row["node"] for row in rows} == {"head", "worker-0", "worker-1"}
    split = rows[0]  # 40 s of work, first on the fastest node
    assert (split["task"], split["node"]) == ("split", "head")
    assert float(split["end"]) == pytest.approx(40 / math.log(layout.FLAVORS[LARGE][0] + 1))

    _, rows = plan("--tag", stack)
    assert {row["node"] for row in rows} == {"worker-0", "worker-1"}


def test_the_dask_template_boots_a_head_and_workers_with_their_setup(cloud):
    name = f"dask-{uuid.uuid4().hex[:8]}"
    values = {"image": layout.IMAGE, "flavor": SMALL, "workers": 2, "subnet": "10.0.0.0/24"}
    values |= {"dask_version": "2026.11.0", "certificate": "PUBLIC", "key": "SECRET"}
    parameters = [f"--parameter={key}={value}" for key, value in values.items()]
    template = layout.SOURCE / "etc/heat/dask.yaml"
    try:
        driving.run("openstack", "stack", "create", "--wait", "-t", template, *parameters, name)
        workers = sorted(cloud.compute.servers(tags=name), key=lambda each: each.name)
        assert [each.name for each in workers] == [f"{name}-worker-0", f"{name}-worker-1"]
        _, config, script = email.message_from_bytes(base64.b64decode(workers[0].user_data)).walk()
        files = {each["path"]: each for each in yaml.safe_load(config.get_payload())["write_files"]}
        assert files["/etc/dask/cluster.key"]["content"] == "SECRET"
        assert "distributed==2026.11.0" in files["/usr/local/sbin/install-dask"]["content"]
        subprocess.run(["sh", "-n"], input=script.get_payload(), text=True, check=True)
    finally:
        driving.run("openstack", "stack", "delete", "--yes", "--wait", name, check=False)
