"""Real Prometheus, Heat and Nova. No guest runs, so an exporter reports for the members."""

import json
import subprocess
import time
import uuid

import prometheus_client
import pytest
import yaml
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from kdqn_daemon.cloud import demand, heat
from kdqn_daemon.cloud.prometheus import PrometheusError
from kdqn_daemon.conf import scaling as options
from kdqn_daemon.scaling.groups import Source
from tests.live.driving import eventually, prometheus, run, run_json
from tests.unit.worker_fixtures import make_context
from tools.cloud import layout

TEMPLATE = (layout.SOURCE / "etc/heat/group.yaml").read_text()
MEMBER = """
heat_template_version: 2021-04-16
parameters: {image: {type: string}, flavor: {type: string}, stack: {type: string}}
resources:
  server:
    type: OS::Nova::Server
    properties:
      image: {get_param: image}
      flavor: {get_param: flavor}
      networks: [{allocate_network: none}]
      metadata: {stack: {get_param: stack}}
"""
RESOURCE_GROUP = """
heat_template_version: 2021-04-16
parameters: {count: {type: number, default: 1}, image: {type: string}, flavor: {type: string}}
resources:
  workers:
    type: OS::Heat::ResourceGroup
    properties:
      count: {get_param: count}
      resource_def:
        type: member.yaml
        properties:
          image: {get_param: image}
          flavor: {get_param: flavor}
          stack: {get_param: OS::stack_name}
"""


class Guests:
    """Spreads a demand over each stack's active servers, and reports as the node exporter does."""

    def __init__(self, servers, stacks):
        self._servers, self._stacks = servers, stacks
        self.demand = 0.3
        self.members = {}
        self._idle_seconds = {}
        self._scraped_at = time.monotonic()

    def sizes(self):
        listing = self._servers.listing().values()
        found = {
            group: [each for each in listing if each["metadata"].get("stack") == stack]
            for group, stack in self._stacks.items()
        }
        self.members = {
            group: [each["id"] for each in servers if each["status"] == "ACTIVE"]
            for group, servers in found.items()
        }
        return {group: len(servers) for group, servers in found.items()}

    def collect(self):
        elapsed, self._scraped_at = time.monotonic() - self._scraped_at, time.monotonic()
        idle = CounterMetricFamily("node_cpu_seconds", "", labels=["instance_id", "cpu", "mode"])
        busy = GaugeMetricFamily("busy_threads", "", labels=["instance_id"])
        for members in self.members.values():
            for server in members:
                share = min(self.demand / len(members), 1)
                self._idle_seconds[server] = (
                    self._idle_seconds.get(server, 0) + (1 - share) * elapsed
                )
                idle.add_metric([server, "0", "idle"], self._idle_seconds[server])
                busy.add_metric([server], 100 * share)
        return [idle, busy]


@pytest.fixture
def stacks(cloud):
    templates = {"by-parameter": TEMPLATE, "by-signals": TEMPLATE, "nested": RESOURCE_GROUP}
    names = {group: f"{group}-{uuid.uuid4().hex[:8]}" for group in templates}
    made = []
    try:
        for group, template in templates.items():
            parameters = {"image": layout.IMAGE, "flavor": "tiny"}
            body = {
                "stack_name": names[group],
                "template": template,
                "files": {"member.yaml": MEMBER},
                "parameters": parameters | ({"cooldown": 8} if group == "by-signals" else {}),
            }
            made.append(heat.call(cloud, "create", "POST", json=body)["stack"]["id"])
        yield names
    finally:
        for stack in made:
            cloud.orchestration.delete_stack(stack)
        eventually(lambda: not set(made) & {stack.id for stack in cloud.orchestration.stacks()})


@pytest.fixture
def guests(servers, stacks, scrape):
    registry, collector = prometheus_client.CollectorRegistry(), Guests(servers, stacks)
    registry.register(collector)
    exporter, _ = prometheus_client.start_http_server(0, "127.0.0.1", registry)
    scrape(exporter.server_port)
    yield collector
    exporter.shutdown()


