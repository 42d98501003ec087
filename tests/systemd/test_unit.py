"""The shipped unit, with the manual's commands one straight after another."""

import json

import pytest

from tools.daemon_process import wait_for

CONNECT = "import socket; socket.socket(socket.AF_UNIX).connect('/run/kdqn/kdqn.sock')"


class Unit:
    def __init__(self, container):
        self._container = container

    def show(self, name):
        return self._container(f"systemctl show --value --property={name} kdqn-daemon")

    def status(self, first="true"):
        return json.loads(self._container(f"{first}; kdqn status -f json"))

    def processes(self):
        return self._container.run("find /proc -maxdepth 1 -user kdqn", check=False).stdout.split()

    def await_worker(self):
        wait_for(lambda: "leader" in self.status()["notes"], "the worker")

    def journal(self):
        """What its latest start has logged."""
        start = self.show("InvocationID")
        return self._container(f"journalctl --sync; journalctl _SYSTEMD_INVOCATION_ID={start}")


@pytest.fixture
def unit(container):
    container(
        "install -D -m 640 -g kdqn /dev/null /etc/kdqn/kdqn.conf; "
        r"printf '[DEFAULT]\nsocket_group = nova\nmode = shadow\n' > /etc/kdqn/kdqn.conf"
    )
    yield Unit(container)
    print(container("journalctl --unit=kdqn-daemon --lines=40"))
    container("systemctl disable --now kdqn-daemon; systemctl reset-failed")


def test_it_serves_nova_alone_as_soon_as_it_has_started(container, unit):
    connect = f'/usr/bin/python3 -c "{CONNECT}"'
    container(f"systemctl enable --now kdqn-daemon; runuser -u nova -- {connect}")
    assert "PermissionError" in container.run(f"runuser -u nobody -- {connect}", False).stderr
    assert unit.status()["mode"] == "shadow"
    unit.await_worker()
    assert container("stat -c '%U %a' /var/lib/kdqn/kdqn.db") == "kdqn 600"
    assert not any(word in unit.journal() for word in ("ERROR", "WARNING", "Traceback"))


def test_a_reload_straight_after_the_start_changes_the_mode(unit):
    edit = "sed -i s/shadow/active/ /etc/kdqn/kdqn.conf"
    status = unit.status(f"systemctl start kdqn-daemon; {edit}; systemctl reload kdqn-daemon")
    assert (status["mode"], unit.show("NRestarts")) == ("active", "0")
    assert "After the reload: mode active" in unit.journal()


def test_it_comes_back_after_kill_9_and_leaves_no_worker_behind(container, unit):
    container("systemctl start kdqn-daemon")
    unit.await_worker()
    before = unit.processes()
    container(f"kill -9 {unit.show('MainPID')}")
    wait_for(lambda: (unit.show("NRestarts"), unit.show("SubState")) == ("1", "running"), "it")
    unit.await_worker()
    assert len(before) > 1 and not set(before) & set(unit.processes())


def test_it_stops_cleanly(container, unit):
    container("systemctl enable --now kdqn-daemon")
    unit.await_worker()
    container("systemctl stop kdqn-daemon")
    assert (unit.show("Result"), unit.show("ExecMainStatus")) == ("success", "0")
    assert not unit.processes() and container("ls -A /run/kdqn") == ""


def test_a_wrong_setting_fails_the_start_and_is_named(container, unit):
    container("sed -i s/shadow/shade/ /etc/kdqn/kdqn.conf")
    assert container.run("systemctl start kdqn-daemon", check=False).returncode == 1
    assert "shade" in container("journalctl --sync; journalctl --unit=kdqn-daemon")
