import configparser
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from werkzeug import exceptions, test

from kdqn_daemon import conf
from kdqn_daemon.actions.caller import Caller
from kdqn_daemon.api import app, lanes, policy
from kdqn_daemon.api.routes import ROUTES, Access
from kdqn_daemon.cli.main import COMMANDS
from kdqn_daemon.errors import NotFound
from kdqn_daemon.store import audit
from tests.unit.api.conftest import logged_in
from tests.unit.worker_fixtures import add_model, model_in_use


def test_every_route_has_a_policy_of_its_own(application):
    rules = {rule.name: rule for rule in policy.list_rules()}
    for route in application.url_map.iter_rules():
        (operation,) = rules[route.endpoint].operations
        assert operation["path"] == route.rule.replace("<", "{").replace(">", "}")
        assert operation["method"] in route.methods


def test_a_route_without_a_policy_is_refused_to_all(application, http):
    application.add_url_rule("/v1/new", "new", lambda: "secret")
    assert not (answer := http("GET", "/new")).status_code < 400 and "secret" not in answer.text


def test_the_orders_are_just_the_routes_that_only_admins_may_call():
    for route in ROUTES:
        assert (route.signature.return_annotation is audit.Entry) == (route.access == Access.ACT)


def test_a_project_named_admin_in_another_domain_may_not_look(http):
    statuses = [http("GET", "/audit", user).status_code for user in ("reader", "namesake")]
    assert statuses == [200, 403]


def test_a_policy_file_overrides_the_defaults(context, tmp_path, request):
    (file := tmp_path / "policy.yaml").write_text('"kdqn:power:pause": "role:reader"\n')
    policy.enforcer(context.conf)
    context.conf.set_override("policy_file", str(file), "oslo_policy")
    http = request.getfixturevalue("http")
    statuses = [
        http("POST", f"/power/{v}", "reader", json={}).status_code for v in ("pause", "wake")
    ]
    assert statuses == [200, 403]


def test_a_repeated_rollback_goes_back_once_and_a_failed_order_may_be_repeated(context, http):
    def order(path, key):
        return http("POST", path, key=f"{key}-of-an-order", json={})

    assert order("/models/b/promote", "second").status_code == 422
    for name in "ab":
        add_model(context, name)
    assert order("/models/a/promote", "first").status_code == 200
    assert order("/models/b/promote", "second").status_code == 200
    answers = [order("/models/rollback", "third").json for _ in range(2)]
    assert answers[0] == answers[1] and model_in_use(context) == "a"
    assert order("/models/b/promote", "first").status_code == 409
    outcomes = [each["outcome"] for each in http("GET", "/audit").json["result"]]
    assert outcomes[0] == "Model a is in use" and outcomes[-1].startswith("failed: There is no")
    assert len(outcomes) == 4


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/rebalancing/preview", '{"asked": {"model": "/etc/passwd"}}'),
        ("/maintenance/start", '{"scope": {"all": true, "command": "true"}}'),
        ("/maintenance/start", '{"scope": {"host": ["a"]}}'),
        ("/maintenance/start", '{"scope": {"all": true, "hosts_at_once": 0}}'),
        ("/rebalancing/preview", '{"asked": {"least_gain": NaN}}'),
        ("/power/pause", '{"reason": "\\ud800"}'),
        ("/power/pause", "[" * 100_000),
        ("/power/pause", "pause"),
    ],
    ids=lambda text: text[:50],
)
def test_what_a_route_does_not_ask_for_is_refused(http, path, body):
    answer = http("POST", path, data=body, content_type="application/json")
    assert answer.status_code == 400 and answer.json["message"]
    assert not http("GET", "/audit").json["result"]


def test_a_flood_from_many_threads_is_refused_and_breaks_nothing(context, request):
    usual = sys.getswitchinterval()
    request.addfinalizer(lambda: sys.setswitchinterval(usual))
    context.conf.set_override("requests_per_second", 1, "api")
    client = logged_in(app.Api(context.conf, {}).app.wsgi_app)
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(10) as pool:
        answers = pool.map(lambda _: test.Client(client).get("/v1/rules"), range(3000))
        assert {each.status_code for each in answers} == {200, 429}


