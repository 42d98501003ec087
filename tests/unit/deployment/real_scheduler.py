"""Starts Nova's real HostManager on a set of files, in a process of its own."""

import json
import subprocess
import sys

SCRIPT = """
import json, sys
from unittest import mock
import nova.conf
from nova import objects
objects.register_all()
nova.conf.CONF([f"--config-file={file}" for file in sys.argv[1:]])
from nova.scheduler import host_manager
with mock.patch.multiple(
    host_manager.HostManager,
    refresh_cells_caches=mock.DEFAULT,
    _init_aggregates=mock.DEFAULT,
    _init_instance_info=mock.DEFAULT,
):
    manager = host_manager.HostManager()
loaded = manager.enabled_filters, manager.weighers
print(json.dumps([[type(each).__name__ for each in kind] for kind in loaded]))
"""


def start(*files):
    """Return the names of its filters, and of its weighers."""
    output = subprocess.check_output([sys.executable, "-c", SCRIPT, *files])
    return json.loads(output.splitlines()[-1])
