import gzip

import numpy as np
import pytest

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import tables
from kdqn_daemon.simulation import cases, workload

FLEET = (
    "host,vcpus,memory_mb,disk_gb,cpu_allocation_ratio,price_per_hour\nh1,8,16384,100,1.5,0.25\n"
)
TRACE = "vm,start,end,vcpus,memory_mb,disk_gb,project\na,0,90.5,2,4096,0,p\nb,60,,1,512,10,\n"


def read(tmp_path, fleet=FLEET, trace=TRACE):
    for name, content in (("fleet.csv", fleet), ("trace.csv", trace)):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return cases.read_case(tmp_path / "fleet.csv", tmp_path / "trace.csv")


def rows_changed(change):
    return lambda text: "\n".join(",".join(change(line.split(","))) for line in text.splitlines())


FORMS = {
    "plain": str,
    "gzip": lambda text: gzip.compress(text.encode()),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "spaces": lambda text: text.replace(",", " , "),
    "blank rows": lambda text: text.replace("\n", "\n,,\n\n"),
    "title": lambda text: f"Our cloud, 2026\n\n{text}",
    "capitals": lambda text: text.replace("vcpus", "VCPUs").replace("memory_mb", "Memory MB"),
    "column order": rows_changed(reversed),
    "unsorted": lambda text: "\n".join([text.splitlines()[0], *text.splitlines()[:0:-1]]),
    "dates": lambda text: text.replace(
        "a,0,90.5", "a,2026-03-01T00:00:00Z,2026-03-01 01:01:30.5+01:00"
    ).replace("b,60", "b,2026-03-01T00:01:00"),
}


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(tmp_path, form):
    case = read(tmp_path, FORMS[form](FLEET), FORMS[form](TRACE))
    (host,) = case.fleet
    assert (host.name, host.size.vcpus, host.price_per_hour, host.idle_watts) == (
        "h1",
        12,
        0.25,
        None,
    )
    trace = case.trace
    assert (trace.start.tolist(), trace.end.tolist()) == ([0, 60], [90.5, np.inf])
    assert trace.size.tolist() == [[2, 4096, 0], [1, 512, 10]]
    assert trace.project.tolist() == ["p", ""]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("b,60,,1,", "b,60,,one,", "line 3, column vcpus: 'one' is not a number"),
        ("b,60,,1,", "b,60,,nan,", "line 3, column vcpus: 'nan' is not a number"),
        ("b,60,,1,", "b,60,,0,", "line 3, column vcpus: '0' must be above 0"),
        ("512,10", "512,-10", "line 3, column disk_gb: '-10' is below 0"),
        ("4096", "", "line 2, column memory_mb: '' is empty"),
        ("4096", '"4,096"', "line 2, column memory_mb: '4,096' may be a fraction or thousands"),
        ("b,60,", "b,60,30", "line 3, column end: '30' is before the start"),
        ("b,60", "a,60", "line 3, column vm: 'a' is already on line 2"),
        ("a,0,", "a,01/02/2026,", "line 2, column start: '01/02/2026' is not an ISO date"),
        ("b,60", "Total,60", "line 3, column vm: 'Total' looks like a row of totals"),
        ("0,90.5,2,4096,0,p\nb,60,", "46083.5,,2,4096,0,p\nb,46090,", "spreadsheet's day numbers"),
        (",p\n", ",p,extra\n", "line 2: 8 cells, but the header has 7"),
        ("memory_mb", "ram", "the header has no column memory_mb"),
    ],
)
def test_a_bad_cell_is_named_by_file_line_and_column(tmp_path, old, new, message):
    with pytest.raises(KdqnError) as caught:
        read(tmp_path, trace=TRACE.replace(old, new))
    assert "trace.csv" in str(caught.value)
    assert message in str(caught.value)


def test_mangled_files_are_read_or_refused_but_never_crash(tmp_path):
    random, refused = np.random.default_rng(0), 0
    for _ in range(400):
        data = bytearray(TRACE.encode())
        for place in random.integers(len(data), size=3):
            data[place] = random.choice(list(b',;"\n\r\0\xff-.e9 \t'))
        try:
            assert (read(tmp_path, trace=bytes(data)).trace.size >= 0).all()
        except KdqnError:
            refused += 1
    assert 0 < refused < 400


def test_names_stay_text_in_a_spreadsheet_and_come_back_whole(tmp_path):
    names = ["=1+1", "'=1", "-x", "plain", "a,b", "'quoted"]
    tables.write_table(tmp_path / "out.csv", ["name"], [[name] for name in names])
    assert "\n'=1+1\n" in (tmp_path / "out.csv").read_text()
    assert tables.read_table(tmp_path / "out.csv", ["name"]).text("name") == names


def test_a_generated_cloud_survives_its_files(tmp_path):
    case = workload.generate(2, hosts=5, days=0.5, overcommit=4)
    paths = [tmp_path / name for name in ("fleet.csv", "trace.csv.gz", "usage.csv")]
    cases.write_fleet(paths[0], case.fleet)
    cases.write_trace(paths[1], case.trace, with_usage=True)
    cases.write_usage(paths[2], case.usage)
    again = cases.read_case(*paths)
    assert again.fleet == case.fleet
    assert again.usage == pytest.approx(case.usage)
    for name, column in vars(case.trace).items():
        assert (getattr(again.trace, name) == column).all()
