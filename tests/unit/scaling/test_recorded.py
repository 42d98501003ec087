import json

import numpy as np
import pytest

from kdqn_daemon.cli import main
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.scaling import recorded
from tests.prometheus_replies import one_series, serving

START = 1_767_225_600  # 2026-01-01
VALUES = [100, 150, 200, 250]


def rows(template, step=60):
    def row(index, value):
        at = START + index * step
        date = np.datetime_as_string(np.datetime64(at, "s"))
        return template.format(s=at, iso=date, spaced=date.replace("T", " "), n=index, v=value)

    return "".join(f"{row(*each)}\n" for each in enumerate(VALUES))


def read(tmp_path, body, *more):
    (tmp_path / "load.csv").write_text(body)
    return recorded.read_load(tmp_path / "load.csv", 50, *more).demand.tolist()


@pytest.mark.parametrize(
    "body",
    [
        '"Time","shop"\n' + rows("{s}000,{v}"),
        'sep=,\n"Time","sum(rate(hits{job=""a""}[2m]))"\n' + rows("{spaced},{v} req/s"),
        "Time,10.0.0.1:9100\n" + rows("{s},{v}%"),
        "Time,200\n" + rows("{s}000000000,{v}"),
        "Id,m1\nStatusCode,Complete\nMessages,\nLabel,Hits\n" + rows("{iso}Z,{v}"),
        "query,group,time,value\n" + rows("sum:hits,env:prod,{iso}Z,{v}"),
        "itemid,clock,value,ns\n" + rows("4711,{s},{v},5"),
        "Zeit;Anfragen\n" + rows("{iso};{v},0"),
        "hits\twhen\n" + rows("{v}\t{iso}"),
        "Minutes,hits\n" + rows("{n},{v}"),
        "minute,demand,note\n" + rows("{n},{v},fine"),
        "2026, first week\ndemand,minute\n" + rows("{v},{n}"),
        "Time,hits\n" + "".join(reversed(rows("{s},{v}").splitlines(keepends=True))),
    ],
)
def test_every_export_of_one_load_reads_the_same(tmp_path, body):
    assert read(tmp_path, body) == [2, 3, 4, 5]


def test_short_steps_are_averaged_and_long_ones_hold(tmp_path):
    assert read(tmp_path, "Time,hits\n" + rows("{s},{v}", step=30)) == [2.5, 4.5]
    assert read(tmp_path, "Time,hits\n" + rows("{s},{v}", step=120)) == [2, 2, 3, 3, 4, 4, 5, 5]


def test_a_skipped_or_empty_step_is_a_gap(tmp_path):
    demand = read(tmp_path, "minute,hits\n0,50\n2,50\n4,\n6,100\n10,150\n")
    np.testing.assert_equal(demand[::2], [1, 1, np.nan, 2, np.nan, 3])
    np.testing.assert_equal(demand[1::2], demand[::2])


def test_one_of_several_series_is_chosen_by_name(tmp_path):
    assert read(tmp_path, "Time,Shop A,Shop B\n" + rows("{s},7,{v}"), "Shop B") == [2, 3, 4, 5]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("Time,a,b\n" + rows("{s},1,{v}"), "with --series; the file has 'a', 'b'"),
        (rows("{s},{v}"), "no header"),
        ("Time,hits\n" + rows("{n},{v}"), "neither a date nor an epoch time"),
        ("Time,hits\n" + rows("20260101000{n},{v}"), "a date run together"),
        ("Time,hits\n" + rows("{s},{v}") * 2, "appears twice"),
        (f"Time,hits\n{START},950\n{START + 60},1.2 K\n", "'950' is not in K"),
        (f"Time,hits\n{START},950 req/s\n{START + 60},1.2K req/s\n", "without formatting"),
        ("Time,hits\n", "no rows"),
    ],
)
def test_an_ambiguous_export_is_refused_with_its_cause(tmp_path, body, message):
    with pytest.raises(KdqnError, match=message):
        read(tmp_path, body)


def test_the_command_shows_rivals_and_doubts_the_unit(tmp_path, capsys):
    (tmp_path / "load.csv").write_text("Time,hits\n" + rows("{s},{v}00"))
    command = ["scale", "replay", "--load", f"{tmp_path}/load.csv", "-f", "json"]
    assert main.main(command) == 0
    assert "Is --per-member right?" in capsys.readouterr().err
    assert main.main([*command, "--per-member", "5000", "--sizes", f"{tmp_path}/sizes.csv"]) == 0
    printed = capsys.readouterr()
    assert not printed.err
    assert {"paid_per_demand", "alarms_target", "hpa_paid_per_demand"} < set(
        json.loads(printed.out)
    )
    assert (tmp_path / "sizes.csv").read_text().splitlines()[1].startswith(f"{START},")


@pytest.mark.parametrize("restart_every", [1000, 30])
def test_a_running_total_is_refused_or_read_as_its_rate(tmp_path, kdqn, restart_every):
    """Six cores' nanoseconds of CPU time, as Gnocchi lists them."""
    lines = [f"{START + 300 * n},300.0,{n % restart_every * 6 * 300e9}\n" for n in range(100)]
    (tmp_path / "cpu.csv").write_text("".join(["timestamp,granularity,value\n", *lines[::-1]]))
    command = ["scale", "replay", "--load", tmp_path / "cpu.csv", "--per-member", "1e9"]
    assert "column value looks like a running total" in kdqn(*command, status=1)[1]
    kdqn(*command, "--values=total", "--sizes", tmp_path / "sizes.csv")
    assert (tmp_path / "sizes.csv").read_text().splitlines()[1].endswith(",6")
    demand = recorded.read_load(tmp_path / "cpu.csv", 1e9, kind="total").demand
    assert set(demand[~np.isnan(demand)].round(6)) == {6}
    assert np.nanmax(recorded.read_load(tmp_path / "cpu.csv", 1e9, kind="load").demand) > 1000


def test_a_query_of_a_running_total_is_refused(kdqn):
    with serving(lambda asked: one_series(asked, lambda at: at % 7200)) as url:
        _, errors = kdqn("scale", "replay", "--query=cpu", "--prometheus", url, status=1)
    assert "The query 'cpu' looks like a running total" in errors
