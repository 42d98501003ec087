"""The DevStack plugin, against stand-ins for DevStack's functions."""

import getpass
import os
import subprocess
import sys
from pathlib import Path

import pytest

from kdqn_daemon import conf
from kdqn_daemon.doctor import deployment, nova_config
from tests.unit.deployment import real_scheduler

SOURCE = Path(__file__).parents[3]
PLUGIN = SOURCE / "devstack"
NOVA_CONF = """[filter_scheduler]
enabled_filters = ComputeFilter, ServerGroupAntiAffinityFilter,SameHostFilter
[oslo_messaging_notifications]
driver = messagingv2
"""


@pytest.fixture
def phase(tmp_path):
    (tmp_path / "nova.conf").write_text(NOVA_CONF)
    (tmp_path / "bin").mkdir()
    script = (
        f'set -eu; source "{Path(__file__).with_name("stand_ins.sh")}"; '
        'eval "${LOCAL_CONF:-}"; '  # which sets variables, but does not export them
        f'cd "{PLUGIN}"; source ./override-defaults; source ./settings; '
        # As lib/nova does.
        "iniset $NOVA_CONF notifications notification_format $NOVA_NOTIFICATION_FORMAT; "
        'start_configure_neutron_nova; source ./plugin.sh "$@"; async_wait configure_neutron_nova'
    )
    environment = {
        "PATH": os.environ["PATH"],
        "PYTHON3_VERSION": "3.12",
        "OFFLINE": "False",
        "KDQN_BIN_DIR": tmp_path / "bin",
        "DEST": tmp_path,
        "DATA_DIR": tmp_path / "data",
        "KDQN_DIR": SOURCE,
        "KDQN_CONF_DIR": tmp_path / "etc",
        "NOVA_CONF": tmp_path / "nova.conf",
        "STACK_USER": getpass.getuser(),
        "KEYSTONE_SERVICE_URI": "http://127.0.0.1/identity",
        "SERVICE_PASSWORD": "secret",
        "SERVICE_DOMAIN_NAME": "Default",
        "SERVICE_PROJECT_NAME": "service",
        "REGION_NAME": "RegionOne",
    }

    def run_twice(*words, enabled="kdqn", **variables):
        """Return the calls made, having checked that a second run changes no file."""
        states = []
        for _ in range(2):
            (tmp_path / "calls").write_text("")
            command = ["bash", "-c", script, "bash", *words]
            subprocess.run(
                command, env=environment | variables | {"ENABLED_SERVICE": enabled}, check=True
            )
            states.append({p: p.read_text() for p in tmp_path.rglob("*") if p.is_file()})
        assert states[0] == states[1]
        return (tmp_path / "calls").read_text()

    return run_twice


def test_every_phase(phase, tmp_path):
    phase("stack", "pre-install")
    calls = phase("stack", "install")
    assert f"pip_install -e {SOURCE}\n" in calls
    assert f"-e {SOURCE}[daemon]" in calls
    assert (tmp_path / "bin/kdqn").samefile(tmp_path / "data/kdqn.venv/bin/kdqn")
    assert "create_service_user kdqn admin" in phase("stack", "post-config")
    daemon = conf.load([f"--config-file={tmp_path}/etc/kdqn.conf"])
    nova = nova_config.load([tmp_path / "nova.conf"])
    assert nova.kdqn.socket_path == daemon.socket_path
    assert list(deployment.notifications(nova, daemon)) == []
    assert (tmp_path / "etc/kdqn.conf").stat().st_mode & 0o077 == 0
    assert f"run_process kdqn {tmp_path}/data/kdqn.venv/bin/kdqn-daemon" in phase("stack", "extra")
    phase("stack", "test-config")
    assert "stop_process kdqn" in phase("unstack")
    phase("clean")
    assert list((tmp_path / "data").iterdir()) == list((tmp_path / "bin").iterdir()) == []
    assert not (tmp_path / "etc").exists()


