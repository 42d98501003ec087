import logging

import pytest

from tests.unit.export_fixtures import kdqn  # noqa: F401


@pytest.fixture(autouse=True)
def _root_logger_as_before():
    """The kdqn program, run in a test, leaves a handler on that test's standard error."""
    root = logging.getLogger()
    level, handlers = root.level, list(root.handlers)
    yield
    root.setLevel(level)
    for handler in set(root.handlers) - set(handlers):
        if type(handler) is logging.StreamHandler:
            root.removeHandler(handler)
