import json
import time

import pytest

from benchmarks.stand_ins import StandIns
from kdqn_daemon.cli import main
from kdqn_daemon.store import scaling as store
from kdqn_daemon.worker.jobs.scaling import Autoscaler
from tests.unit.app_fixtures import operator  # noqa: F401
from tests.unit.worker_fixtures import make_context


class World:
    """The daemon's scaling job, on a clock that a test moves."""

    def __init__(self, directory, capsys):
        self.now = time.time() // 60 * 60
        self.cloud = StandIns(lambda: self.now)
        self.file = directory / "groups.yaml"
        self._directory, self._capsys = directory, capsys
        self.context = None
        self.restart()

    def restart(self, options=""):
        if self.context:
            self.context.leadership.resign()
        options += f"{self.cloud.options()}[scaling]\ngroups_file = {self.file}\n"
        self.context = make_context(self._directory, options)
        self.context.leadership.campaign()
        self.job = Autoscaler(self.context, lambda: self.now)

    def describe(self, **groups):
        usual = {"resource": "replicas", "max_size": 20}
        for name, group in groups.items():
            groups[name] = usual | {"stack": name} | group
            if "signals" not in group:
                groups[name].setdefault("parameter", "size")
        self.file.write_text(json.dumps({"groups": groups}, indent=1))

    def run(self, minutes=1, stack=None, demand=None):
        """With a demand, it is spread over the stack's members each minute."""
        for _ in range(minutes):
            self.now += 60
            if stack:
                stack.load = dict.fromkeys(stack.members, min(demand / len(stack.members), 1))
            self.job()

    def status(self, name="web"):
        with self.context.database.reading() as connection:
            return store.groups(connection)[name].status

    def states(self, name="web"):
        with self.context.database.reading() as connection:
            return [row.record["state"] for row in store.decisions(connection, name, 100)]

    def demand(self, minutes, name="web"):
        end = int(self.now // 60) + 1
        with self.context.database.reading() as connection:
            return store.read_demand(connection, name, end - minutes, end)

    def kdqn(self, *words):
        code = main.main(["scale", *words, *self.context.argv])
        return code, "".join(self._capsys.readouterr())


@pytest.fixture
def world(tmp_path, capsys):
    made = World(tmp_path, capsys)
    yield made
    made.context.leadership.resign()
    made.cloud.close()
