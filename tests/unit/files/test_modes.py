"""What a command writes is private, until its owner says otherwise."""

import os
import stat

import pytest

from tests.unit import export_fixtures as clouds


@pytest.fixture(autouse=True)
def _usual_umask(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def test_an_export_is_private(tmp_path):
    folder = clouds.export(tmp_path / "export", clouds.spread_cloud())
    assert mode(folder) == 0o700
    assert {mode(file) for file in folder.iterdir()} == {0o600}


@pytest.mark.parametrize(
    "command",
    [
        "rebalance plan --export export --out written",
        "replay --export export --placements written",
        "report --export export --out written",
        "--log-file written capacity --export export",
    ],
)
def test_a_new_file_is_private_and_a_rewritten_one_keeps_its_mode(kdqn, tmp_path, command):
    clouds.export(tmp_path / "export", clouds.spread_cloud())
    kdqn(*command.split())
    assert mode("written") == 0o600
    owner = (1, 1) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown("written", *owner)
    os.chmod("written", 0o664)
    kdqn(*command.split())
    found = os.stat("written")
    assert (mode("written"), found.st_uid, found.st_gid) == (0o664, *owner)
