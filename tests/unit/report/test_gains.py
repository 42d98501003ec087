"""kdqn compare, and what it leads with."""

import dataclasses

import pytest

from tests.unit.export_fixtures import export, spread_cloud


def compare(kdqn, folder, *flags):
    flags = "--all", "--strategy", "energy", "--moves-per-day", 0, *flags
    rows, errors = kdqn("compare", "--export", folder, *flags, "-f", "json")
    return {row["policy"]: row for row in rows if "sleep" not in row["policy"]}, errors


def test_servers_stay_where_they_are_and_every_host_is_powered(kdqn, tmp_path):
    rows, errors = compare(kdqn, export(tmp_path, spread_cloud(days=1)))
    assert (next(iter(rows)), "The moon is unknown." in errors) == ("really happened", True)
    for row in rows.values():
        assert (row["rejected_vms"], row["empty_hosts"]) == (5, 0)
        assert row["powered_kwh"] == row["kwh"] == rows["really happened"]["kwh"]
    output, _ = kdqn("compare", "--export", tmp_path, "--strategy", "energy")
    assert output.startswith("From where the VMs really were, with every host powered")
    assert "Energy: same" in output and "Really, 5 VMs found no host" in output


@pytest.mark.parametrize("flags", [[], ["--takeover", 0]])
def test_kwh_still_counts_an_empty_host_as_off(kdqn, tmp_path, flags):
    cloud = spread_cloud(days=1)
    spare = dataclasses.replace(cloud.hosts[0], uuid="spare", name="spare")
    hosts = [*cloud.hosts, spare]
    rows, _ = compare(kdqn, export(tmp_path, dataclasses.replace(cloud, hosts=hosts)), *flags)
    assert rows["really happened"]["empty_hosts"] == 1
    for row in rows.values():
        idle = row["empty_hosts"] * 100 * 23.7 / 1000
        assert row["powered_kwh"] - row["kwh"] == pytest.approx(idle, abs=0.2)


def test_what_cannot_be_known_is_null_with_the_reason(kdqn, tmp_path):
    (tmp_path / "fleet.csv").write_text(
        "host,vcpus,memory_mb,disk_gb,cpu_allocation_ratio\na,8,8192,10,1"
    )
    trace = "vm,start,end,vcpus,memory_mb,disk_gb\nx,0,,1,512,1\ny,{},,1,512,1"
    (tmp_path / "trace.csv").write_text(trace.format(7201))
    rows, errors = compare(kdqn, tmp_path)
    assert [rows["nova-default"][name] for name in ("kwh", "cost", "density_pct")] == [
        None,
        None,
        12.5,
    ]
    assert "no host has both idle_watts and peak_watts" in errors

    (tmp_path / "trace.csv").write_text(trace.format(0))
    output, errors = kdqn("replay", "--export", tmp_path)
    assert "too short to measure" in errors and "| unknown |" in output
