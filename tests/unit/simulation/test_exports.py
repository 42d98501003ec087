import numpy as np
import pytest

from kdqn_daemon.fleet import fit
from kdqn_daemon.simulation import anonymity, exports, hardware
from tests.unit.export_fixtures import export, history, host, server, spread_cloud, stay

LABELS = {"zone": "secret zone", "aggregates": ["secret;rack"], "traits": ["CUSTOM_SECRET"]}
HOSTS = [
    hardware.with_cells(host("secret-1", extras={"CUSTOM_SECRET_KEY": 2}, **LABELS), 2),
    hardware.with_cells(host("secret-2", 16, 64, max_unit={"VCPU": 6}), 2),
    hardware.with_cells(host("secret-3"), 2),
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
    return [fit.places(cloud.fleet(), flavor.server).tolist() for flavor in cloud.flavors]


def test_an_export_has_the_same_room_as_its_cloud_with_or_without_names(tmp_path):
    expected = [[3, 7, 0], [1, 0, 0], [2, 0, 0], [7, 0, 0], [0, 14, 0], [2, 4, 0]]
    assert places(CLOUD) == places(exports.read_history(export(tmp_path, CLOUD))) == expected
    export(tmp_path, anonymity.without_names(CLOUD))
    assert places(exports.read_history(tmp_path)) == expected
    assert not any("secret" in file.read_text().lower() for file in tmp_path.iterdir())


def test_a_failed_boot_is_replayed_for_as_long_as_its_flavor_usually_lasts(tmp_path):
    stays = [stay(server(1, 1, str(n)), "secret-1", 9, days=n, flavor="f") for n in (1, 2, 7)]
    stays.append(stay(server(1, 1, "failed"), "", 5, flavor="f"))
    failed = exports.read_history(export(tmp_path, history(HOSTS, stays))).stays[-1]
    assert (failed.host, np.round((failed.end - failed.start) / 86400)) == ("", 2)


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
        ("export.json", '"version": 1', '"version": 2', "export.json: version"),
        ("export.json", "{", "", "export.json: Invalid JSON"),
        ("fleet.csv", "secret-2", "other", "Servers ran on 'secret-2', which is not in the fleet"),
    ],
)
def test_a_damaged_export_is_refused(kdqn, tmp_path, file, old, new, message):
    path = export(tmp_path, CLOUD) / file
    path.write_text(path.read_text().replace(old, new))
    assert message in kdqn("compare", "--export", tmp_path, status=1)[1]
