import subprocess
import sys

import pytest

from tests.unit.worker_fixtures import make_context


@pytest.mark.parametrize("module", ["worker", "trainer"])
def test_a_child_process_ends_with_its_parent(tmp_path, module):
    command = [sys.executable, "-m", f"kdqn_daemon.{module}.main", *make_context(tmp_path).argv]
    done = subprocess.run(command, input=b"", capture_output=True, timeout=60)
    assert done.returncode in (0, -15)
    assert done.stdout == done.stderr == b""
