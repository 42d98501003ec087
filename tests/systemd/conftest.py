"""A container with a real systemd, and the daemon installed in it as the manual says."""

import contextlib
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import psutil
import pytest

from tools.daemon_process import wait_for

SOURCE = Path(__file__).parents[2]
FOLDER = SOURCE / ".container"
# The container has no network, so the daemon's dependencies are those of this environment.
INSTALL = """
useradd --system --user-group nova
useradd --system --user-group kdqn
python3 -m venv --without-pip /opt/kdqn
echo /opt/dependencies > "$(echo /opt/kdqn/lib/*/site-packages)/dependencies.pth"
mkdir /root/clone
cd /opt/source
cp -r daemon dashboard nova_kdqn LICENSE README.md pyproject.toml setup.cfg /root/clone
/opt/kdqn/bin/python -m pip install --no-index --no-deps --no-build-isolation -I /root/clone
cp etc/systemd/kdqn-daemon.service /etc/systemd/system/
"""


class Container:
    def __init__(self, init):
        self._init = init

    def run(self, script, check=True):
        """Run shell commands in it as root, up to the first that fails."""
        argv = ["nsenter", f"--target={self._init.pid}", "--all", "--root", "--wd"]
        done = subprocess.run(
            [*argv, "bash", "-ec", script],
            env={"PATH": "/usr/sbin:/usr/bin:/opt/kdqn/bin"},
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def __call__(self, script):
        return self.run(script).stdout.strip()


@pytest.fixture(scope="session")
def container():
    if os.geteuid() != 0 or sys.version_info[:2] != (3, 11):
        pytest.exit("These tests need root, and Python 3.11 as in Debian 12.", returncode=1)
    FOLDER.mkdir(mode=0o700, exist_ok=True)
    binds = {SOURCE: "/opt/source", sysconfig.get_path("purelib"): "/opt/dependencies"}
    argv = [SOURCE / "tools/container", FOLDER / "root"]
    argv += [f"--bind-ro={outside}:{inside}" for outside, inside in binds.items()]
    with open(FOLDER / "log", "w") as log:
        process = psutil.Popen(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def find_systemd():
        assert process.poll() is None, (FOLDER / "log").read_text()
        with contextlib.suppress(psutil.NoSuchProcess):
            family = process.children(recursive=True)
            return next((child for child in family if child.name() == "systemd"), None)

    try:
        booted = Container(wait_for(find_systemd, "the container", seconds=1200))
        state = "systemctl is-system-running"
        wait_for(lambda: booted.run(state, False).stdout in ("running\n", "degraded\n"), "systemd")
        booted(INSTALL)
        yield booted
    finally:
        if process.poll() is None:
            process.terminate()
            process.wait()
