"""kdqn capacity, on exports."""

import csv
import io
import sys

import pytest

from tests.unit.export_fixtures import export, history, host, server, stay

HOSTS = [
    host("big", 16, 64, zone="east"),
    host("small", zone="east", aggregates=["ssd"]),
    host("far", zone="=west"),
    host("off", zone="=west"),
]
STAYS = [
    stay(server(4, 4, "first"), "big", 2),
    stay(server(8, 4, "deleted"), "small", 2, days=1),
    stay(server(1, 1, "left behind"), "off", 2),
    stay(server(2, 1, "failed"), "", 1),
]
FLAVORS = {"plain": server(4, 4), "bound": server(2, 2, aggregate="ssd")}


@pytest.fixture
def folder(tmp_path):
    return export(tmp_path, history(HOSTS, STAYS, FLAVORS, disabled=["off"], gaps=["No moon."]))


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", {"east": [5, 4], "=west": [2, 0]}),
        ("--by aggregate", {"ssd": [2, 4]}),
        ("--by cloud --flavor bound", {"all": [4]}),
        ("--by cloud --without big", {"all": [3, 2]}),
        ("--add 2 --like small", {"east": [9, 12], "=west": [2, 0]}),
        ("--add 1 --like off", {"east": [5, 4], "=west": [4, 0]}),
    ],
)
def test_the_counts(kdqn, folder, flags, expected):
    rows, _ = kdqn("capacity", "--export", folder, *flags.split(), "-f", "json")
    found = {}
    for row in rows:
        found.setdefault(next(iter(row.values())), []).append(row["fits"])
    assert found == expected


def test_by_cluster_the_copies_of_a_host_join_its_cluster(kdqn, folder):
    def fits(*flags):
        words = ("--export", folder, "--by", "cluster", "--flavor", "plain", *flags, "-f", "json")
        return {row["cluster"]: row["fits"] for row in kdqn("capacity", *words)[0]}

    today = fits()
    assert sorted(today.values()) == [3, 4]
    (of_big,) = [label for label, count in today.items() if count == 3]
    assert fits("--add", "5", "--like", "big") == today | {of_big: 3 + 5 * 4}


def test_the_largest_hosts_servers_take_room_from_the_others_when_it_fails(kdqn, folder):
    (_, east), _ = kdqn("capacity", "--export", folder, "--flavor", "plain", "-f", "json")
    assert east["after_failure"] == {"host": "big", "fits": 1, "homeless": 0}


def test_it_says_what_is_unknown_and_who_would_have_no_host(kdqn, folder):
    output, errors = kdqn("capacity", "--export", folder, "--without", "big,small, far")
    assert "No moon." in errors and "needs 7 days of history, and there are 2" in errors
    assert "No other host fits 1 server" in errors and "| now" in output


def test_a_name_stays_text_in_csv(kdqn, folder):
    output, _ = kdqn("capacity", "--export", folder, "-f", "csv")
    assert {row["zone"] for row in csv.DictReader(output.splitlines())} == {"east", "'=west"}


def test_a_name_that_the_locale_lacks_is_escaped(kdqn, tmp_path, monkeypatch):
    folder = export(tmp_path, history([host("big", zone="zürich")], STAYS[:1], FLAVORS))
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "ascii"))
    kdqn("capacity", "--export", folder, "-f", "csv")
    sys.stdout.flush()
    assert rb"z\xfcrich" in written.getvalue()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--without none", "There is no host 'none'"),
        ("--flavor none", "There is no flavor 'none'"),
        ("--add 2", "--add and --like go together"),
        ("--fleet fleet.csv", "Give both --fleet and --trace"),
    ],
)
def test_a_mistake_is_named(kdqn, folder, flags, message):
    assert message in kdqn("capacity", "--export", folder, *flags.split(), status=1)[1]
