import csv
import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from kdqn_daemon.cli.main import main
from kdqn_daemon.workflows.nodes import read_nodes
from kdqn_daemon.workflows.reading import read_workflows
from kdqn_daemon.workflows.schedule import Slot
from tests.unit.workflows.cases import EXAMPLES, assert_feasible

SURVEY, NODES = EXAMPLES / "survey.xml", EXAMPLES / "nodes.csv"


@pytest.fixture
def kdqn(capsys):
    def run(*words, status=0):
        assert main(["workflow", *map(str, words), "-f", "json"]) == status
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out)

    return run


def slots(path):
    _, *rows = csv.reader(path.read_text().splitlines())
    return [Slot(task, node, float(start), float(end)) for task, node, start, end in rows]


def test_two_workflows_share_the_nodes(kdqn, tmp_path):
    out = tmp_path / "plan.csv"
    summary = kdqn("plan", SURVEY, SURVEY, "--nodes", NODES, "--schedule", out, "--effort", 0.02)
    assert_feasible(read_workflows([SURVEY, SURVEY]), read_nodes(NODES), slots(out))
    assert summary["tasks"] == 28
    assert summary["lower_bound"] < summary["makespan"] < summary["heft"]
    assert summary["makespan"] == pytest.approx(max(slot.end for slot in slots(out)), abs=1e-3)


def test_the_rest_of_a_run_is_planned_from_now(kdqn, tmp_path):
    started, out = tmp_path / "started.csv", tmp_path / "plan.csv"
    started.write_text("task,node,start,end\nsplit,small,0,90\n")
    words = "--started", started, "--now", 500, "--schedule", out, "--method", "network"
    kdqn("plan", SURVEY, "--nodes", NODES, *words)
    first, second, *_ = slots(out)
    assert (first, second.start) == (("split", "small", 0, 90), 500)


def test_names_stay_text_in_the_chart_and_the_schedule(kdqn, tmp_path):
    name = r"=$\frac{$<b>"
    workflow, nodes = tmp_path / "odd.json", tmp_path / "nodes.csv"
    workflow.write_text(json.dumps({"workflow": {"tasks": [{"name": name, "runtime": 5}]}}))
    nodes.write_text("node,cores\n$x$,4\n")
    out, chart = tmp_path / "plan.csv", tmp_path / "plan.svg"
    kdqn("plan", workflow, "--nodes", nodes, "--schedule", out, "--gantt", chart)
    assert {name, "$x$"} <= {element.text for element in ElementTree.parse(chart).iter()}
    assert slots(out)[0].task == f"'{name}"


@pytest.mark.parametrize("method", ["network", "nns"])
def test_training_is_repeatable_and_plans_as_its_curve_says(kdqn, tmp_path, method):
    given = SURVEY, "--nodes", NODES, "--method", method
    for name in "ab":
        curve = kdqn("train", *given, "--episodes", 20, "--out", tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    summary = kdqn("plan", *given, "--model", tmp_path / "a")
    assert summary["makespan"] / summary["heft"] == pytest.approx(curve[-1]["over_heft"], abs=1e-3)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--gantt", "plan.docx"], "must end in .png"),
        (["--effort", "nan"], "--effort must be"),
        (["--now", 5], "needs --started"),
        (["--model", NODES], "not a workflow network"),
    ],
)
def test_a_refusal_leaves_the_old_schedule(kdqn, tmp_path, words, cause):
    out = tmp_path / "plan.csv"
    out.write_text("old")
    assert cause in kdqn("plan", SURVEY, "--nodes", NODES, "--schedule", out, *words, status=1)
    assert out.read_text() == "old"


def test_planning_needs_no_torch():
    words = ["workflow", "plan", str(SURVEY), "--nodes", str(NODES), "--effort", "0.01"]
    program = f"""
import sys
from kdqn_daemon.cli.main import main
sys.exit(main({words!r}) or "torch" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
