import dataclasses

import numpy as np
import pytest

from kdqn_daemon.fleet import fit
from kdqn_daemon.fleet.history import SAMPLES, Samples
from kdqn_daemon.simulation import anonymity, exports
from tests.unit.export_fixtures import export, history, host, server, spread_cloud, stay

LABELS = {"zone": "secret zone", "aggregates": ["secret;rack"], "traits": ["CUSTOM_SECRET"]}
HOSTS = [
    host("secret-1", extras={"CUSTOM_SECRET_KEY": 2}, **LABELS).with_numa_nodes(2),
    host("secret-2", 16, 64, max_unit={"VCPU": 6}).with_numa_nodes(2),
    host("secret-3").with_numa_nodes(2),
]
FLAVORS = {
    "secret plain": server(2, 2),
    "secret wide": server(7, 2),
    "secret key": server(1, 1, extras={"CUSTOM_SECRET_KEY": 1}),
    "secret bound": server(1, 1, aggregate="secret;rack"),
    "secret shy": server(1, 1, traits=("!CUSTOM_SECRET",)),
    "secret cell": server(3, 1, numa_nodes=1),
}
STAYS = [
    stay(server(2, 2, "secret-a", project="secret", numa_nodes=1), "secret-2", 50),
    stay(server(1, 1, "secret-b", group="secret", policy="affinity"), "secret-1", 3),
    stay(server(1, 1, "secret-c"), "secret-3", 2),
    stay(server(4, 4, "secret-d", zone="secret zone"), "secret-1", 2, days=1),
]
CLOUD = history(HOSTS, STAYS, FLAVORS, disabled=["secret-3"])


def places(cloud):
    return [fit.free_slots(cloud.fleet(), flavor.server).tolist() for flavor in cloud.flavors]


def test_an_export_has_the_same_room_as_its_cloud_with_or_without_names(tmp_path):
    expected = [[3, 7, 0], [1, 0, 0], [2, 0, 0], [7, 0, 0], [0, 14, 0], [2, 4, 0]]
    assert places(CLOUD) == places(exports.read_history(export(tmp_path, CLOUD))) == expected
    export(tmp_path, anonymity.without_names(CLOUD))
    assert places(exports.read_history(tmp_path)) == expected
    assert not any("secret" in file.read_text().lower() for file in tmp_path.iterdir())


def test_a_failed_boot_is_replayed_for_as_long_as_its_flavor_usually_lasts(tmp_path):
    stays = [stay(server(1, 1, str(n)), "secret-1", 9, days=n, flavor="f") for n in (1, 2, 7)]
    stays.append(stay(server(1, 1, "failed"), "", 5, flavor="f"))
    export(tmp_path, history(HOSTS, stays))
    trace = exports.read_case(tmp_path / exports.FLEET, tmp_path / exports.TRACE)[0].trace
    assert (trace.host[-1], np.round((trace.end[-1] - trace.start[-1]) / 86400)) == ("", 2)


@pytest.mark.parametrize("command", ["replay", "capacity", "report --out page.html"])
def test_a_later_command_says_what_the_export_could_not_learn(kdqn, tmp_path, monkeypatch, command):
    monkeypatch.chdir(export(tmp_path, spread_cloud(days=0.6)))
    files = "--fleet", "fleet.csv", "--trace", "trace.csv"
    assert "The moon is unknown." in kdqn(*command.split(), *files)[1]


def test_a_replay_says_that_it_uses_hosts_that_are_now_out_of_service(kdqn, tmp_path):
    assert "now disabled or down: 1" in kdqn("replay", "--export", export(tmp_path, CLOUD))[1]


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("export.json", '"version": 2', '"version": 3', "export.json: version"),
        ("export.json", '"rows": 4', '"rows": 5', "trace.csv: it is cut short, with 4 of 5 rows"),
        ("export.json", '"secret-3"', '"SECRET-3"', "names the host 'SECRET-3', which"),
        ("export.json", "{", "", "export.json: Invalid JSON"),
        ("fleet.csv", "secret-2", "other", "Servers ran on 'secret-2', which is not in the fleet"),
    ],
)
def test_a_damaged_export_is_refused(kdqn, tmp_path, file, old, new, message):
    path = export(tmp_path, CLOUD) / file
    path.write_text(path.read_text().replace(old, new))
    assert message in kdqn("compare", "--export", tmp_path, status=1)[1]


@pytest.mark.parametrize("file", [exports.FLEET, exports.TRACE, exports.FLAVORS])
def test_a_file_that_ends_within_a_row_is_refused_by_its_line(kdqn, tmp_path, file):
    whole = (export(tmp_path, CLOUD) / file).read_text()
    (tmp_path / file).write_text(whole.rstrip().rsplit(",", 2)[0])
    last = len(whole.splitlines())
    assert (
        f"line {last}: the file is cut short" in kdqn("capacity", "--export", tmp_path, status=1)[1]
    )


def test_measured_load_is_kept_with_its_gaps(tmp_path):
    hosts = np.round(np.random.default_rng(0).random((3, SAMPLES)), 2)
    hosts[1], hosts[0, 5] = np.nan, np.nan
    cloud = dataclasses.replace(CLOUD, load=Samples(hosts, {"secret-a": hosts[0] / 2}))
    np.testing.assert_equal(exports.read_history(export(tmp_path, cloud)).load, cloud.load)
    hidden = exports.read_history(export(tmp_path, anonymity.without_names(cloud)))
    assert hidden.load.servers.keys() < hidden.by_server.keys()
