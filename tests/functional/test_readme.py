"""The README's commands. Its make targets are what CI itself runs, except for the demo."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

from tools.daemon_process import PROGRAMS

ROOT = Path(__file__).parents[2]


def test_the_demo_shows_a_gain_an_explanation_and_a_report(tmp_path):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-m", "tools.demo"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rows = re.findall(r"\| +([\d.]+) kWh \|.* ([\d.]+)% \|", done.stdout)
    (stock_kwh, *_, slept_kwh), (stock_lost, _, moved_lost, _) = np.array(rows, float).T
    assert slept_kwh < stock_kwh and moved_lost < stock_lost and "generated" in done.stdout
    assert re.search(r"ranking +\| 1\. host-", done.stdout)
    assert f"{slept_kwh} kWh" in (tmp_path / "out/report.html").read_text()


def test_every_kdqn_command_runs(tmp_path):
    (tmp_path / "etc").symlink_to(ROOT / "etc")
    commands = re.findall(r"^    (kdqn .*)", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert len(commands) >= 4
    environment = os.environ | {"PATH": f"{PROGRAMS}:{os.environ['PATH']}"}
    for command in commands:
        done = subprocess.run(
            command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0 and done.stdout, f"{command}\n{done.stderr}"
