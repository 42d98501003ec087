import json
import pwd
import socket
import sys
from pathlib import Path

import pytest

from kdqn_daemon.cli import main
from kdqn_daemon.doctor import deployment, installation, nova_config, scheduler
from nova_kdqn import protocol

RECOMMENDED = Path(__file__).parents[3] / "etc/nova/nova-kdqn.conf"
STOCK, OURS = nova_config.STOCK_WEIGHERS, scheduler.OUR_WEIGHERS[0]
FILTERS = "ComputeFilter,ServerGroupAntiAffinityFilter,ServerGroupAffinityFilter"
SENDING = (
    "[notifications]\nnotification_format = both\n"
    "[oslo_messaging_notifications]\ndriver = messagingv2\n"
)


@pytest.fixture
def doctor(tmp_path, capsys):
    """Return the exit status, and the findings that are neither ok nor skipped."""
    (tmp_path / "kdqn.conf").write_text(
        f"[DEFAULT]\nsocket_path = {tmp_path}/s\n[notifications]\ntransport_url = rabbit://\n"
    )

    def run(more="", base=None, sending=SENDING):
        base = RECOMMENDED.read_text() if base is None else base
        (tmp_path / "nova.conf").write_text(
            f"{base}[kdqn]\nsocket_path = {tmp_path}/s\n{sending}{more}"
        )
        files = [f"--nova-config={tmp_path}/nova.conf", f"--config-file={tmp_path}/kdqn.conf"]
        status = main.main(
            [
                "doctor",
                *files,
                "--hosts=100",
                f"--nova-python={sys.executable}",
                "--nova-user=root",
                "-f",
                "json",
            ]
        )
        output = capsys.readouterr()
        if not output.out:
            return status, output.err
        return status, [
            row for row in json.loads(output.out) if row["result"] not in ("ok", "skipped")
        ]

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{tmp_path}/s")
        listener.listen()
        yield run


def scheduling(line):
    return f"[filter_scheduler]\n{line}\n"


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
        (scheduling("available_filters = a.one,b.two"), "filter loaded", "a line for each"),
        (
            scheduling("available_filters = nova_kdqn.KdqnFilter"),
            "filter loaded",
            "nova_kdqn.filters.all_filters",
        ),
        (
            scheduling(f"enabled_filters = {FILTERS},nova_kdqn.filters.KdqnFilter"),
            "filter loaded",
            f"= {FILTERS},KdqnFilter",
        ),
        (
            scheduling(f"enabled_filters = KdqnFilter,{FILTERS}"),
            "filter last",
            f"= {FILTERS},KdqnFilter",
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
    status, findings = doctor(more)
    assert status == 1
    assert [
        row
        for row in findings
        if (row["check"], row["result"]) == (check, "fault") and fix in row["fix"]
    ]


@pytest.mark.parametrize(
    ("dropped", "problem"),
    [("nova.scheduler.filters", "dropped Nova's own"), ("nova_kdqn.filters", "not available")],
)
def test_a_missing_line_of_available_filters(doctor, dropped, problem):
    base = RECOMMENDED.read_text().replace(f"available_filters = {dropped}.all_filters", "")
    status, (finding,) = doctor(base=base)
    assert status == 1
    assert problem in finding["problem"]


def test_notifications_with_no_driver(doctor):
    status, (finding,) = doctor(sending="[notifications]\nnotification_format = both\n")
    assert status == 1
    assert "driver = messagingv2" in finding["fix"]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (f"enabled_filters = {FILTERS}", "not enabled"),
        ("enabled_filters = ComputeFilter,KdqnFilter", "hard (anti-)affinity"),
        (f"weight_classes = {','.join(scheduler.SOFT_AFFINITY)},{OURS}", "Only some"),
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
    status, message = doctor("[kdqn]\ntimeout_ms = soon\n")
    assert status == 1
    assert "[kdqn] timeout_ms" in message


def test_a_socket_that_novas_account_may_not_use(doctor, tmp_path):
    path = f"{tmp_path}/s"
    (finding,) = installation.socket_reachable(path, path, pwd.getpwnam("nobody").pw_name)
    assert finding.result == "fault"
    assert "nobody may not use" in finding.problem


def test_versions(tmp_path):
    def results(python, **status):
        return [each.result for each in installation.versions(str(python), status or None)]

    assert results(sys.executable, protocol=protocol.VERSION + 1, version="9") == ["fault"]
    assert results(sys.executable, protocol=protocol.VERSION, version="9") == ["warning"]
    bare = tmp_path / "python"
    bare.write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')  # without site-packages
    bare.chmod(0o755)
    assert results(bare) == results(tmp_path / "absent") == ["fault"]


@pytest.mark.parametrize(("value", "faults"), [("500", 1), ("nan", 1), ("2", 0), ("much", 0)])
def test_multipliers_in_aggregates(value, faults):
    aggregate = {"name": "big", "hosts": ["a"], "metadata": {"cpu_weight_multiplier": value}}
    nova = nova_config.load([RECOMMENDED])
    assert len(list(deployment.aggregate_multipliers(nova, [aggregate]))) == faults


def test_the_daemons_own_troubles():
    status = {"notes": {"poll": "failing: 401", "leader": "this daemon"}, "buried_hosts": ["a1"]}
    job, buried = deployment.daemon_health(status)
    assert "poll" in job.problem
    assert "a1" in buried.problem


def test_the_defaults_are_novas():
    from nova.conf import notifications as nova_notifications
    from nova.conf import scheduler as nova_scheduler

    from nova_kdqn import weighers

    groups = nova_scheduler.list_opts() | nova_notifications.list_opts()
    theirs = {(group.name, o.dest): o.default for group, options in groups.items() for o in options}
    for group in ("filter_scheduler", "metrics", "scheduler", "notifications"):
        for option in nova_config.OPTIONS[group]:
            assert option.default == theirs[group, option.dest], option.dest
    assert scheduler.RANKS == weighers.RANKS
