import importlib.metadata
import json
import pwd
import socketserver
import sys
import threading

import pytest

from kdqn_daemon.doctor import installation, lines, nova_config, roles
from nova_kdqn import protocol
from tests.unit.doctor.conftest import EXAMPLE
from tools import daemon_thread

STOCK, OURS = nova_config.STOCK_WEIGHERS, lines.OUR_WEIGHERS[0]
FILTERS = "ComputeFilter,ServerGroupAntiAffinityFilter,ServerGroupAffinityFilter"
DRIVER = "[oslo_messaging_notifications]\ndriver = messagingv2\n"


def scheduling(line):
    return f"[filter_scheduler]\n{line}\n"


def beside_a_daemon(doctor, **fields):
    """Run doctor against a stand-in whose status has these fields."""
    status = {"version": importlib.metadata.version("nova-kdqn"), "protocol": protocol.VERSION}
    with daemon_thread.running() as real:
        status = real.call("status") | status | {"hosts": 1, "worker": "running", **fields}

    class Admin(socketserver.StreamRequestHandler):
        def handle(self):
            self.rfile.readline()
            self.wfile.write(json.dumps({"result": status}).encode() + b"\n")

    with socketserver.UnixStreamServer(f"{doctor.folder}/s.admin", Admin) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        return doctor()


def test_the_recommended_lines_pass(doctor):
    assert doctor() == (0, [])


@pytest.mark.parametrize(
    ("more", "check", "fix"),
    [
        (scheduling(f"weight_classes = {STOCK}"), "weigher loaded", f"= {STOCK},{OURS}"),
        (
            scheduling(f"weight_classes = {STOCK},nova_kdqn.weighers:KdqnWeigher"),
            "weigher loaded",
            f"= {STOCK},{OURS}",
        ),
        (
            scheduling(f"weight_classes = {STOCK},{OURS},nova_kdqn.weighers.KdqnWeigher"),
            "weigher loaded",
            f"= {STOCK},{OURS}",
        ),
        (scheduling(f"weight_classes = {OURS}"), "stock weighers", f"= {STOCK},{OURS}"),
        (
            scheduling(f"weight_classes = nova.scheduler.weights.ram.RAMWeigher,{OURS}"),
            "server groups",
            "SoftAntiAffinityWeigher",
        ),
        (
            scheduling("available_filters = a.one,b.two"),
            "filter loaded",
            "= a.one\navailable_filters = b.two\n",
        ),
        (
            scheduling("available_filters = nova_kdqn.KdqnFilter"),
            "filter loaded",
            "nova_kdqn.filters.all_filters",
        ),
        (
            scheduling(f"enabled_filters = {FILTERS},nova_kdqn.filters.KdqnFilter"),
            "filter loaded",
            f"= KdqnFilter,{FILTERS}",
        ),
        (scheduling("ram_weight_multiplier = -100"), "multipliers", "Lower ram_weight_multiplier"),
        (scheduling("host_subset_size = 10"), "multipliers", "host_subset_size = 1"),
        (
            "[metrics]\nweight_setting = cpu.percent=-1\nweight_multiplier = 200",
            "multipliers",
            "Lower metrics_",
        ),
        ("[kdqn]\nweight_multiplier = 0", "multipliers", "above 600"),
        ("[scheduler]\nmax_placement_results = 99", "candidate limit", "= 200"),
        ("[notifications]\nnotification_format = unversioned", "notifications", "format = both"),
        (
            "[notifications]\nversioned_notifications_topics = x",
            "notifications",
            "x,versioned_notifications",
        ),
        ("[DEFAULT]\ncontrol_exchange = compute", "notifications", "exchange = compute"),
    ],
)
def test_a_fault_and_its_fix(doctor, more, check, fix):
    status, findings = doctor(more, flags=["--hosts=100"])
    assert status == 1
    assert [
        row
        for row in findings
        if (row["check"], row["result"]) == (check, "fault") and fix in row["fix"]
    ]


@pytest.mark.parametrize(
    ("more", "fix"),
    [
        (scheduling("track_instance_changes = false"), "track_instance_changes = True"),
        ("[DEFAULT]\ndebug = true", "debug = False"),
    ],
)
def test_a_setting_that_slows_the_scheduler_is_named_but_is_no_fault(doctor, more, fix):
    status, (finding,) = doctor(more)
    assert (status, finding["check"]) == (0, "scheduler speed") and fix in finding["fix"]


@pytest.mark.parametrize(
    ("dropped", "problem"),
    [("nova.scheduler.filters", "dropped Nova's own"), ("nova_kdqn.filters", "not available")],
)
def test_a_missing_line_of_available_filters(doctor, dropped, problem):
    base = EXAMPLE.read_text().replace(f"available_filters = {dropped}.all_filters", "")
    status, (finding,) = doctor(base=base)
    assert status == 1
    assert problem in finding["problem"]


@pytest.mark.parametrize(
    ("sending", "form"),
    [
        ("", "versioned"),
        ("[notifications]\nnotification_format = both\n", "versioned"),
        (DRIVER, "both"),  # the unversioned ones may have a reader
    ],
)
def test_notification_advice_leaves_no_queue_unread(doctor, sending, form):
    doctor.configure_daemon("pool = kdqn\n")
    status, (finding,) = doctor(sending=sending)
    assert status == 1
    assert f"notification_format = {form}" in finding["fix"]
    assert ("driver = messagingv2" in finding["fix"]) == (sending != DRIVER)
    assert "pool empty" in finding["fix"]


