"""The API behind real Keystone, and the commands that go through it."""

import json
import os
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.live import driving
from tests.live.driving import eventually, run, run_json
from tools.cloud import layout, services

UNLIMITED = "[api]\nrequests_per_second = 100000\n"
BODIES = {
    "/rebalancing/preview": {"asked": {}},
    "/maintenance/preview": {"scope": {"all": True}},
    "/maintenance/start": {"scope": {"hosts": ["no such host"]}},
    "/maintenance/done": {"host": "a1"},
}
# With nothing to act on, these can only say so.
IN_VAIN = ("/plans/", "/maintenance/", "/models/", "/scaling/", "/power/wake", "/power/reserve")


@pytest.fixture(scope="module")
def unlimited(any_daemon, api):
    any_daemon.restore()
    api.restart(UNLIMITED)
    return api


@pytest.fixture(scope="module")
def anas(unlimited):
    """A server of the project alpha."""
    hers = driving.Servers(driving.login("ana"))
    server = hers.request("small", name="shop")
    eventually(lambda: "shop" in str(unlimited.get("/explanation", server="shop")))
    eventually(
        lambda: unlimited.get("/explanation", server=server)["account"]["decision"]["landed"]
    )
    eventually(lambda: any(unlimited.get(f"/hosts/{host}/servers") for host in layout.HOSTS))
    yield server
    hers.delete_all()


@pytest.fixture
def brief_token(cloud):
    services.start("brief-keystone")
    yield driving.login("admin", auth_url=f"{layout.url('brief-keystone')}/v3").auth_token
    services.stop("brief-keystone")


@pytest.mark.core
def test_each_route_gives_each_user_only_what_the_policy_says(unlimited, anas, brief_token):
    api, issued = unlimited, time.monotonic()
    assert api.call(brief_token, "GET", "/status").ok
    document = api.call(api.token("ben"), "GET", "/openapi.json").json()
    routes = [(m.upper(), p[3:]) for p, its in document["paths"].items() for m in its]
    assert len(routes) >= 40
    (host,) = [host for host in layout.HOSTS if api.get(f"/hosts/{host}/servers")]
    queries = {"/explanation": {"server": anas}, "/failover/evacuations": {"hosts": host}}

    def statuses(token):
        found = {}
        for method, path in routes:
            url = path.format(host=host, server=anas, plan=10**6, model="none")
            body = BODIES.get(path, {}) if method == "POST" else None
            response = api.call(token, method, url, params=queries.get(path), json=body)
            found[path] = response.status_code
        return found

    summary, trail = "/servers/{server}/summary", api.get("/audit", people=True)
    orders = {path for method, path in routes if method == "POST" and "preview" not in path}
    nothing = {path: 403 for _, path in routes}
    assert statuses(api.token("ana")) == nothing | {summary: 200}
    assert statuses(api.token("ben")) == nothing | {summary: 404}
    readers = statuses(api.token("reader"))
    time.sleep(max(issued + 11 - time.monotonic(), 0))
    routes += [("GET", "/openapi.json"), ("GET", "/rules")]
    for token in (brief_token, None, "made-up"):
        assert set(statuses(token).values()) == {401}
    del routes[-2:]
    assert api.get("/audit", people=True) == trail

    admins = statuses(api.token("admin"))
    assert readers == admins | dict.fromkeys(orders, 403)
    for path, status in admins.items():
        assert status == 200 or (status in (404, 422) and path.startswith(IN_VAIN)), path
    assert len(api.get("/audit", people=True)) == len(trail) + len(orders)

    hers = api.call(api.token("ana"), "GET", summary.format(server=anas)).json()
    assert hers["result"].startswith(f"The server {anas} was given the best of 6 hosts")
    assert not set(layout.HOSTS) & set(json.dumps(hers).split()) and not hers["notes"]
    other = str(uuid.uuid4())
    his = [api.call(api.token("ben"), "GET", summary.format(server=s)).text for s in (anas, other)]
    assert his[0].replace(anas, other) == his[1]


@pytest.mark.core
def test_an_order_that_is_sent_again_is_carried_out_once(unlimited):
    api, key = unlimited, uuid.uuid4().hex

    def send(path, key=None):
        return api.call(api.token("admin"), "POST", path, key, json={"reason": "snow ☃ 🚨"})

    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: send("/rebalancing/pause", key), range(4)))
    assert {each.status_code for each in answers} <= {200, 409}
    assert api.get("/rebalancing")["reason"] == "admin paused it: snow ☃ 🚨"
    assert send("/rebalancing/resume", key).status_code == 409
    assert send("/rebalancing/resume").ok and send("/rebalancing/pause", key).ok
    assert api.get("/rebalancing")["state"] == "off"
    resumed, paused, earlier = [*api.get("/audit", people=True, limit=3), {}][:3]
    assert (resumed["action"], paused["action"]) == ("rebalance resume", "rebalance pause")
    assert (paused["actor"], paused["via"], paused["reason"]) == ("admin", "api", "snow ☃ 🚨")
    assert earlier.get("action") != "rebalance pause"


