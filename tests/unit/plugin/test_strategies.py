"""Whose strategy counts."""

import pytest

from tests.unit.plugin.cloud import SMALL, aggregate, host
from tools.nova_handlers import CONF, request_spec


@pytest.fixture
def hosts():
    hosts = [host(name) for name in "abc"]
    aggregate("site", hosts, others=9, kdqn__strategy="cost")
    aggregate("rack", hosts[:2], kdqn__strategy="sla")
    aggregate("plain", hosts[:2])
    return hosts


def decide(daemon, nova, hosts, flavor=None, hint=None, app=None):
    spec = request_spec(SMALL, flavor, scheduler_hints={"kdqn:strategy": hint} if hint else {})
    if app:
        spec.flavor.extra_specs["kdqn:app"] = app
    nova.order(hosts, spec)
    return daemon.call("explain", server=spec.instance_uuid)


@pytest.mark.parametrize(
    ("candidates", "asked", "wanted"),
    [
        ("ab", {}, ("sla", "aggregate rack")),
        ("abc", {}, ("cost", "aggregate site")),
        ("abcd", {}, ("auto", "the default")),
        ("ab", {"app": "shop"}, ("capacity", "application shop")),
        ("ab", {"app": "shop", "hint": ["load"]}, ("load", "a hint")),
        ("ab", {"hint": ["load"], "flavor": "energy"}, ("energy", "the flavor")),
        ("ab", {"hint": ["load"], "flavor": "nonsense"}, ("load", "a hint")),
    ],
)
def test_the_smallest_aggregate_of_all_candidates_comes_after_the_request(
    daemon, nova, hosts, candidates, asked, wanted
):
    CONF.set_override("allow_strategy_hint", True, "kdqn")
    daemon.call("set_app_strategies", strategies={"*": {"shop": "capacity"}})
    record = decide(daemon, nova, [*hosts, host("d")][: len(candidates)], **asked)
    assert (record["strategy"], record["strategy_source"]) == wanted


def test_a_misspelt_aggregate_is_named_and_passed_over(daemon, nova, hosts):
    aggregate("one", hosts[:1], kdqn__strategy="enrgy")
    record = decide(daemon, nova, hosts[:1])
    assert record["strategy"] == "sla"
    assert record["ignored"] == ["'enrgy', from aggregate one, is no strategy"]


@pytest.mark.parametrize(
    ("allowed", "flavor", "hint", "why"),
    [
        (False, None, ["cost"], "[kdqn] allow_strategy_hint is off"),
        (True, "sla", ["cost"], "the flavor comes first"),
        (True, None, ["cost", "sla"], "not one short line"),
        (True, None, ["x" * 9000], "not one short line"),
        (True, None, ["a\nb"], "not one short line"),
        (True, None, ["nonsense"], "'nonsense', from a hint, is no strategy"),
    ],
)
def test_the_record_says_why_a_hint_was_ignored(daemon, nova, allowed, flavor, hint, why):
    CONF.set_override("allow_strategy_hint", allowed, "kdqn")
    record = decide(daemon, nova, [host("a")], flavor, hint)
    assert record["strategy"] == (flavor or "auto")
    (said,) = record["ignored"]
    assert why in said


def test_an_application_label_gives_its_own_projects_strategy(daemon, nova):
    daemon.call("set_app_strategies", strategies={"ours": {"shop": "cost"}})
    for project, wanted in (("ours", "cost"), ("theirs", "auto")):
        spec = request_spec(SMALL, project_id=project)
        spec.flavor.extra_specs["kdqn:app"] = "shop"
        nova.order([host("a")], spec)
        assert daemon.call("explain", server=spec.instance_uuid)["strategy"] == wanted