def test_the_api_is_in_the_catalog_and_its_pages_are_in_horizon(phase, tmp_path):
    (pages := tmp_path / "horizon/openstack_dashboard/local/enabled").mkdir(parents=True)
    enabled = "kdqn,kdqn-api,horizon"
    phase("stack", "install", enabled=enabled)
    assert "DASHBOARD" in (pages / "_2900_kdqn.py").read_text()
    calls = phase("stack", "post-config", enabled=enabled)
    assert "get_or_create_endpoint kdqn RegionOne http://127.0.0.1:9798" in calls
    found = conf.read([f"--config-file={tmp_path}/etc/kdqn.conf"])
    assert found.values["keystone_authtoken", "username"] == ["kdqn"]
    assert "bin/kdqn-api --config-file" in phase("stack", "extra", enabled=enabled)
    phase("clean", enabled=enabled)
    assert not list(pages.iterdir())


def test_real_nova_loads_the_result(phase, tmp_path):
    phase("stack", "post-config")
    filters, weighers = real_scheduler.start(tmp_path / "nova.conf")
    assert filters == [
        "KdqnFilter",
        "ComputeFilter",
        "ServerGroupAntiAffinityFilter",
        "SameHostFilter",
    ]
    assert weighers.count("KdqnWeigher") == weighers.count("RAMWeigher") == 1


def test_neither_writer_of_nova_conf_loses_its_lines(phase, tmp_path):
    phase("stack", "post-config")
    written = (tmp_path / "nova.conf").read_text()
    assert "[kdqn]\nsocket_path" in written and "[neutron]\nregion_name" in written


def test_an_offline_run_uses_what_an_earlier_one_installed(phase, tmp_path, capfd):
    with pytest.raises(subprocess.CalledProcessError):
        phase("stack", "install", OFFLINE="True")
    assert "once without OFFLINE" in capfd.readouterr().err
    phase("stack", "install")
    (tmp_path / "bin/kdqn").unlink()
    assert "[daemon]" not in phase("stack", "install", OFFLINE="True")
    assert (tmp_path / "bin/kdqn").exists()


def test_pip_gets_the_settings_of_local_conf(phase):
    settings = "PIP_FIND_LINKS=/opt/wheels; https_proxy=http://127.0.0.1:3128"
    calls = phase("stack", "install", LOCAL_CONF=settings)
    assert "links=/opt/wheels proxy=http://127.0.0.1:3128 pip install" in calls


def test_a_python_too_old_for_the_daemon_stops_the_install(phase, capfd):
    with pytest.raises(subprocess.CalledProcessError):
        phase("stack", "install", PYTHON3_VERSION="3.10")
    assert "set KDQN_PYTHON" in capfd.readouterr().err
    assert "[daemon]" in phase("stack", "install", PYTHON3_VERSION="3.10", KDQN_PYTHON="python3.12")


@pytest.mark.parametrize(
    ("plugins", "form", "pool"),
    [("", "versioned", ""), ("ceilometer", "both", ""), ("watcher", "versioned", "kdqn")],
)
def test_every_queue_has_a_reader(phase, tmp_path, plugins, form, pool):
    phase("stack", "post-config", DEVSTACK_PLUGINS=plugins)
    assert nova_config.load([tmp_path / "nova.conf"]).notifications.notification_format == form
    assert conf.load([f"--config-file={tmp_path}/etc/kdqn.conf"]).notifications.pool == pool


def test_a_disabled_service_leaves_nova_alone(phase, tmp_path):
    phase("stack", "post-config", enabled="other")
    assert "kdqn" not in (tmp_path / "nova.conf").read_text().lower()


def test_bashate():
    scripts = [PLUGIN / name for name in ("plugin.sh", "settings", "override-defaults")]
    # As in DevStack's own tox.ini, long lines are allowed.
    subprocess.run([Path(sys.executable).with_name("bashate"), "-i", "E006", *scripts], check=True)
