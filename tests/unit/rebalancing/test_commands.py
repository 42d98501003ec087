"""The commands that need no cloud, and the second look at a saved plan."""

import pytest

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.rebalancing import saved
from tests.unit.export_fixtures import export, history, host, server, spread_cloud, stay
from tests.unit.rebalancing.clouds import holding, planning_input_of
from tests.unit.worker_fixtures import make_context


def test_a_plan_on_an_export_gives_its_figures_and_can_be_read_back(kdqn, tmp_path):
    flags = "--export", export(tmp_path, spread_cloud(1)), "--out", tmp_path / "plan.csv"
    plan, _ = kdqn("rebalance", "plan", *flags, "--strategy", "energy", "-f", "json")
    emptied = {each["source"] for each in plan["moves"]}
    assert emptied and plan["after"]["hosts_in_use"] == 8 - len(emptied)
    assert plan["after"]["idle_watts_in_use"] == 100 * (8 - len(emptied))
    assert plan["after"]["price_per_hour_in_use"] is None
    lines = saved.read(tmp_path / "plan.csv")
    assert [line.server for line in lines] == [each["server"] for each in plan["moves"]]


def test_room_for_a_flavor_fails_if_it_falls_short(kdqn, tmp_path):
    stays = [stay(server(2, 2, name), name, 9) for name in "abc"]
    export(tmp_path, history([host(name) for name in "abc"], stays, {"whole": server(8, 8)}))
    asked = "rebalance", "plan", "--export", tmp_path, "--room-for"
    assert len(kdqn(*asked, 2, "whole", "-f", "json")[0]["moves"]) == 2
    assert "room was found for 2 of the 3" in kdqn(*asked, 3, "whole", status=1)[1]
    assert "no flavor 'half'" in kdqn(*asked, 1, "half", status=1)[1]


def test_compare_and_report_give_the_gain_by_budget(kdqn, tmp_path):
    flags = "--export", export(tmp_path, spread_cloud(1)), "--strategy", "energy"
    rows, _ = kdqn("compare", *flags, "--moves-per-day", "2,20", "-f", "json")
    none, few, many, _ = (row for row in rows if row["policy"].startswith("kdqn"))
    assert none["empty_hosts"] < few["empty_hosts"] < many["empty_hosts"]
    assert none["moves_per_day"] == 0 < few["moves_per_day"] <= 2
    kdqn("report", *flags, "--moves-per-day", 2, "--out", tmp_path / "page.html")
    assert "Up to 2 moves a day" in (tmp_path / "page.html").read_text()


def test_a_pause_lasts_until_it_is_resumed(kdqn, tmp_path):
    context = make_context(tmp_path, "[rebalancing]\nmode = move\n")
    with context.database.writing():  # as the daemon does, which creates it
        argv = context.argv
    for command, state in (("pause", "paused"), ("resume", "new")):
        kdqn("rebalance", command, *argv)
        assert kdqn("rebalance", "status", *argv, "-f", "json")[0][0]["state"] == state


def test_each_move_of_a_saved_plan_is_checked_after_those_before_it(tmp_path):
    residents = {name: [server(3, 1, f"on-{name}")] for name in "abcd"}
    planning = planning_input_of(holding([host(n) for n in "abcd"], **residents), "auto")
    (tmp_path / "plan.csv").write_text(
        "Server;Source;Destination\non-a;a;b\non-c;c;b\non-d;a;c\ngone;a;c\non-b;b;z\n"
    )
    draft, dropped = saved.recheck(planning, saved.read(tmp_path / "plan.csv"))
    assert [move.server for move in draft.moves] == ["on-a"]
    assert dropped == {
        1: "b is short of vCPUs",
        2: "it is on d now",
        3: "there is no such server on any host",
        4: "there is no host 'z'",
    }


def test_a_saved_plan_may_move_a_server_twice(tmp_path):
    fleet = holding([host(name) for name in "abc"], a=[server(3, 1, "x")])
    (tmp_path / "plan.csv").write_text("server,source,destination\nx,a,b\nx,b,c\nx,b,c\n")
    draft, dropped = saved.recheck(
        planning_input_of(fleet, "auto"), saved.read(tmp_path / "plan.csv")
    )
    assert [move.destination for move in draft.moves] == ["b", "c"]
    assert dropped == {2: "it is on c now"}


@pytest.mark.parametrize("rows", [",a,b", "x,a,"])
def test_a_faulty_plan_is_refused_with_its_line(tmp_path, rows):
    (tmp_path / "plan.csv").write_text(f"server,source,destination\n{rows}\n")
    with pytest.raises(KdqnError, match="line"):
        saved.read(tmp_path / "plan.csv")
