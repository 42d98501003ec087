import dataclasses
import json

import pytest
import yaml

from benchmarks.stand_ins import StandIns
from kdqn_daemon.backends import app_rollout
from kdqn_daemon.cli import main
from kdqn_daemon.cloud import sites
from kdqn_daemon.cloud.connection import CloudError
from kdqn_daemon.store import applications
from kdqn_daemon.worker.jobs.routing import Router
from tests.unit.apps.samples import EXAMPLES
from tests.unit.worker_fixtures import make_context

REFUSAL = 403, {"error": {"message": "Stack quota exceeded"}}


class Operator:
    """Has the example sites, each in a cloud of its own. Heat is stood in for; Nova is left out."""

    def __init__(self, directory, capsys):
        self._capsys, self._sites = capsys, directory / "sites.yaml"
        listed = yaml.safe_load((EXAMPLES / "sites.yaml").read_text())["sites"]
        self.clouds = {name: StandIns() for name in listed}
        entries = {
            name: {"auth_type": "none", "auth": {"endpoint": f"{cloud.url}/v1/project"}}
            for name, cloud in self.clouds.items()
        }
        (directory / "clouds.yaml").write_text(json.dumps({"clouds": entries}))
        listed = {name: site | {"cloud": name} for name, site in listed.items()}
        self._sites.write_text(json.dumps({"sites": listed}))
        self.context = make_context(directory)
        self.votes()  # creates the database

    def kdqn(self, *words):
        code = main.main(["app", *words, *self.context.argv])
        return code, "".join(self._capsys.readouterr())

    def deploy(self, *options):
        return self.kdqn("deploy", f"{EXAMPLES}/app.yaml", "--sites", str(self._sites), *options)

    def stacks(self):
        return {
            name: stack for name, cloud in self.clouds.items() for stack in cloud.stacks.values()
        }

    def requests(self):
        return {name: stack.requests for name, stack in self.stacks().items()}

    def votes(self):
        with self.context.database.reading() as connection:
            return [each.strategy for each in applications.choices(connection, 0)]


@pytest.fixture
def operator(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", f"{tmp_path}/clouds.yaml")
    monkeypatch.setattr(sites, "read", lambda cloud, site: dataclasses.replace(site, project="p"))
    monkeypatch.setattr(app_rollout, "POLL_SECONDS", 0)
    monkeypatch.setattr(app_rollout, "LABEL_SECONDS", 0)
    made = Operator(tmp_path, capsys)
    yield made
    for cloud in made.clouds.values():
        cloud.close()


def test_a_partial_failure_is_reported_and_resumed(operator):
    operator.clouds["madrid"].answer_to_changes = REFUSAL
    code, output = operator.deploy("--strategy", "cost")
    assert (code, operator.requests()) == (1, {"warsaw": [8]})
    assert "madrid: Cannot create the stack: Stack quota exceeded" in output
    assert "shop web failed cost" in operator.kdqn("list", "-f", "value")[1]
    operator.clouds["madrid"].answer_to_changes = None
    assert operator.deploy("--strategy", "cost")[0] == 0
    assert operator.requests() == {"warsaw": [8], "madrid": [4]}
    assert operator.stacks()["madrid"].parameters["strategy"] == "cost"
    assert operator.votes() == ["cost"]


def test_a_failed_stack_is_updated_and_a_sound_one_is_not(operator):
    operator.deploy("--strategy", "cost")
    operator.stacks()["madrid"].fail("No valid host")
    assert operator.deploy("--strategy", "cost")[0] == 0
    assert operator.requests() == {"warsaw": [8], "madrid": [4, 4]}


def test_old_sites_serve_until_the_new_plan_stands(operator):
    operator.deploy("--strategy", "cost")
    operator.clouds["lulea"].answer_to_changes = REFUSAL
    assert operator.deploy("--strategy", "load")[0] == 1
    assert operator.requests() == {"warsaw": [8], "madrid": [4, 8]}
    operator.clouds["lulea"].answer_to_changes = None
    assert operator.deploy("--strategy", "load")[0] == 0
    assert operator.requests() == {"lulea": [4], "madrid": [4, 8]}


def test_a_matched_strategy_is_no_vote(operator):
    assert operator.deploy()[0] == 0
    assert operator.votes() == []


def test_a_delete_keeps_the_record_of_what_is_left(operator):
    operator.deploy("--strategy", "cost")
    operator.clouds["madrid"].answer_to_changes = 503, None
    assert operator.kdqn("delete", "shop")[0] == 1
    assert operator.kdqn("show", "shop", "-f", "value", "-c", "site")[1].startswith("madrid\n")
    operator.clouds["madrid"].answer_to_changes = None
    assert operator.kdqn("delete", "shop")[0] == 0
    assert operator.stacks() == {}
    assert "There is no application 'shop'" in operator.kdqn("show", "shop")[1]


def test_a_cloud_that_is_gone_can_be_forgotten(operator):
    operator.deploy("--strategy", "cost")
    operator.clouds["madrid"].answer_to_changes = 503, None
    code, output = operator.kdqn("delete", "shop", "--forget")
    assert (code, list(operator.stacks())) == (0, ["madrid"])
    assert "kdqn-shop-madrid" in output
    assert operator.kdqn("list", "-f", "value") == (0, "")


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
