import collections
import subprocess
import sys

import pytest

from tests.unit.plugin.cloud import only_ranking_first

pytestmark = only_ranking_first


@pytest.mark.parametrize(("kind", "count"), [("threads", 192), ("eventlet", 192), ("fork", 12)])
def test_each_concurrent_boot_gets_its_own_answer_and_they_spread(daemon, kind, count):
    command = [sys.executable, "-m", "tests.unit.plugin.concurrent_boots", daemon.socket_path, kind]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    boots = dict(line.split() for line in output.splitlines())
    assert len(boots) == count
    for server, host in boots.items():
        assert daemon.call("explain", server=server)["ranking"][0]["host"] == host
    assert max(collections.Counter(boots.values()).values()) <= count / 6 * 1.5


def test_the_plugin_imports_nothing_heavy():
    script = (
        "import sys, nova_kdqn.filters, nova_kdqn.weighers, nova_kdqn.extra_specs;"
        "print(*{'torch', 'sklearn', 'numba', 'kdqn_daemon'} & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == ""
