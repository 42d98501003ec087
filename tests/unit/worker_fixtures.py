"""A worker's context on SQLite, for tests of the store and of jobs."""

from kdqn_daemon import conf
from kdqn_daemon.placement.journal import DecisionRecord, RankedHost
from kdqn_daemon.store import models
from kdqn_daemon.worker.context import Context


def make_context(directory, options="", socket_path=None):
    """options is more of the configuration file, starting in [DEFAULT]."""
    path = directory / "kdqn.conf"
    path.write_text(
        f"[DEFAULT]\nsocket_path = {socket_path or directory / 'kdqn.sock'}\n"
        f"state_path = {directory}\n[DEFAULT]\n{options}"
    )
    argv = [f"--config-file={path}"]
    return Context(conf.load(argv), argv)


def add_model(context, name, won=True, created=0):
    with context.database.writing() as connection:
        models.add(connection, models.Entry(name, created, "", 3, 1, 0.5, won), name.encode())


def model_in_use(context):
    with context.database.reading() as connection:
        return models.in_use(connection)


def decision(sequence, server, time, **fields):
    """A record that ranks the host "a" first."""
    texts = "request_id", "project", "strategy", "strategy_source", "goal_reason", "model"
    numbers = "vcpus", "memory_mb", "disk_gb", "candidates", "searched", "lasting"
    usual = dict.fromkeys(texts, "") | dict.fromkeys(numbers, 1)
    usual |= {"mode": "active", "move": False, "goal": {}}
    ranking = [RankedHost("a", "a", None, 0, "")]
    return DecisionRecord(
        sequence=sequence, server=server, time=time, ranking=ranking, **usual | fields
    )
