"""Slips in kdqn.conf, as the commands meet them."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kdqn_daemon import conf
from kdqn_daemon.files import text
from tests.unit import export_fixtures as clouds


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """Four hosts have a small server each, of the projects a to d."""
    hosts = [clouds.host(f"h{n}", 16, 64, idle_watts=100, peak_watts=300) for n in range(4)]
    stays = [
        clouds.stay(clouds.server(1, 2, name, project=name), f"h{n}", 100)
        for n, name in enumerate("abcd")
    ]
    return clouds.export(tmp_path_factory.mktemp("export"), clouds.history(hosts, stays))


@pytest.fixture
def plan(kdqn, export, tmp_path):
    def run(content, status=0, encoding="utf-8"):
        (tmp_path / "kdqn.conf").write_text(content, encoding)
        words = ["--export", export, "--config-file", tmp_path / "kdqn.conf", "-f", "json"]
        return kdqn("rebalance", "plan", "--strategy=energy", *words, status=status)

    return run


@pytest.mark.parametrize(
    "lines",
    [
        "excluded_projects = a, b,c,",
        "cross_zones = true\n   excluded_projects = a,b,c",
        "server_load_query = up\n\texcluded_projects: a,b,c",
        "excluded_flavors = big,\n  excluded_projects = a,b,c",
        "excluded_projects =\n  a\n  # the bank\n  b,\n  c",
        "excluded_projects = a,b,c  # until May",
        "excluded_projects = 'a', 'b', 'c'",
        'excluded_projects = "a, b, c"',
        "Excluded-Projects = a,b,c",
        "excluded_projects = a\nexcluded_projects = a,b,c",
        "[default]\nmode = shadow\n  [ Rebalancing ]\n  excluded_projects = a,b,c",
    ],
)
def test_an_exclusion_is_read_as_meant(plan, lines):
    found, _ = plan(f"[rebalancing]\n{lines}\n")
    assert [move["server"] for move in found["moves"]] == ["d"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_from_windows(plan, encoding):
    found, _ = plan("[rebalancing]\r\n# Zoë's\r\nexcluded_projects = a,b,c\r\n", encoding=encoding)
    assert [move["server"] for move in found["moves"]] == ["d"]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("excluded_project = a", "line 2: [rebalancing] excluded_project is no option. Did you"),
        ("server_load_query = up\n  exclude_projects = a", "exclude_projects is no option"),
        ("[rebalance]\nexcluded_projects = a", "Did you mean [rebalancing] excluded_projects?"),
        ("excluded_projects = a\nexcluded_projects = b", "would lose a"),
        ("excluded_projects = a\n[rebalancing]\nexcluded_projects = b", "would lose a"),
        ("excluded_projects = a b", "excluded_projects has the entry 'a b'"),
        ('excluded_projects = "a b"', "Wrong option [rebalancing] excluded_projects"),
        ("excluded_projects = a;b", "excluded_projects has the entry"),
        ("excluded_flavors = [a, b]", "excluded_flavors has the entry"),
        ("excluded_projects a", "line 2: expected NAME = VALUE"),
        ("mode = off\nmode = move", "line 3: [rebalancing] mode is set at"),
        ("time_zone = UTC\n  mode move", "time_zone takes one line"),
        ("mode = on", "Wrong option [rebalancing] mode: Valid values are"),
        ("moves_per_day =", "moves_per_day: it has no value"),
        ("cooldown_hours = nan", "cooldown_hours: it is not a number"),
        ("[DEFAULT]\ntransport_url = rabbit://", "Did you mean [notifications] transport_url?"),
        ("[oslo_messaging_rabbit]\nsssl = true", "Did you mean [oslo_messaging_rabbit] ssl?"),
        ("[cloud]\npassword = hunter2", "password has no effect without auth_type"),
        ("[cloud]\nauth_type = password\npassword = a$hunter2", "[cloud] password: it is"),
        ("[prometheus]\nurl = me:hunter2@prometheus", "[prometheus] url: it is malformed"),
        ("[placement]\ngoal = speed=1", "[placement] goal"),
    ],
)
def test_a_slip_is_refused_by_name(plan, lines, cause):
    _, errors = plan(f"[rebalancing]\n{lines}\n", status=1)
    assert cause in errors
    assert "hunter2" not in errors


@pytest.mark.parametrize("found_by", ["variable", "search"])
@pytest.mark.parametrize(
    "command", ["status", "capacity", "rebalance plan", "export out", "scale status", "app list"]
)
def test_a_file_that_was_not_named_is_as_strict(kdqn, tmp_path, monkeypatch, command, found_by):
    (tmp_path / "kdqn.conf").write_text("[DEFAULT]\nmoed = shadow\n")
    monkeypatch.chdir(tmp_path)
    if found_by == "variable":
        monkeypatch.setenv("KDQN_CONFIG_FILE", "kdqn.conf")
    else:
        monkeypatch.setenv("HOME", str(tmp_path))
    assert "Did you mean [DEFAULT] mode?" in kdqn(*command.split(), status=1)[1]


def test_a_command_goes_on_without_a_file_that_is_closed_to_it(kdqn, export, tmp_path, monkeypatch):
    def closed_to_us(path, *more):
        if Path(path).name == "kdqn.conf":  # root can read a file of any mode
            raise PermissionError(13, "Permission denied")
        return open(path, *more)

    (tmp_path / "kdqn.conf").touch()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(text, "open", closed_to_us, raising=False)
    assert "exclusions, do not count" in kdqn("rebalance", "plan", "--export", export)[1]


def test_values_that_only_look_like_slips(tmp_path):
    query = 'sum by (instance) (rate(seconds{\nmode="idle"}\n[5m]))  # busy'
    indented = query.replace("\n", "\n  ")
    (tmp_path / "a.conf").write_text(
        "[DEFAULT]\ndefault_log_levels = a=WARN,\n  b=INFO\nrpc_response_timeout = 9\n"
        f"[hosts]\nload_query = {indented}\nidle_watts = gpu-*:400,\n  big: 200\n"
        '[rebalancing]\nexcluded_flavors = small, "GPU large"\nmode = record\n'
        "[cloud]\nauth_section = login\n[login]\nauth_type = password\npassword = a # $$b\n"
    )
    (tmp_path / "b.conf").write_text("[rebalancing]\nmode = move\n")
    contents = conf.read([f"--config-dir={tmp_path}"], search=False)
    (tmp_path / "for-worker").write_text(contents.text())
    found = conf.load([f"--config-file={tmp_path}/for-worker"])
    assert found.default_log_levels == ["a=WARN", "b=INFO"]
    assert (found.hosts.load_query, found.hosts.idle_watts) == (query, {"gpu-*": 400, "big": 200})
    assert found.rebalancing.excluded_flavors == ["small", "GPU large"]
    assert (found.rebalancing.mode, found.login.password) == ("move", "a # $b")


def test_every_default_of_the_sample_may_be_written_out(tmp_path):
    sample = (Path(__file__).parents[2] / "etc/kdqn/kdqn.conf.sample").read_text()
    (tmp_path / "kdqn.conf").write_text(re.sub(r"(?m)^#(\w+ = (?!<None>).+)$", r"\1", sample))
    assert len(conf.read([f"--config-file={tmp_path}/kdqn.conf"]).values) > 50
    assert conf.load([f"--config-file={tmp_path}/kdqn.conf"]).mode == "active"


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.sampled_from(["", " ", "\t", "    "]), min_size=6, max_size=6))
def test_indenting_changes_nothing(tmp_path_factory, indents):
    lines = ["[DEFAULT]", "socket_group = nova", "mode = shadow"]
    lines += ["[rebalancing]", "excluded_projects = a,b", "mode = record"]
    file = tmp_path_factory.getbasetemp() / "indented.conf"
    file.write_text("\n".join(map("".join, zip(indents, lines, strict=True))))
    found = conf.load([f"--config-file={file}"])
    assert (found.socket_group, found.mode, found.rebalancing.mode) == ("nova", "shadow", "record")
    assert found.rebalancing.excluded_projects == ["a", "b"]
