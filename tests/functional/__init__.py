import os

# Nova's tests default to eventlet; its scheduler defaults to threads.
os.environ.setdefault("OS_NOVA_DISABLE_EVENTLET_PATCHING", "true")

import nova.tests.functional  # noqa: F401
import pytest

pytest.register_assert_rewrite("tests.functional.libvirt_cloud")
