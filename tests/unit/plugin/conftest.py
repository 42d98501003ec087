import tempfile

import pytest

from nova_kdqn import advice, client
from tools import daemon_thread, nova_handlers


@pytest.fixture(autouse=True, params=[True, False], ids=["ranks first", "filters first"])
def ranks_first(request, monkeypatch):
    monkeypatch.setattr(nova_handlers.Scheduler, "ranks_first", request.param)
    return request.param


@pytest.fixture(autouse=True)
def fresh_plugin(monkeypatch):
    monkeypatch.setattr(advice, "BREAKER", client.Breaker())
    yield
    nova_handlers.CONF.reset()


@pytest.fixture
def socket_path():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is too long for a socket
        yield f"{folder}/kdqn.sock"


@pytest.fixture
def daemon():
    with daemon_thread.running() as running:
        yield running


@pytest.fixture
def nova(daemon):
    return nova_handlers.Scheduler(daemon.socket_path)
