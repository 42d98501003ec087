import pytest

from tests.unit.worker_fixtures import make_context


@pytest.fixture
def connection(tmp_path):
    with make_context(tmp_path).database.writing() as connection:
        yield connection
