import contextlib
import gzip
import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.workflows import reading
from kdqn_daemon.workflows.graph import Workflow
from kdqn_daemon.workflows.nodes import Node, read_nodes
from tests.unit.workflows.cases import quick

DAX = """<adag xmlns="http://pegasus.isi.edu/schema/DAX">
  <job id="b" name="same" runtime="2.5"><uses file="f" link="input" size="70"/>
    <uses file="outside" link="input" size="9"/></job>
  <job id="a" name="same" runtime="1"><uses file="f" link="output" size="70"/></job>
  <child ref="b"><parent ref="a"/></child>
</adag>"""
DAX_3 = """<adag version="3.6">
  <job id="b"><profile namespace="pegasus" key="runtime">2.5</profile>
    <uses name="f" link="input"/></job>
  <job id="a"><profile namespace="pegasus" key="runtime">1</profile>
    <uses name="f" link="output"><metadata key="size">70</metadata></uses></job>
  <child ref="b"><parent ref="a"/><parent ref="a"/></child>
</adag>"""
WFFORMAT = """{"workflow": {
  "specification": {
    "tasks": [{"id": "b", "name": "same", "parents": ["a"], "inputFiles": ["f", "f"]},
              {"id": "a", "name": "same", "children": ["b"], "outputFiles": ["f"]}],
    "files": [{"id": "f", "sizeInBytes": 70}]},
  "execution": {"tasks": [{"id": "a", "runtimeInSeconds": 1}, {"id": "b", "runtimeInSeconds": 2.5}]}
}}"""
WFFORMAT_1_4 = """{"workflow": {"tasks": [
  {"name": "b", "runtimeInSeconds": 2.5, "parents": ["a"],
   "files": [{"name": "f", "link": "input", "sizeInBytes": 70}]},
  {"name": "a", "runtimeInSeconds": 1,
   "files": [{"name": "f", "link": "output", "sizeInBytes": 70}]}
]}}"""
SAMPLES = [DAX, DAX_3, WFFORMAT, WFFORMAT_1_4]
EXPECTED = Workflow(["b", "a"], [2.5, 1], [{1: 70}, {}])


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("reading") / "workflow"

    def read(body):
        path.write_bytes(body if isinstance(body, bytes) else body.encode())
        return reading.read_workflow(path)

    return read


@pytest.mark.parametrize(
    "body",
    [*SAMPLES, gzip.compress(DAX.encode(), mtime=0), WFFORMAT.encode("utf-16")],
    ids=range(6),
)
def test_every_format_gives_the_same_workflow(read, body, caplog):
    assert read(body) == EXPECTED
    assert not caplog.records


def test_odd_figures_get_one_warning(read, caplog):
    body = DAX.replace('runtime="1"', 'runtime="-1"').replace(
        '"output" size="70"', '"output" size="5"'
    )
    body = body.replace("</adag>", '<job id="c"/><child ref="c"><parent ref="a"/></child></adag>')
    assert read(body) == Workflow(["b", "a", "c"], [2.5, 0, 0], [{1: 70}, {}, {1: 0}])
    [warning] = caplog.messages
    for kind in ("negative runtimes", "missing runtimes", "reader differ", "carry no file: 1"):
        assert kind in warning


def test_a_negative_size_counts_as_nothing(read):
    assert read(DAX.replace('"70"', '"-70"')).parents[0] == {1: 0}


REFUSALS = {
    "cycle: . -> . -> .": DAX.replace("</adag>", '<child ref="a"><parent ref="b"/></child></adag>'),
    "cycle: b -> b": DAX.replace('parent ref="a"', 'parent ref="b"'),
    "'b' has an unknown parent, 'z'": WFFORMAT.replace('["a"]', '["z"]'),
    "'a' has an unknown child, 'z'": WFFORMAT.replace('["b"]', '["z"]'),
    "two tasks have the id 'b'": DAX.replace('id="a"', 'id="b"'),
    "runtime of 'b' is 'nan'": DAX.replace("2.5", "nan"),
    "runtime of 'b' is inf": WFFORMAT.replace("2.5", "1e999"),
    "no task has a runtime": DAX.replace("runtime", "time"),
    "no tasks": "<adag/>",
    "entities": '<!DOCTYPE adag [<!ENTITY e "x">]>' + DAX,
    "sub-workflows": DAX.replace("</adag>", '<dax id="more"/></adag>'),
    "its root is <html>": "<html/>",
    'no "workflow"': '{"name": "a package"}',
    "no certain unit": WFFORMAT_1_4.replace("sizeInBytes", "size"),
    "neither Pegasus DAX": "node,cores\n",
    "is empty": "\n",
    "broken XML": DAX[:-5],
    "broken JSON": "[" * 100_000,
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_the_file_and_the_cause(read, cause):
    with pytest.raises(KdqnError, match=f"workflow: .*{cause}"):
        read(REFUSALS[cause])


def test_the_size_limit_applies_to_the_unpacked_file(read, monkeypatch):
    monkeypatch.setattr(reading, "MAX_BYTES", 2**20)
    with pytest.raises(KdqnError, match="limit of 1 MiB"):
        read(gzip.compress(DAX.encode() + b" " * 2**20))


def assert_sound_or_refused(read, body):
    with contextlib.suppress(KdqnError):
        workflow = read(body)
        sizes = [size for parents in workflow.parents for size in parents.values()]
        assert all(0 <= figure < math.inf for figure in workflow.runtimes + sizes)
        assert len(workflow.parents_first()) == len(set(workflow.tasks))


@settings(quick, max_examples=200)
@given(st.sampled_from(SAMPLES), st.integers(0, 400), st.integers(0, 20), st.text(max_size=4))
def test_damaged_text_never_crashes_a_reader(read, body, at, cut, filler):
    assert_sound_or_refused(read, body[:at] + filler + body[at + cut :])


@pytest.mark.parametrize(
    "junk", [None, True, -1, 10**400, "", "\ud800", [], [[]], {}, [{}]], ids=range(10)
)
@pytest.mark.parametrize("body", [WFFORMAT, WFFORMAT_1_4], ids=["1.5", "1.4"])
def test_junk_in_any_place_never_crashes_the_json_reader(read, body, junk):
    def spoilt(value):
        yield junk
        if isinstance(value, dict):
            yield from (value | {key: new} for key in value for new in spoilt(value[key]))
        elif isinstance(value, list):
            for i, item in enumerate(value):
                yield from ([*value[:i], new, *value[i + 1 :]] for new in spoilt(item))

    for document in spoilt(json.loads(body)):
        assert_sound_or_refused(read, json.dumps(document))


def test_nodes_take_their_speed_from_cores_unless_it_is_given(tmp_path):
    path = tmp_path / "nodes.csv"
    path.write_text("node,cores,speed,bandwidth\na,4,,\nb,8,3.5,100\n")
    assert read_nodes(path, 20) == [Node("a", math.log(5), 20), Node("b", 3.5, 100)]


@pytest.mark.parametrize(
    "row", ["b,0,,", "b,4,0,", "b,4,,0", "a,4,,", "Total,4,,", "b,many,,", "b,4,,1e308"]
)
def test_a_bad_node_is_refused_by_its_line(tmp_path, row):
    path = tmp_path / "nodes.csv"
    path.write_text(f"node,cores,speed,bandwidth\na,4,,\n{row}\n")
    with pytest.raises(KdqnError, match="line 3"):
        read_nodes(path)