@pytest.mark.parametrize(
    ("section", "novas", "ours", "problem"),
    [
        ("DEFAULT", "mq//nova?ssl=0", "mq/", "vhost /nova, but the daemon listens on /"),
        ("DEFAULT", "mq/nova", "mq//nova", "vhost nova, but the daemon listens on /nova"),
        ("oslo_messaging_notifications", "mq/a", "vip", "vhost a, but the daemon listens on /"),
        ("DEFAULT", "mq/", "other/", "sends notifications to mq:5672"),
        ("DEFAULT", "mq1:5672,n:hunter2@mq2:5672//nova?ssl=0", "mq2/%2Fnova", None),
        ("DEFAULT", "mq:5672//", "mq", None),
        ("DEFAULT", "$my_ip/", "mq", None),
    ],
)
def test_the_daemon_must_listen_where_nova_sends(doctor, section, novas, ours, problem):
    doctor.configure_daemon(url=f"rabbit://k:hunter2@{ours}")
    status, findings = doctor(f"[{section}]\ntransport_url = rabbit://n:hunter2@{novas}\n")
    assert [problem in each["problem"] for each in findings] == [True] * bool(problem)
    assert status == ("vhost" in str(problem))
    assert "hunter2" not in str(findings)


def test_a_pool_leaves_novas_own_queues_to_others(doctor):
    doctor.configure_daemon("pool = kdqn\n")
    (row,) = [row for row in doctor.rows()[1] if row["check"] == "notifications"]
    assert "versioned_notifications.info and versioned_notifications.error grow" in row["problem"]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (f"enabled_filters = {FILTERS}", "not enabled"),
        (f"enabled_filters = {FILTERS},KdqnFilter", "correct but slow"),
        (f"enabled_filters = KdqnFilter,{FILTERS},KdqnFilter", "listed twice"),
        ("enabled_filters = KdqnFilter,ComputeFilter", "hard (anti-)affinity"),
        (f"weight_classes = {','.join(lines.SOFT_AFFINITY)},{OURS}", "Only some"),
        (f"weight_classes = {OURS},{STOCK}", "correct but slow"),
        ("build_failure_weight_multiplier = 5", "outvotes build_failure"),
    ],
)
def test_a_warning_does_not_fail(doctor, line, problem):
    status, (finding,) = doctor(scheduling(line))
    assert (status, finding["result"]) == (0, "warning")
    assert problem in finding["problem"]


def test_a_socket_path_that_is_not_the_daemons(doctor, tmp_path):
    status, (finding,) = doctor(f"[kdqn]\nsocket_path = {tmp_path}/elsewhere\n")
    assert (status, finding["fix"]) == (1, f"Set [kdqn] socket_path = {tmp_path}/s")


def test_a_wrong_value_is_named(doctor):
    status, _, message = doctor.run("[kdqn]\ntimeout_ms = soon\n")
    assert status == 1
    assert "[kdqn] timeout_ms" in message


def test_a_socket_that_novas_account_may_not_use(doctor, tmp_path):
    path = f"{tmp_path}/s"
    (finding,) = installation.socket_reachable(path, path, pwd.getpwnam("nobody").pw_name)
    assert finding.result == "fault"
    assert "nobody may not use" in finding.problem


@pytest.mark.parametrize(
    ("served", "result", "fix"),
    [
        ({"protocol": protocol.VERSION - 1}, "fault", "Upgrade the daemon"),
        ({"protocol": protocol.VERSION + 1}, "fault", "Upgrade the plugin"),
        ({"protocol": protocol.VERSION}, "warning", "Install one release"),
    ],
)
def test_a_daemon_of_another_release(doctor, served, result, fix):
    _, (finding,) = beside_a_daemon(doctor, version="9", **served)
    assert (finding["check"], finding["result"]) == ("versions", result)
    assert finding["fix"].startswith(fix)


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        (f'PYTHONPATH= exec {sys.executable} -S "$@"', "cannot import nova_kdqn"),
        ("echo No such container >&2; exit 1", ": No such container"),
        (None, ": No such file"),
    ],
    ids=["no plugin", "failing", "absent"],
)
def test_a_python_that_will_not_do(doctor, tmp_path, script, problem):
    if script:
        (tmp_path / "python").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "python").chmod(0o755)
    status, (finding,) = doctor(flags=[f"--nova-python={tmp_path}/python"])
    assert status == 1
    assert problem in finding["problem"]


@pytest.mark.parametrize(
    ("fields", "status", "problem"),
    [
        ({"worker": "ended with status 1"}, 1, "worker does not run (ended with status 1)"),
        ({"configuration_problems": ["Unknown option mdoe"]}, 0, "mdoe"),
        ({"notes": {"poll": "failing: 401", "leader": "this daemon"}}, 0, "poll job is failing"),
        ({"buried_hosts": ["a1"]}, 0, "ranks a1 last"),
    ],
)
def test_the_daemons_own_troubles(doctor, fields, status, problem):
    found, (finding,) = beside_a_daemon(doctor, **fields)
    assert found == status
    assert problem in finding["problem"]


def test_the_defaults_are_novas():
    from nova.conf import notifications as nova_notifications
    from nova.conf import scheduler as nova_scheduler

    from nova_kdqn import weighers

    groups = nova_scheduler.list_opts() | nova_notifications.list_opts()
    theirs = {(group.name, o.dest): o.default for group, options in groups.items() for o in options}
    for group in ("filter_scheduler", "metrics", "scheduler", "notifications"):
        for option in nova_config.OPTIONS[group]:
            assert option.default == theirs[group, option.dest], option.dest
    assert roles.RANKS == weighers.RANKS
