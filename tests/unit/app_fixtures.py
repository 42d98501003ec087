"""An operator who deploys the example application."""

import dataclasses
import json

import pytest
import yaml

from benchmarks.stand_ins import StandIns
from kdqn_daemon.actions import app_rollout
from kdqn_daemon.cli import main
from kdqn_daemon.collector import sites
from kdqn_daemon.store import applications
from tests.unit.apps.samples import EXAMPLES
from tests.unit.worker_fixtures import make_context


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
    monkeypatch.setattr(
        sites, "read", lambda _, site, app=None: dataclasses.replace(site, project="p")
    )
    monkeypatch.setattr(app_rollout, "POLL_SECONDS", 0)
    monkeypatch.setattr(app_rollout, "LABEL_SECONDS", 0)
    made = Operator(tmp_path, capsys)
    yield made
    for cloud in made.clouds.values():
        cloud.close()
