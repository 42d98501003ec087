"""No stack is updated as another user or project. The daemon's account is an admin's."""

import json
import uuid

import pytest
import yaml

from kdqn_daemon.cloud import heat
from tests.live.driving import eventually, run
from tools.cloud import contents, layout

pytestmark = pytest.mark.core
TEMPLATE = layout.SOURCE / "etc/heat/group.yaml"
PARAMETERS = {"image": layout.IMAGE, "flavor": "tiny"}


def await_completion(cloud, stack):
    eventually(lambda: heat.get_stack(cloud, stack)["stack_status"] in heat.WORKING)


@pytest.fixture
def tenant(cloud):
    """A member of a project of its own, which the daemon's user is a member of too."""
    name, identity = f"tenant-{uuid.uuid4().hex[:8]}", cloud.identity
    project = identity.create_project(name=name, domain_id="default")
    user = identity.create_user(name=name, password=layout.PASSWORD, domain_id="default")
    for member in (user, identity.find_user("kdqn")):
        identity.assign_project_role_to_user(project, member, identity.find_role("member"))
    logged_in = contents.connect(auth={"username": name, "project_name": name})
    yield logged_in
    for stack in logged_in.orchestration.stacks():
        logged_in.orchestration.delete_stack(stack)
    eventually(lambda: not list(logged_in.orchestration.stacks()))
    identity.delete_user(user)
    identity.delete_project(project)


@pytest.fixture
def clouds_yaml(tenant):
    """Adds the entries "owner" and "colleague", both in the tenant's project."""
    file = layout.ETC / "clouds.yaml"
    original = file.read_text()
    entries, name = yaml.safe_load(original)["clouds"], tenant.config.auth["username"]
    usual = entries[layout.CLOUD_NAME]
    for entry, user in {"owner": name, "colleague": "kdqn"}.items():
        entries[entry] = usual | {"auth": usual["auth"] | {"username": user, "project_name": name}}
    file.write_text(json.dumps({"clouds": entries}))
    yield
    file.write_text(original)


def owners(cloud, tenant):
    """The users of the servers that were made for the tenant's stacks, in any project."""
    stacks = {stack.name for stack in tenant.orchestration.stacks()}
    listed = cloud.compute.servers(all_projects=True)
    return [(s.user_id, s.project_id) for s in listed if s.metadata.get("stack") in stacks]


@pytest.mark.usefixtures("clouds_yaml")
def test_a_parameter_needs_the_owners_credentials_and_a_signal_does_not(
    cloud, tenant, any_daemon, tmp_path
):
    body = {"stack_name": "web", "template": TEMPLATE.read_text(), "parameters": PARAMETERS}
    stack = heat.call(tenant, "create", "POST", json=body)["stack"]["id"]
    await_completion(tenant, stack)
    owner = tenant.current_user_id, tenant.current_project_id

    def scale(**fields):
        group = {"stack": stack, "resource": "replicas", "max_size": 5} | fields
        (draft := tmp_path / "draft").write_text(json.dumps({"groups": {"web": group}}))
        draft.rename(tmp_path / "groups.yaml")

    def status():
        return run("kdqn", "scale", "status", "-f", "value", check=False).stdout

    scale(parameter="size", min_size=2)
    any_daemon.restart(f"[scaling]\ngroups_file = {tmp_path}/groups.yaml\nminute_seconds = 1\n")
    eventually(lambda: f"hand it to user 'kdqn' of project {cloud.current_project_id}" in status())
    scale(parameter="size", min_size=2, cloud="colleague")
    eventually(lambda: f"hand it to user 'kdqn' of project {owner[1]}" in status())
    assert "scale by `signals`" in status()
    assert heat.get_stack(tenant, stack)["updated_time"] is None

    scale(parameter="size", min_size=2, cloud="owner")
    eventually(lambda: owners(cloud, tenant) == [owner] * 2)
    scale(signals={"out": "scale_out", "in": "scale_in"}, min_size=3)
    eventually(lambda: owners(cloud, tenant) == [owner] * 3)
    any_daemon.reset()


@pytest.mark.usefixtures("clouds_yaml")
def test_an_application_is_not_updated_by_a_colleague(cloud, tenant, daemon, tmp_path):
    example = yaml.safe_load((layout.SOURCE / "etc/kdqn/examples/sites.yaml").read_text())
    app = {"name": "owned", "type": "web", "replica": {"vcpus": 1, "memory_gb": 0.5, "disk_gb": 1}}
    app["heat"] = {"template": str(TEMPLATE), "parameters": {"image": layout.IMAGE}}

    def deploy(replicas):
        place = {"cloud": "owner", "zone": "zone-a", "parameters": {"flavor": "tiny"}}
        sites = {"only": example["sites"]["frankfurt"] | place}
        (tmp_path / "sites.yaml").write_text(json.dumps({"sites": sites}))
        (tmp_path / "app.yaml").write_text(json.dumps(app | {"replicas": replicas}))
        files = tmp_path / "app.yaml", "--sites", tmp_path / "sites.yaml"
        return run("kdqn", "app", "deploy", *files, "--strategy", "cost", check=False)

    try:
        assert (done := deploy(1)).returncode == 0, done.stderr
        # The site names the same entry, but this operator's clouds.yaml has another user in it.
        file = layout.ETC / "clouds.yaml"
        entries = json.loads(file.read_text())["clouds"]
        file.write_text(json.dumps({"clouds": entries | {"owner": entries["colleague"]}}))
        assert "Use the owner's credentials" in deploy(2).stderr
        assert owners(cloud, tenant) == [(tenant.current_user_id, tenant.current_project_id)]
    finally:
        run("kdqn", "app", "delete", "owned", "--forget", check=False)
