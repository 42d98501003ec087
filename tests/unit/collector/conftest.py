import pytest

from tests.unit.collector.fake_cloud import Cloud
from tests.unit.export_fixtures import kdqn  # noqa: F401
from tests.unit.worker_fixtures import make_context


@pytest.fixture
def cloud(tmp_path, monkeypatch):
    made = Cloud()
    (tmp_path / "clouds.yaml").write_text(made.clouds_yaml())
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(tmp_path / "clouds.yaml"))
    yield made
    made.close()


@pytest.fixture
def context(cloud, tmp_path, monkeypatch):
    """A leader's, on that cloud. Commands read its configuration."""
    made = make_context(tmp_path, "[cloud]\nos_cloud = fake\n")
    monkeypatch.setenv("KDQN_CONFIG_FILE", str(tmp_path / "kdqn.conf"))
    made.leadership.campaign()
    yield made
    made.leadership.resign()
