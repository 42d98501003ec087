import gzip
import tracemalloc

import pytest

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import tables
from kdqn_daemon.simulation import cases

HEADER = "host,vcpus,memory_mb,disk_gb,cpu_allocation_ratio"


@pytest.mark.parametrize("ending", [b"\n", b"\r", b"\r\n"])
def test_a_flood_of_blank_lines_is_refused_before_it_is_unpacked(tmp_path, ending):
    (tmp_path / "t.gz").write_bytes(gzip.compress(ending * 2**20) * 200)
    tracemalloc.start()
    try:
        with pytest.raises(KdqnError, match="more than 5,000,000 lines"):
            tables.read_table(tmp_path / "t.gz", ["host"])
        assert tracemalloc.get_traced_memory()[1] < 50 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + ",x" * 60_000, "more than 20,000 columns"),
        (f"{HEADER},idle_watts\na,1,1,1,1,1e308", "idle_watts: '1e308' is too large"),
        ("ID,Hypervisor Hostname,vCPUs\n1,a,8", "kdqn export writes such a file"),
    ],
    ids=["columns", "watts", "hypervisors"],
)
def test_a_fleet_that_cannot_be_meant_is_refused(tmp_path, content, message):
    (tmp_path / "fleet.csv").write_text(content)
    with pytest.raises(KdqnError, match=message):
        cases.read_fleet(tmp_path / "fleet.csv")


def test_unused_columns_are_named(tmp_path, caplog):
    (tmp_path / "fleet.csv").write_text(f"{HEADER},Idle power\na,1,1,1,1,90")
    assert cases.read_fleet(tmp_path / "fleet.csv")[0].idle_watts is None
    assert "not used: 'idle_power'" in caplog.text
