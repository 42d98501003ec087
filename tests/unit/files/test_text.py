import pytest

from kdqn_daemon.cli import main

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.fixture
def replay(tmp_path):
    """Return the exit status, for a fleet of these bytes."""
    (tmp_path / "trace").write_text("vm,start,end,vcpus,memory_mb,disk_gb\nv,0,900,1,1,1\n")

    def run(fleet):
        (tmp_path / "fleet").write_bytes(fleet)
        files = [f"--{name}={tmp_path / name}" for name in ("fleet", "trace", "placements")]
        return main.main(["replay", *files])

    return run


def fleet_of(name):
    return f"host,vcpus,memory_mb,disk_gb,cpu_allocation_ratio\r\n{name},8,8,8,1\r\n"


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *((name, each) for name in ("é", "Ærø ß ½ ± °", "“x”€") for each in [*UNICODE, "cp1252"]),
        *(("東京-узел", each) for each in UNICODE),
    ],
)
def test_a_name_survives_any_encoding(replay, tmp_path, name, encoding):
    assert replay(fleet_of(name).encode(encoding)) == 0
    assert (tmp_path / "placements").read_text("utf-8") == f"vm,host\nv,{name}\n"


def test_a_title_in_another_code_page_does_no_harm(replay):
    assert replay(f"Für uns\n{fleet_of('a')}".encode("cp850")) == 0


@pytest.mark.parametrize(
    "content", [b"PK\x03\x04\x14\0\0\0" + bytes(range(256)), b"host\0,vcpus\n"]
)
def test_a_binary_file_is_refused(replay, capsys, content):
    assert replay(content) == 1
    assert "not a text file" in capsys.readouterr().err
