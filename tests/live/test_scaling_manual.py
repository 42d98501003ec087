"""The commands of docs/autoscaling.md, with a Prometheus of their own that asks the real Nova."""

import json
import os
import re
import socket
import subprocess
import textwrap
import time

import prometheus_client
import pymysql
import pytest
from prometheus_client.core import CounterMetricFamily

from kdqn_daemon.conf import scaling as options
from tests.live.driving import eventually, run, run_json
from tools.cloud import layout

MANUAL = (layout.SOURCE / "docs/autoscaling.md").read_text()
STEPS = [textwrap.dedent(step) for step in re.findall(r"```sh\n(.*?) *```", MANUAL, re.DOTALL)]
STAND_INS = 'set -e; sudo() { "$@"; }; systemctl() { echo "$@"; }\n'
OPENRC = {
    "OS_AUTH_URL": f"{layout.url('keystone')}/v3",
    "OS_REGION_NAME": "RegionOne",
    "OS_USER_DOMAIN_NAME": "Default",
    "OS_PROJECT_DOMAIN_NAME": "Default",
    "OS_PROJECT_NAME": "admin",
    "OS_USERNAME": "admin",
    "OS_PASSWORD": layout.PASSWORD,
}


class BusyGuest:
    """A node exporter whose CPU is never idle."""

    def collect(self):
        idle = CounterMetricFamily("node_cpu_seconds", "", labels=["cpu", "mode"])
        idle.add_metric(["0", "idle"], 100)
        return [idle]


def give_address(server, undo):
    """Prometheus skips a server with no address, and this cloud's Neutron gives none."""
    subnet = {"cidr": "127.0.0.0/8", "ips": [{"address": "127.0.0.1", "type": "fixed"}]}
    port = {"id": server, "address": "", "network": {"label": "lo", "subnets": [subnet]}}
    set_ports(server, [port])
    undo(lambda: set_ports(server, []))  # Nova cannot delete a server with such a port


def set_ports(server, ports):
    login = {"user": "openstack", "password": layout.PASSWORD, "port": layout.PORTS["mariadb"]}
    with pymysql.connect(host="127.0.0.1", database="nova", autocommit=True, **login) as db:
        change = "UPDATE instance_info_caches SET network_info = %s WHERE instance_uuid = %s"
        db.cursor().execute(change, (json.dumps(ports), server))


@pytest.fixture
def undo():
    actions = []
    yield actions.append
    for action in reversed(actions):
        action()


def test_the_manual_ends_with_a_group_that_grows(cloud, any_daemon, undo, tmp_path):
    registry = prometheus_client.CollectorRegistry()
    registry.register(BusyGuest())
    exporter, _ = prometheus_client.start_http_server(0, "127.0.0.1", registry)
    undo(exporter.shutdown)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    for folder in ("prometheus", "kdqn"):
        (tmp_path / folder).mkdir()
    (tmp_path / "prometheus/prometheus.yml").write_text("scrape_configs:\n")
    here = {" /etc/": f" {tmp_path}/", "9100": str(exporter.server_port), "30s": "1s"}
    here |= {"127.0.0.1:9090": address, " -o kdqn": ""}
    environment = {key: value for key, value in os.environ.items() if not key.startswith("OS_")}
    environment |= OPENRC | {"IMAGE": layout.IMAGE, "FLAVOR": "tiny", "NETWORK": ""}
    environment |= {"PATH": f"{layout.BIN}:{os.environ['PATH']}"}
    environment |= {"KDQN_CONFIG_FILE": str(any_daemon.config_file)}
    steps = iter(STEPS)

    def follow():
        step = re.sub("|".join(map(re.escape, here)), lambda found: here[found[0]], next(steps))
        command = ["bash", "-c", STAND_INS + step]
        done = subprocess.run(
            command, env=environment, cwd=layout.SOURCE, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{step}{done.stdout}{done.stderr}"
        return done.stdout

    def members():
        return [s.id for s in cloud.compute.servers() if s.metadata.get("stack") == "web"]

    undo(lambda: run("openstack", "stack", "delete", "--yes", "--wait", "web"))
    follow()
    give_address(*members(), undo)

    assert "restart prometheus" in follow()
    flags = [f"--config.file={tmp_path}/prometheus/prometheus.yml"]
    flags += [f"--storage.tsdb.path={tmp_path}/data", f"--web.listen-address={address}"]
    prometheus = subprocess.Popen(["prometheus", *flags])
    undo(prometheus.wait)
    undo(prometheus.terminate)

    follow()
    clouds = layout.ETC / "clouds.yaml"  # the file that this cloud's daemon reads
    usual = clouds.read_text()
    undo(lambda: clouds.write_text(usual))
    entry = (tmp_path / "openstack/clouds.yaml").read_text().removeprefix("clouds:")
    clouds.write_text(usual + entry)

    assert "restart kdqn-daemon" in follow()
    fast = f"minute_seconds = 2\ncpu_query = {options.QUERIES['cpu'].replace('2m', '6s')}\n"
    undo(any_daemon.restore)
    any_daemon.restart((tmp_path / "kdqn/kdqn.conf").read_text() + fast)

    eventually(lambda: "1 shadow" in any_daemon.notes().get("scaling", ""))
    eventually(lambda: run_json("kdqn", "scale", "history", "web")[-1]["wanted"] == 2)
    assert "shadow" in follow()
    assert len(members()) == 1
    follow()
    eventually(lambda: len(members()) > 1)
    assert next(steps, None) is None
    run("kdqn", "scale", "pause", "web")
    undo(lambda: run("kdqn", "scale", "resume", "web"))

    def replay():
        query = ["--query", 'up{stack="web"}', "--per-member", 0.4, "--days", 9]
        sizes = tmp_path / "sizes.csv"
        run(
            "kdqn", "scale", "replay", *query, "--prometheus", f"http://{address}", "--sizes", sizes
        )
        return sizes.read_text().splitlines()[1].split(",")

    minute, size = eventually(replay, every=5)
    assert (minute[:4], size) == (time.strftime("%Y", time.gmtime()), "3")