def from_a_laptop(program, *words, folder, programs=layout.BIN, status=0):
    """It has a clouds.yaml, and nothing else."""
    (folder / "clouds.yaml").write_text((layout.ETC / "clouds.yaml").read_text())
    argv, environment = [programs / program, *words], {"HOME": str(folder)}
    done = subprocess.run(argv, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


@pytest.mark.core
def test_a_laptop_gets_the_output_of_a_controller(unlimited, anas, tmp_path):
    for words in (["explain", "shop"], ["capacity", "--flavor", "large", "-f", "json"]):
        local = run("kdqn", *words).stdout
        assert (
            from_a_laptop("kdqn", "--os-cloud", "reader", *words, folder=tmp_path).stdout == local
        )
    flags = "--os-cloud", "reader", "kdqn"
    assert from_a_laptop("openstack", *flags, *words, folder=tmp_path).stdout == local
    refused = from_a_laptop("openstack", *flags, "power", "pause", folder=tmp_path, status=1)
    assert "The policy kdqn:power:pause does not allow this" in refused.stderr
    hers = from_a_laptop("kdqn", "explain", "shop", "--os-cloud=ana", "-fjson", folder=tmp_path)
    assert list(json.loads(hers.stdout)) == ["summary", "server"]


def test_the_client_extra_needs_only_a_clouds_yaml(unlimited, anas, tmp_path):
    """make test-client installs it, since the cloud's network reaches no index."""
    if not (installed := os.environ.get("KDQN_CLIENT_VENV")):
        pytest.skip("make test-client runs this")
    laptop = {"folder": tmp_path, "programs": layout.Path(installed, "bin")}
    check = "import importlib.util as u, kdqn_daemon as k; print(u.find_spec('torch'), k.__file__)"
    assert from_a_laptop("python", "-c", check, **laptop).stdout.startswith(f"None {installed}")

    def kdqn(*words):
        return from_a_laptop("kdqn", *words, **laptop)

    reader = "--os-cloud", "reader"
    assert json.loads(kdqn(*reader, "status", "-f", "json").stdout)["hosts"] == 6
    assert kdqn(*reader, "explain", "shop").stdout == run("kdqn", "explain", "shop").stdout
    there, here = kdqn(*reader, "maintenance", "status"), run("kdqn", "maintenance", "status")
    assert (there.stdout, there.stderr) == (here.stdout, here.stderr)
    kdqn("export", "--os-cloud", layout.CLOUD_NAME, "history")
    assert "zone-a" in kdqn("capacity", "--export", "history").stdout
    kdqn("report", "--export", "history", "--out", "report.html")
    assert "</html>" in (tmp_path / "report.html").read_text()


def test_schemathesis_finds_no_fault(unlimited, anas, any_daemon, patching, tmp_path):
    # It may begin a round, which must hand over no host.
    any_daemon.restart("[maintenance]\nsettle_seconds = 100000\n")
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    examples = os.environ.get("KDQN_FUZZ_EXAMPLES", "8")
    argv = [layout.BIN / "schemathesis", "run", f"{unlimited.URL}/openapi.json", "--no-color"]
    argv += ["--header", f"X-Auth-Token: {unlimited.token('admin')}", "--checks", checks]
    argv += ["--phases", "coverage,fuzzing", "--max-examples", examples, "--seed", "1"]
    argv += ["--suppress-health-check", "all", "--request-timeout", "120"]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    print(done.stdout[-1500:])
    for path in ("/rebalancing/resume", "/power/resume", "/maintenance/cancel"):
        unlimited.call(unlimited.token("admin"), "POST", path, json={})
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.core
def test_too_much_is_refused_and_other_users_go_on(api, daemon):
    api.restart("[api]\nrequests_per_second = 2\n")
    admin, reader = api.token("admin"), api.token("reader")
    assert api.call(admin, "POST", "/power/pause", data=bytes(2**18 + 1)).status_code == 413
    assert api.call(admin, "POST", "/power/pause", json={"reason": "x" * 501}).status_code == 400
    assert api.call(admin, "GET", "/audit", params={"limit": 1001}).status_code == 400
    flood = [api.call(reader, "GET", "/status") for _ in range(40)]
    assert flood[0].ok and (refused := [each for each in flood if each.status_code == 429])
    assert refused[0].headers["Retry-After"] and api.call(admin, "GET", "/status").ok
    assert run_json("kdqn", "power", "status")[0]["state"] == "off"