@pytest.mark.core
def test_load_makes_heat_add_and_remove_servers(stacks, guests, servers, any_daemon, tmp_path):
    daemon = any_daemon
    usual = {"resource": "replicas", "max_size": 3, "boot_minutes": 1, "scale_in_minutes": 1}
    usual["forecaster"] = "reactive"  # a slow run must not find a season in these few minutes
    usual["cloud"] = layout.CLOUD_NAME  # the user who made the stacks
    threads = {"member_query": "busy_threads", "full": 80}
    groups = {
        "by-parameter": {"parameter": "size"},
        "by-signals": {"signals": {"out": "scale_out", "in": "scale_in"}, "load": threads},
        "nested": {"resource": "workers", "parameter": "count", "load": threads},
    }
    groups = {name: usual | {"stack": stacks[name]} | each for name, each in groups.items()}
    groups["misspelt"] = groups["by-parameter"] | {"resource": "replica"}
    (tmp_path / "groups.yaml").write_text(json.dumps({"groups": groups}))
    cpu_query = options.QUERIES["cpu"].replace("2m", "6s")
    daemon.restart(
        f"[scaling]\ngroups_file = {tmp_path}/groups.yaml\nminute_seconds = 3\n"
        f"cpu_query = {cpu_query}\n"
    )

    def status():
        done = run("kdqn", "scale", "status", "-f", "json", check=False)
        return {row["group"]: row for row in json.loads(done.stdout or "[]")}, done

    def all_reach(size):
        def check():
            assert guests.sizes() == dict.fromkeys(stacks, size)
            assert all(len(members) == size for members in guests.members.values())
            rows, _ = status()
            return all(
                (rows[name]["state"], rows[name]["size"]) == ("steady", size) for name in stacks
            )

        eventually(check, every=1)

    eventually(lambda: "3 no data, 1 error" in daemon.notes().get("scaling", ""))
    rows, done = status()
    assert done.returncode == 1
    assert "busy_threads" in rows["nested"]["reason"]
    assert "no group 'replica'" in rows["misspelt"]["reason"]

    guests.demand = 2.3
    all_reach(3)
    added = [server for members in guests.members.values() for server in members]
    records = {server: daemon.call("explain", server=server) for server in added}
    ranked = {server: record["ranking"] for server, record in records.items() if record}
    assert len(ranked) >= 6  # the first three may have been placed before the restart
    hosts = servers.hosts(list(ranked))
    first = [each[0]["host"] == host for each, host in zip(ranked.values(), hosts, strict=True)]
    assert sum(first) >= len(first) - 2  # a claim that loses a race goes to the next host

    guests.demand = 0.3
    all_reach(1)
    history = [row["state"] for row in run_json("kdqn", "scale", "history", "by-signals")]
    actions = [state for state in history if state.startswith("scaling") or state == "failed"]
    assert actions == ["scaling out"] * 2 + ["scaling in"] * 2


def test_a_step_is_cut_short_and_a_counter_is_refused(cloud, any_daemon, scrape, tmp_path):
    registry = prometheus_client.CollectorRegistry()
    prometheus_client.Gauge("waiting_jobs", "", registry=registry).set(7)
    began = time.monotonic()
    counter = prometheus_client.Gauge("cpu_nanoseconds", "", registry=registry)
    counter.set_function(lambda: 1e9 * (time.monotonic() - began))
    exporter, _ = prometheus_client.start_http_server(0, "127.0.0.1", registry)
    scrape(exporter.server_port)
    template = yaml.safe_load(TEMPLATE)
    group, policy = (
        template["resources"][each]["properties"] for each in ("replicas", "scale_out")
    )
    group |= {"max_size": 5, "resource": {"type": "OS::Heat::RandomString"}}
    policy["scaling_adjustment"] = 3
    signals, suffix = {"signals": {"out": "scale_out", "in": "scale_in"}}, uuid.uuid4().hex[:8]
    usual = {"resource": "replicas", "cloud": layout.CLOUD_NAME, "boot_minutes": 1}
    usual["load"] = {"total_query": "waiting_jobs", "full": 1}
    groups = {
        "by-signals": signals | {"max_size": 5},
        "by-parameter": {"parameter": "size", "max_size": 9},
        "counted": signals
        | {"max_size": 5, "load": {"total_query": "cpu_nanoseconds", "full": 1e9}},
    }
    groups = {name: usual | {"stack": f"{name}-{suffix}"} | each for name, each in groups.items()}
    (tmp_path / "groups.yaml").write_text(json.dumps({"groups": groups}))
    made = []

    def states():
        done = run("kdqn", "scale", "status", "-f", "json", check=False)
        return {
            row["group"]: (row["state"], row["size"]) for row in json.loads(done.stdout or "[]")
        }

    try:
        for each in groups.values():
            body = {"stack_name": each["stack"], "template": json.dumps(template, default=str)}
            body["parameters"] = {"image": layout.IMAGE, "flavor": "tiny", "size": 3}
            made.append(heat.call(cloud, "create", "POST", json=body)["stack"]["id"])
        eventually(lambda: prometheus().instant("count_over_time(cpu_nanoseconds[5m]) > 15"))
        any_daemon.restart(f"[scaling]\ngroups_file = {tmp_path}/groups.yaml\nminute_seconds = 3\n")
        short = dict.fromkeys(["by-signals", "by-parameter"], ("short", 5))
        eventually(lambda: states() == short | {"counted": ("no data", 3)}, every=1)
        assert "looks like a running total" in run("kdqn", "scale", "status", check=False).stderr
        eventually(lambda: len(prometheus().instant("kdqn_group_unmet_demand == 2")) == 2)
        eventually(lambda: prometheus().instant('ALERTS{alertname="KdqnGroupShort"}'))
    finally:
        exporter.shutdown()
        for stack in made:
            cloud.orchestration.delete_stack(stack)
        eventually(lambda: not set(made) & {stack.id for stack in cloud.orchestration.stacks()})


