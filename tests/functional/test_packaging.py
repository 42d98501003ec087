"""What users install."""

import configparser
import shutil
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest

from tools.daemon_process import PROGRAMS

ROOT = Path(__file__).parents[2]
SOURCES = {"nova_kdqn": ROOT / "nova_kdqn", "kdqn_daemon": ROOT / "daemon/kdqn_daemon"}
SOURCES["kdqn_dashboard"] = ROOT / "dashboard/kdqn_dashboard"


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    for name in ("nova_kdqn", "daemon", "dashboard"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=folder)
    return next(folder.glob("dist/*.whl"))


def test_the_wheel_holds_every_source_file(wheel):
    wanted = {
        f"{package}/{path.relative_to(folder)}"
        for package, folder in SOURCES.items()
        for path in folder.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert wanted - set(zipfile.ZipFile(wheel).namelist()) == set()


def test_the_installed_wheel_replays_outside_the_checkout(wheel, tmp_path):
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel)
    outside = {"cwd": tmp_path, "env": {"PYTHONPATH": str(site)}}
    found = run(sys.executable, "-c", "import kdqn_daemon as k; print(k.__file__)", **outside)
    assert found.startswith(str(site))
    run(site / "bin/kdqn", "generate", ".", "--hosts", "4", "--days", "0.2", **outside)
    files = "--fleet", "fleet.csv", "--trace", "trace.csv", "--placements", "out.csv"
    run(site / "bin/kdqn", "replay", *files, **outside)
    placed, asked = ((tmp_path / n).read_text().count("\n") for n in ("out.csv", "trace.csv"))
    assert placed == asked > 10

    (installed,) = metadata.distributions(path=[str(site)])
    plain = [need for need in installed.requires if "extra ==" not in need]
    assert plain and all(need.startswith(("oslo.", "stevedore")) for need in plain)


def test_the_sample_policy_is_current():
    fresh = run(PROGRAMS / "oslopolicy-sample-generator", "--namespace", "kdqn")
    assert (ROOT / "etc/kdqn/policy.yaml.sample").read_text() == fresh, "run make genconfig"


@pytest.mark.parametrize("name", ["kdqn.conf", "nova-kdqn.conf"])
def test_the_sample_configuration_is_current(tmp_path, name):
    settings = ROOT / "etc/oslo-config-generator" / name
    (parser := configparser.ConfigParser(strict=False)).read(settings)
    fresh = tmp_path / "sample"
    run(PROGRAMS / "oslo-config-generator", "--config-file", settings, "--output-file", fresh)
    stored = ROOT / parser["DEFAULT"]["output_file"]
    assert stored.read_text() == fresh.read_text(), "run make genconfig"
