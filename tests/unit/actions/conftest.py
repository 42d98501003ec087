from tests.unit.app_fixtures import operator  # noqa: F401
