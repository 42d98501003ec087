import math

import pytest

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import tables
from kdqn_daemon.simulation import lifetimes


def read(tmp_path, rows):
    (tmp_path / "t.csv").write_text("start,end\n" + rows.replace(" ", "\n"))
    return lifetimes.read(tables.read_table(tmp_path / "t.csv", ["start"]))


@pytest.mark.parametrize("mark", ["", "NULL", "null", "\\N", "None"])
def test_a_mark_for_no_value_is_a_vm_that_stays(tmp_path, mark):
    assert read(tmp_path, f"0,{mark} 5,9")[1].tolist() == [math.inf, 9]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1700000000000, 1700000900000,", "milliseconds since 1970"),
        ("1700000000000000, 1700000900000000,", "microseconds since 1970"),
        ("20250301,20250302 20250415,", "dates written as YYYYMMDD"),
        ("45700.25, 45701.5,", "a spreadsheet's day numbers"),
        ("0, 60, 599184000,", "line 4, column start: '599184000' is 19.0 years after"),
        ("0, 1700000000, 1700000060,", "line 2, column start: '0' is 53.9 years before"),
        ("0, 1e300,", "line 3, column start: '1e300' is too large"),
        ("0,1e300", "line 2, column end: '1e300' is too large"),
    ],
)
def test_a_time_that_is_not_what_it_seems_is_refused(tmp_path, rows, message):
    with pytest.raises(KdqnError, match=message):
        read(tmp_path, rows)