def test_a_round_needs_its_hosts_named(http):
    assert "Name some hosts" in http("POST", "/maintenance/start", json={"scope": {}}).text


def test_lists_are_paged(context, cloud, http, kdqn, remote):
    with context.database.writing() as connection:
        for number in range(2100):
            audit.by_daemon(connection, "count", str(number), "")
    for limit in (1000, 2050, 5000):
        rows, _ = kdqn(*remote, "audit", "--limit", limit, "-f", "json")
        assert [int(row["subject"]) for row in rows] == list(range(2100))[-limit:]
    for name in "abc":
        cloud.add_host(name)
        cloud.boot(f"on-{name}", name)
    context.collection.history()
    first = http("GET", "/failover?limit=2").json
    last = http("GET", f"/failover?limit=2&marker={first['next']}").json
    assert [each["name"] for each in first["result"] + last["result"]] == list("abc")
    assert last["next"] is None


READS = [
    "status -c mode -c goal -c counters",
    "clusters",
    "hosts",
    "servers a",
    "capacity --without a --add 2 --like b",
    "capacity --by cluster",
    "failover",
    "failover a",
    "explain 00000000-0000-4000-8000-000000000001",
    "rebalance plan --strategy energy=2,cost=1 --least-gain 0",
    "rebalance plan --room-for 9 small",
    "rebalance status",
    "rebalance history",
    "maintenance plan --all --at-most rack*=1",
    "maintenance status",
    "power status",
    "power history",
    "scale status",
    "model list",
    "audit",
]


def test_a_command_prints_the_same_through_the_api(context, cloud, daemon, remote, capsys):
    from kdqn_daemon.cli.main import main

    for name in "abc":
        cloud.add_host(name)
        cloud.boot(f"on-{name}", name)
    cloud.add_aggregate("rack-1", "ab")
    cloud.add_flavor("huge", vcpus=100)
    cloud.boot("00000000-0000-4000-8000-000000000001", None, "huge", days_ago=1)
    daemon.call("set_hosts", hosts=context.collection.history().hosts)
    add_model(context, "trained")
    assert main([*remote, "maintenance", "start", "a", "b", "--reason", "a kernel"]) == 0
    for words in READS:
        for form in ("table", "json"):
            outputs = []
            for flags in ((), remote):
                capsys.readouterr()
                status = main([*flags, *words.split(), "-f", form])
                outputs.append((status, capsys.readouterr().out))
            assert outputs[0] == outputs[1] and outputs[0][1], words


def test_a_command_that_the_api_does_not_serve_never_runs_here_instead(kdqn, remote):
    assert "takes no --os-cloud" in kdqn(*remote, "aggregate", "remove", status=1)[1]
    assert "lists no kdqn API" in kdqn("--os-cloud", "fake", "power", "pause", status=1)[1]
    assert not kdqn("audit", "-f", "json")[0]


def test_the_openstack_command_has_kdqns_own_commands():
    (setup := configparser.ConfigParser()).read(Path(__file__).parents[3] / "setup.cfg")
    lines = setup["options.entry_points"]["openstack.kdqn.v1"].strip().splitlines()
    for name, target in (line.split(" = ") for line in lines):
        assert target == f"kdqn_daemon.cli.{COMMANDS[name.replace('_', ' ')[5:]]}"


def slow(caller, seconds):
    caller.notes.append("slept")
    time.sleep(seconds)
    if not seconds:
        raise NotFound("nothing")
    return seconds


def test_long_work_is_ended_and_the_next_call_has_a_new_process(context):
    lane, caller = lanes.Lane(conf.read(context.argv), 60), Caller(None, "")
    try:
        assert lane.call(slow, caller, {"seconds": 0.01}) == 0.01 and caller.notes == ["slept"]
        lane._seconds = 0.1
        with pytest.raises(exceptions.UnprocessableEntity):
            lane.call(slow, caller, {"seconds": 600})
        lane._seconds = 60
        with pytest.raises(NotFound):
            lane.call(slow, caller, {"seconds": 0})
    finally:
        lane.close()


def test_the_grafana_dashboard_is_current():
    from tools import grafana

    assert json.loads(grafana.FILE.read_text()) == json.loads(grafana.text()), "run make genconfig"