def promql_gives(tmp_path, samples, query, at, expected):
    """Evaluate with Prometheus's own engine, on samples a minute apart."""
    case = {"expr": query, "eval_time": at, "exp_samples": expected}
    inputs = [{"series": series, "values": values} for series, values in samples.items()]
    test = {"input_series": inputs, "promql_expr_test": [case]}
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"tests": [test | {"interval": "1m"}]}))
    done = subprocess.run(["promtool", "test", "rules", tmp_path / "test.yml"], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.core
def test_a_counter_reset_is_not_a_negative_load(tmp_path):
    query = options.QUERIES["cpu"].replace(demand.MEMBERS, 'instance_id!=""')
    series = 'node_cpu_seconds_total{instance_id="a",cpu="0",mode="idle"}'
    sane = [{"labels": '{instance_id="a"}', "value": 1}]
    promql_gives(tmp_path, {series: "302.26 303.27 31.8"}, f"({query}) > 0 <= bool 1", "2m", sane)


@pytest.mark.core
def test_a_gauge_that_stopped_is_not_repeated(tmp_path):
    query, sample = demand.fresh("busy # a comment", 120), [{"labels": "busy", "value": 7}]
    promql_gives(tmp_path, {"busy": "7 7"}, query, "2m", sample)
    promql_gives(tmp_path, {"busy": "7 7"}, query, "4m", [])


@pytest.mark.core
def test_the_default_queries_read_the_node_exporter(tmp_path):
    member = 'instance_id="a"'
    cases = {
        "cpu": {f'node_cpu_seconds_total{{{member},cpu="0",mode="idle"}}': "0+45x5"},
        "disk": {f"node_disk_io_time_seconds_total{{{member}}}": "0+15x5"},
        "memory": {
            f"node_memory_MemAvailable_bytes{{{member}}}": "300+0x5",
            f"node_memory_MemTotal_bytes{{{member}}}": "400+0x5",
        },
        "bandwidth": {
            f"node_network_{way}_bytes_total{{{member}}}": "0+937500000x5"
            for way in ("transmit", "receive")
        },
    }
    for resource, samples in cases.items():
        query = demand.fresh(options.QUERIES[resource].replace(demand.MEMBERS, member), 120)
        promql_gives(tmp_path, samples, query, "5m", [{"labels": f"{{{member}}}", "value": 0.25}])


def test_a_total_that_lacks_a_target_forbids_scaling_in(scrape, tmp_path):
    name, exporters = f"asked_{uuid.uuid4().hex}", []
    for metric in (name, name, "unrelated"):
        registry = prometheus_client.CollectorRegistry()
        prometheus_client.Gauge(metric, "A load.", registry=registry).set(5)
        exporters.append(prometheus_client.start_http_server(0, "127.0.0.1", registry)[0])
        scrape(exporters[-1].server_port)
    options = f"[prometheus]\nurl = {layout.url('prometheus')}\n[scaling]\nminute_seconds = 3\n"
    conf = make_context(tmp_path, options).conf
    source = Source(total_query=f"sum({name}) # gauge", full=1)

    def reading():
        return demand.Meter(conf, time.time() / 3, demand.QueryCheck(3)).read(source, {})

    def stop():
        (exporter := exporters.pop()).shutdown()
        exporter.server_close()
        target = f"127.0.0.1:{exporter.server_port}"
        eventually(lambda: prometheus().instant(f'up{{instance="{target}"}} == 0'))
        return target

    eventually(lambda: reading().demand == 10 and prometheus().instant("unrelated"))
    stop()
    assert reading()[:2] == (10, "")
    target = stop()
    assert reading()[:2] == (5, f"Prometheus cannot scrape {target}")
    with pytest.raises(PrometheusError, match=f"cannot scrape {target}"):  # as routing asks
        demand.Meter(conf, time.time() / 3, demand.QueryCheck(3)).total(source.total_query)
    stop()
