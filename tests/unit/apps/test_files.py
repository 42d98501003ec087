import json

import pytest

from kdqn_daemon.apps import application, sites, strategies
from kdqn_daemon.cli import main
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import documents
from kdqn_daemon.scaling import groups
from tests.unit.apps.samples import EXAMPLES


def test_the_strategies_disagree_on_the_examples(capsys):
    first_sites = set()
    for strategy in strategies.NAMES:
        files = [f"{EXAMPLES}/app.yaml", "--sites", f"{EXAMPLES}/sites.yaml"]
        assert main.main(["app", "plan", *files, "--strategy", strategy, "-f", "json"]) == 0
        rows = json.loads(capsys.readouterr().out)
        assert sum(row["replicas"] for row in rows) == 12
        assert sum(row["share"] for row in rows) == pytest.approx(1, abs=1e-3)
        first_sites.add(rows[0]["site"])
    assert first_sites == {"warsaw", "madrid", "lulea", "frankfurt"}


def test_the_example_groups_are_valid():
    found = groups.parse_groups((EXAMPLES / "groups.yaml").read_text(), "groups.yaml")
    assert [each.policy.max_size for each in found.values()] == [40, 12]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        (
            "app",
            "memory_gb",
            "memory_mb",
            "line 9, replica.memory_mb: unknown key; did you mean memory_gb?",
        ),
        (
            "app",
            "memory_gb: 8",
            "memory_gb: 8 GiB",
            "replica.memory_gb: '8 GiB' is not a plain number",
        ),
        ("app", "disk_gb: 40", "disk_gb: -40", "line 10, replica.disk_gb: -40 is below 0"),
        ("app", "disk_gb: 40", "disk_gb: .nan", "is not a plain number"),
        ("app", "replicas: 12", "replicas: 1.5", "1.5 is not a whole number"),
        ("app", "replicas: 12", "replicas: 1", "1 replicas cannot span 2 sites"),
        ("app", "min_sites", "replicas", "line 14, replicas: is already on line 13"),
        ("app", "name: shop", "name: 'a;disable'", "'a;disable' is not a name"),
        ("app", "name: shop", "name: !!python/name:os.system x", "is not allowed"),
        ("app", "version: 1", "version: 2", "reads version 1 only"),
        ("app", "version: 1", "strategy: capacity", "'capacity' is not a strategy"),
        ("app", "version: 1", "strategy: {cost: 0}", "one must be above 0"),
        ("app", "  vcpus", "\tvcpus", "line 8: not YAML"),
        ("sites", "99.99", "0.9999", "frankfurt.network.availability_percent: is a percentage"),
        ("sites", "vcpus: 2048", "vcpus: ", "line 6, sites.frankfurt.capacity.vcpus: is required"),
        ("sites", "  warsaw", "  war saw", "line 12, sites.war saw: 'war saw' is not a name"),
        ("sites", "load: 0.72", "load: 72", "sites.frankfurt.load: 72 is above 1"),
        ("sites", ", pue: 1.45", "", "sites.frankfurt.power.pue: is required"),
    ],
)
def test_a_fault_is_reported_with_its_file_and_place(tmp_path, name, old, new, message):
    path = tmp_path / f"{name}.yaml"
    path.write_text((EXAMPLES / path.name).read_text().replace(old, new, 1))
    with pytest.raises(KdqnError) as raised:
        (application.read_app if name == "app" else sites.read_sites)(path)
    assert str(raised.value).startswith(f"{path}, line ")
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        pytest.param("#" * (documents.MAX_BYTES + 1), "larger than the limit", id="huge"),
        pytest.param("a: " + "{a: " * 600, "nested too deeply", id="deep"),
        ("&top {<<: *top}", "merges itself"),
        ("", "holds 0 YAML documents"),
        ("- a", "must be a mapping"),
        ("a: \x07", "not YAML"),
    ],
)
def test_a_file_that_is_no_document_is_refused(tmp_path, body, message):
    (tmp_path / "file").write_text(body)
    with pytest.raises(KdqnError, match=message):
        application.read_app(tmp_path / "file")


def test_merges_work_and_do_not_multiply():
    lines = ["groups:", "  m0: &m0 {stack: no, resource: 1.10, parameter: p, max_size: 010}"]
    lines += [f"  m{n}: &m{n} {{<<: [*m{n - 1}, *m{n - 1}], cloud: c{n}}}" for n in range(1, 60)]
    last = groups.parse_groups("\n".join(lines), "f")["m59"]
    assert last.target == groups.Target("no", "1.10", "p", cloud="c59")
    assert last.policy.max_size == 10
