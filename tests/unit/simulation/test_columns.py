import csv
import dataclasses
import json

import pytest

from kdqn_daemon.cli import main
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.simulation import cases, replay, rules

FLEET = """\
host,vcpus,memory_mb,disk_gb,cpu_allocation_ratio,idle_watts,peak_watts,price_per_hour,\
zone,gpus,numa_cells,aggregates,traits,resources
big,64,262144,1000,1,100,300,1,a,,2,,,
gpu,16,65536,1000,1,100,300,1,a,2,,,,
far,16,65536,1000,1,100,300,1,b,,,,HW_SLOW,
ssd,16,65536,1000,1,100,300,1,a,,,fast;new,HW_SSD,PCPU=8;CUSTOM_KEY=1
"""
HEADER = "vm,start,end,vcpus,memory_mb,disk_gb"
POLICIES = [*rules.RULES, "auto", "energy"]


def read(tmp_path, trace, takeover=None, fleet=FLEET):
    (tmp_path / "fleet.csv").write_text(fleet)
    (tmp_path / "trace.csv").write_text(trace)
    return cases.read_case(tmp_path / "fleet.csv", tmp_path / "trace.csv", None, takeover)


def hosts(case, name):
    is_rule = name in rules.RULES
    policy = rules.Fixed(case, name) if is_rule else replay.Learned(case, replay.Model.load(), name)
    return ["" if row < 0 else case.fleet[row].name for row in replay.replay(case, policy).placed]


def vms(column, cells, vcpus=2):
    rows = (f"vm{n},{n},,{vcpus},1024,1,{cell}\n" for n, cell in enumerate(cells))
    return f"{HEADER},{column}\n{''.join(rows)}"


@pytest.mark.parametrize("name", POLICIES)
@pytest.mark.parametrize(
    ("trace", "expected"),
    [
        (vms("zone", ["b", "b", "c"]), ["far", "far", ""]),
        (vms("gpus", [1, 1, 1]), ["gpu", "gpu", ""]),
        (vms("aggregate", ["fast", "old"]), ["ssd", ""]),
        (vms("traits,zone", ["HW_SSD,", "!HW_SLOW,b"]), ["ssd", ""]),
        (vms("resources", ["CUSTOM_KEY=1", "CUSTOM_KEY=1", "PCPU=2"]), ["ssd", "", "ssd"]),
        (vms("numa_nodes", [1, 2], vcpus=40), ["", "big"]),
    ],
)
def test_every_policy_keeps_the_constraints(tmp_path, trace, expected, name):
    assert hosts(read(tmp_path, trace), name) == expected


@pytest.mark.parametrize("name", POLICIES)
def test_every_policy_keeps_server_groups(tmp_path, name):
    apart = hosts(read(tmp_path, vms("group", "ggggg")), name)
    assert sorted(apart) == ["", "big", "far", "gpu", "ssd"]
    assert len(set(hosts(read(tmp_path, vms("group,policy", ["g,affinity"] * 3)), name))) == 1


def test_stock_nova_keeps_plain_servers_off_a_host_with_free_gpus(tmp_path):
    fleet = (
        "host,vcpus,memory_mb,disk_gb,cpu_allocation_ratio,gpus\ngpu,9,900,9,1,1\nplain,8,800,9,1,"
    )
    trace = f"{HEADER}\nvm,0,,1,100,1"
    assert hosts(read(tmp_path, trace, fleet=fleet), rules.STOCK) == ["plain"]


def test_what_is_written_reads_back_the_same(tmp_path):
    columns = "zone,gpus,numa_nodes,group,policy,aggregate,traits,resources,flavor,movable,host"
    cells = ["a,1,2,g,affinity,fast,A;!B,PCPU=2,m1,0,big", ",,,h,soft-affinity,,,,,,", ",,,,,,,,,,"]
    case = read(tmp_path, vms(columns, cells))
    uneven = {**case.fleet[0].capacity, "VCPU@0": 30.0, "VCPU@1": 34.0}
    fleet = [dataclasses.replace(case.fleet[0], capacity=uneven), *case.fleet[1:]]
    cases.write_fleet(tmp_path / "f.csv", fleet)
    cases.write_trace(tmp_path / "t.csv", case.trace)
    again = cases.read_case(tmp_path / "f.csv", tmp_path / "t.csv")
    assert again.fleet == fleet
    assert again.trace.needs.tolist() == case.trace.needs.tolist()
    assert [bool(each.held) for each in again.trace.needs] == [True, False, False]
    assert again.trace.host.tolist() == ["big", "", ""]


def test_a_takeover_leaves_servers_where_they_ran_and_powers_every_host(tmp_path, capsys):
    rows = "old,0,,16,1024,1,b,far\nlost,1,,8,1,1,,\nnew,600,,4,1024,1,b,\nlast,1200,,4,1024,1,a,\n"
    read(tmp_path, f"{HEADER},zone,host\n{rows}")
    files = [f"--{name}={tmp_path / name}.csv" for name in ("fleet", "trace", "actions")]
    assert main.main(["replay", *files, "--takeover", "600", "-f", "json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert figures["rejected_pct"] == 50
    assert figures["kwh"] == 600 / 12_000  # one tick of a full host and three idle ones
    with (tmp_path / "actions.csv").open() as stream:
        _, rejected, placed = csv.reader(stream)
    assert rejected == ["600.0", "place", "new", ""]
    assert placed[:3] == ["1200.0", "place", "last"] and placed[3] != "far"


@pytest.mark.parametrize(
    ("trace", "takeover", "message"),
    [
        (vms("zone", "aa"), 1, "a takeover needs a host column"),
        (vms("host", ["gone", "big"]), 1, "line 2, column host: 'gone' is not in the fleet"),
        (vms("host", ["big"]), 5, "no VM starts after the takeover"),
        (vms("gpus", [0.5]), None, "column gpus: '0.5' is not a count"),
        (vms("numa_nodes", [9999]), None, "is not a count up to 64"),
        (vms("resources", ["VGPU"]), None, "'VGPU' is not CLASS=AMOUNT"),
        (vms("group,policy", ["g,apart"]), None, "'apart' is not one of"),
        (vms("movable", ["maybe"]), None, "is neither 0 nor 1"),
        (vms("movable", [1, 1, 0, "maybe", "maybe"]), None, "line 5, column movable"),
    ],
)
def test_a_bad_cell_is_named(tmp_path, trace, takeover, message):
    with pytest.raises(KdqnError, match=message):
        read(tmp_path, trace, takeover)
