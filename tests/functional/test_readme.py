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
    rows = re.findall(r"\| +([\d.]+) \| +[\d.]+ \| +([\d.]+) kWh \|.* ([\d.]+)% \|", done.stdout)
    (stock, placed, moved, _), (stock_kwh, *_, slept_kwh), lost = np.array(rows, float).T
    assert moved < placed < stock and slept_kwh < stock_kwh and "generated" in done.stdout
    assert lost.max() <= lost[0] + 0.1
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
