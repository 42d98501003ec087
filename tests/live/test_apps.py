"""An application on two availability zones, through real Heat and behind real HAProxy."""

import collections
import http.client
import http.server
import json
import socket
import subprocess
import threading
import uuid

import pytest
import yaml

from kdqn_daemon.apps.application import read_app
from kdqn_daemon.apps.sites import read_sites
from kdqn_daemon.collector import sites as live_sites
from tests.live.driving import eventually, run, run_json
from tools.cloud import layout

ZONES = {"near": "zone-a", "cheap": "zone-b"}
HAPROXY = """
global
    stats socket {socket} level admin
    maxconn 100
defaults
    mode http
    timeout connect 30s
    timeout client 120s
    timeout server 30s
listen shop
    bind fd@{listener}
    balance roundrobin
    default-server check inter 500ms fall 2 rise 1
    timeout check 30s
"""


class Origin(http.server.BaseHTTPRequestHandler):
    """Stands for a site's load balancer, since no guest runs. It answers with the site's name."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.send_response(200)
        self.send_header("Site", self.server.site)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Balancer:
    def __init__(self, directory):
        self.socket = directory / "haproxy.sock"
        self.origins = {}
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._port = listener.getsockname()[1]
            config = HAPROXY.format(socket=self.socket, listener=listener.fileno())
            for site in ZONES:
                origin = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Origin)
                origin.site, self.origins[site] = site, origin
                threading.Thread(target=origin.serve_forever, daemon=True).start()
                config += f"    server {site} 127.0.0.1:{origin.server_port}\n"
            (directory / "haproxy.cfg").write_text(config)
            argv = ["/usr/sbin/haproxy", "-db", "-f", directory / "haproxy.cfg"]
            self.process = subprocess.Popen(argv, pass_fds=[listener.fileno()])

    def stop_origin(self, site):
        origin = self.origins.pop(site)
        origin.shutdown()
        origin.server_close()

    def set_state(self, site, state):
        with socket.socket(socket.AF_UNIX) as admin:
            admin.connect(str(self.socket))
            admin.sendall(f"set server shop/{site} state {state}\n".encode())
            assert not admin.recv(1000).strip()

    def split(self, requests):
        answers = collections.Counter()
        client = http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)
        for _ in range(requests):
            client.request("GET", "/")
            response = client.getresponse()
            response.read()
            answers[response.getheader("Site")] += 1
        client.close()
        return {site: answers[site] / requests for site in ZONES}


@pytest.fixture
def balancer(tmp_path_factory):
    made = Balancer(tmp_path_factory.mktemp("lb"))  # a socket's path must be short
    yield made
    made.process.terminate()
    made.process.wait()
    for site in list(made.origins):
        made.stop_origin(site)


@pytest.fixture
def name(cloud):
    chosen = f"shop-{uuid.uuid4().hex[:6]}"
    yield chosen
    run("kdqn", "app", "delete", chosen, check=False)


def write_files(directory, name, cheap_flavor):
    example = layout.SOURCE / "etc/kdqn/examples"
    known = yaml.safe_load((example / "sites.yaml").read_text())["sites"]
    sites = {
        "near": known["frankfurt"] | {"parameters": {"flavor": "tiny"}},
        "cheap": known["warsaw"] | {"parameters": {"flavor": cheap_flavor}},
        "lost": known["warsaw"],
    }
    for site, zone in (ZONES | {"lost": "zone-z"}).items():
        sites[site] |= {"cloud": layout.CLOUD_NAME, "zone": zone}
    app = {
        "name": name,
        "type": f"type-of-{name}",
        "replica": {"vcpus": 1, "memory_gb": 0.5, "disk_gb": 1},
        "replicas": 3,
        "min_sites": 2,
        "heat": {
            "template": str(layout.SOURCE / "etc/heat/group.yaml"),
            "parameters": {"image": layout.IMAGE},
        },
        "autoscale": {"max_size": 4, "boot_minutes": 0},
        "routing": {"backend": "shop", "demand": 1},
    }
    (directory / "sites.yaml").write_text(json.dumps({"sites": sites}))
    (directory / "app.yaml").write_text(json.dumps(app))
    (directory / "twin.yaml").write_text(json.dumps(app | {"name": "twin"}))
    return [directory / "app.yaml", "--sites", directory / "sites.yaml", "--strategy", "cost"]


@pytest.mark.core
def test_an_application_is_deployed_routed_and_deleted(
    cloud, any_daemon, servers, balancer, name, tmp_path
):
    daemon = any_daemon
    daemon.restart(
        f"[applications]\nhaproxy_socket = {balancer.socket}\nrouting_interval = 3\n"
        "[scaling]\nminute_seconds = 5\n"
    )

    def stacks():
        return {each.name: each for each in cloud.orchestration.stacks() if name in each.name}

    def members():
        return [
            each for each in servers.listing().values() if name in each["metadata"].get("stack", "")
        ]

    def routed(serving):
        def check():
            routes = json.loads((layout.DATA / "kdqn/routes.json").read_text())["applications"]
            sites = routes.get(name, {}).get("sites", {})
            assert {site: each["replicas"] for site, each in sites.items()} == serving
            return {site: each["share"] for site, each in sites.items()}

        return eventually(check)

    eventually(lambda: run("kdqn", "app", "list"))
    partly = run("kdqn", "app", "deploy", *write_files(tmp_path, name, "absent"), check=False)
    assert partly.returncode == 1
    assert "Skipping the site lost" in partly.stderr
    assert "cheap: CREATE_FAILED" in partly.stderr
    (first,) = [each for each in stacks().values() if "-near-" in each.name]

    deploy = ["kdqn", "app", "deploy", *write_files(tmp_path, name, "tiny")]
    rows = run_json(*deploy)
    assert {row["site"]: row["replicas"] for row in rows} == {"cheap": 2, "near": 1}
    assert run_json(*deploy) == rows
    assert len(stacks()) == 2
    assert (stacks()[first.name].id, stacks()[first.name].updated_at) == (first.id, None)
    zones = collections.Counter(each["OS-EXT-AZ:availability_zone"] for each in members())
    assert zones == {"zone-a": 1, "zone-b": 2}
    in_b = [each["id"] for each in members() if each["OS-EXT-AZ:availability_zone"] == "zone-b"]
    assert [daemon.call("explain", server=each)["strategy"] for each in in_b] == ["cost"] * 2
    eventually(lambda: "2 no data" in daemon.notes().get("scaling", ""))

    (twin, _) = run_json("kdqn", "app", "plan", tmp_path / "twin.yaml", *deploy[4:6])
    assert twin["strategy"] == "cost"
    assert twin["decided_by"].startswith("demand") and name in twin["decided_by"]
    labelled = servers.boot(hints={"kdqn:app": f"type-of-{name}"})
    assert daemon.call("explain", server=labelled)["strategy"] == "cost"

    shares = routed({"cheap": 2, "near": 1})
    assert 0.75 < shares["cheap"] < 0.9  # more than its two thirds of the replicas
    assert balancer.split(2000) == pytest.approx(shares, abs=0.03)
    shown = {row["site"]: row["share"] for row in run_json("kdqn", "app", "show", name)}
    assert shown == pytest.approx(shares, abs=1e-4)

    balancer.set_state("near", "drain")
    assert routed({"cheap": 2, "near": 0}) == {"cheap": 1, "near": 0}
    balancer.set_state("near", "ready")

    for server in in_b:  # HAProxy's own check still passes, so only the daemon can know
        servers.act(server, "os-stop")
    assert routed({"cheap": 0, "near": 1}) == {"cheap": 0, "near": 1}
    assert balancer.split(200) == {"cheap": 0, "near": 1}

    servers.settled(in_b)
    servers.act(in_b[0], "os-start")
    balancer.stop_origin("near")
    assert routed({"cheap": 1, "near": 0}) == {"cheap": 1, "near": 0}
    assert balancer.split(200) == {"cheap": 1, "near": 0}

    run("kdqn", "app", "delete", name)
    assert (stacks(), members()) == ({}, [])
    assert name not in run("kdqn", "app", "list").stdout


def test_an_admin_sees_a_zones_hosts_and_a_tenant_falls_back_on_the_file(cloud, servers, tmp_path):
    write_files(tmp_path, "any", "tiny")
    (site,) = [each for each in read_sites(tmp_path / "sites.yaml") if each.zone == "zone-b"]
    app = read_app(tmp_path / "app.yaml")
    before = live_sites.read(cloud, site, app)
    servers.boot("large", availability_zone="zone-b")
    after = live_sites.read(cloud, site, app)
    assert after.capacity["vcpus"] == (8 + 32) * layout.CPU_ALLOCATION_RATIO
    assert [each.free_on_hosts for each in (before, after)] == [(n, "free vcpus") for n in (80, 72)]
    assert after.load > before.load

    identity = cloud.identity
    user = identity.create_user(
        name=uuid.uuid4().hex, password=layout.PASSWORD, domain_id="default"
    )
    try:
        role = identity.find_role("member")
        identity.assign_project_role_to_user(cloud.current_project_id, user, role)
        seen = live_sites.read(cloud.connect_as(username=user.name), site, app)
    finally:
        identity.delete_user(user)
    assert (seen.free_on_hosts, seen.capacity, seen.load) == (None, site.capacity, site.load)


def test_a_deploy_that_found_no_host_is_planned_elsewhere_the_next_time(
    daemon, servers, flavor, name, tmp_path
):
    refused = flavor(1, 1, specs={"capabilities:hypervisor_type": "none"})
    files = write_files(tmp_path, name, refused)
    app = json.loads(files[0].read_text()) | {"min_sites": 1, "replicas": 1}
    del app["autoscale"], app["routing"]
    files[0].write_text(json.dumps(app))
    assert "No valid host" in run("kdqn", "app", "deploy", *files, check=False).stderr
    run("kdqn", "app", "deploy", *files)
    assert [row["site"] for row in run_json("kdqn", "app", "show", name)] == ["near"]
