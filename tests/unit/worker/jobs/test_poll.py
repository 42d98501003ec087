import time

from kdqn_daemon.cloud import servers as nova
from kdqn_daemon.fleet.outcomes import Sighting
from kdqn_daemon.store import servers
from kdqn_daemon.worker.jobs import poll
from tests.unit.worker_fixtures import make_context


def test_an_unlisted_server_is_gone_only_if_nova_says_so(tmp_path, monkeypatch):
    context = make_context(tmp_path)
    context.cloud = None
    with context.database.writing() as connection:
        names = ["archived", "in a cell that is down"]
        servers.record(connection, [Sighting(n, 1, "", {}, "a", started=1) for n in names])
    monkeypatch.setattr(nova, "pages", lambda cloud, since=None: [[]])
    monkeypatch.setattr(nova, "exists", lambda cloud, uuid: uuid != "archived")
    poll.Reconciler(context)()
    with context.database.reading() as connection:
        assert [server.uuid for server in servers.running(connection)] == names[1:]


def test_a_new_leader_polls_on_from_where_the_last_one_was(tmp_path, monkeypatch):
    context, asked = make_context(tmp_path), []
    context.cloud = None
    monkeypatch.setattr(nova, "pages", lambda cloud, since=None: asked.append(since) or [])
    began = time.time()
    for _ in range(2):
        poll.Reconciler(context)()
    first, second = filter(None, asked)
    assert first < began - 29 * 86400
    assert began <= second + poll.OVERLAP_SECONDS <= time.time()
