import time

import pytest

from kdqn_daemon.actions import app_planning
from kdqn_daemon.apps.application import App
from kdqn_daemon.apps.matching import Choice, ChoiceMatcher
from kdqn_daemon.store import applications
from kdqn_daemon.worker.jobs import app_labels
from tests.unit.worker_fixtures import make_context

FAR = {"vcpus": 64}


def choice(name, strategy, replica=FAR, scenarios=(), technologies=(), project="p", label="web"):
    return Choice(name, project, label, list(scenarios), list(technologies), replica, strategy)


def match(choices, replica, **tags):
    return ChoiceMatcher(choices).match(App("new", "web", replica, **tags), "auto")


def test_with_no_history_the_default_decides():
    assert match([], {"vcpus": 1})[:2] == ("auto", "default")


@pytest.mark.parametrize(
    ("memory", "same"), [(16.98, False), (17, True), (23, True), (23.02, False)]
)
def test_demand_matches_from_085_to_115(memory, same):
    found = match(
        [choice("old", "sla", {"vcpus": 2, "memory_gb": memory})], {"vcpus": 2, "memory_gb": 20}
    )
    assert (found.step == "demand") == same


def test_the_network_must_match_as_well():
    earlier = choice("old", "sla", {"vcpus": 2, "bandwidth_mbps": 500})
    assert match([earlier], {"vcpus": 2, "bandwidth_mbps": 100}).step != "demand"


def test_a_figure_that_either_leaves_out_is_skipped():
    earlier = choice("old", "sla", {"vcpus": 2, "disk_gb": 900})
    assert match([earlier], {"vcpus": 2, "gpu_memory_gb": 80}).step == "demand"
    assert match([earlier], {"gpu_memory_gb": 80}).step == "label"  # nothing in common
    assert match([earlier], {"vcpus": 2, "disk_gb": 0}).step != "demand"  # 0 is a figure


def test_the_newest_match_gives_the_strategy_most_chosen_for_it():
    small = {"vcpus": 2}
    choices = [choice("newest", "load"), choice("blog", "sla", small)]
    choices += [choice("blog", "energy")] * 2 + [choice("older", "cost", small)] * 5
    assert match(choices, small) == ("energy", "demand", "its demand is within 15% of that of blog")


def test_the_most_similar_application_decides():
    choices = [
        choice("newer", "cost", scenarios=["retail"], technologies=["go"]),
        choice("store", "sla", scenarios=["retail"], technologies=["java", "redis"]),
    ]
    found = match(choices, {"vcpus": 2}, scenarios=["retail"], technologies=["java"])
    # The cosines are 1, 1 / sqrt(2) and 1.
    assert found == ("sla", "similarity", "it is most like store, at 0.90")


@pytest.mark.parametrize(
    ("tags", "decision"), [("abcd", ("sla", "similarity")), ("abcde", ("cost", "label"))]
)
def test_similarity_counts_from_05(tags, decision):
    """The cosines are 1/2 for one tag of four, 0 for technologies and 1 for demand."""
    choices = [choice("like", "sla", scenarios=tags), choice("x", "cost"), choice("y", "cost")]
    assert match(choices, {"vcpus": 2}, scenarios=["a"], technologies=["go"])[:2] == decision


def remembering(tmp_path, options=""):
    context = make_context(tmp_path, f"[applications]\n{options}")
    with context.database.writing() as connection:
        applications.add_choice(connection, choice("stale", "load"), time.time() - 90_000)
        applications.add_choice(connection, choice("batch", "cost", label="batch"), time.time())
        applications.add_choice(
            connection, choice("theirs", "sla=2,cost=1", project="q"), time.time()
        )
    return context


@pytest.mark.parametrize(
    ("options", "seen"),
    [("", []), ("history_days = 2", ["stale"]), ("share_history = true", ["theirs"])],
)
def test_only_recent_choices_of_the_same_type_and_project_count(tmp_path, options, seen):
    context = remembering(tmp_path, options)
    app = App("new", "web", project="p")
    choices = app_planning.choices_for(context.conf, context.database, app, [])
    assert [each.name for each in choices] == seen


@pytest.mark.parametrize(
    ("options", "table"),
    [
        ("", {"p": {"batch": "cost"}, "q": {"web": "sla"}}),
        ("share_history = true", {"*": {"batch": "cost", "web": "sla"}}),
    ],
)
def test_boots_are_told_what_a_label_means(tmp_path, options, table):
    context, sent = remembering(tmp_path, options), []
    context.daemon = lambda command, strategies: sent.append(strategies)
    app_labels.LabelSender(context)()
    assert sent == [table]
