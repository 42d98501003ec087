import pytest

from kdqn_daemon.cloud.prometheus import Prometheus, PrometheusError


def test_prometheus_s_password_stays_out_of_messages(closed_port):
    with pytest.raises(PrometheusError) as raised:
        Prometheus(f"http://me:hunter2@127.0.0.1:{closed_port}/").instant("up")
    assert "hunter2" not in str(raised.value)
