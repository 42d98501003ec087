import pytest

from kdqn_daemon.cloud.prometheus import Prometheus, PrometheusError
from tests.prometheus_replies import one_series, serving


def test_prometheus_s_password_stays_out_of_messages(closed_port):
    with pytest.raises(PrometheusError) as raised:
        Prometheus(f"http://me:hunter2@127.0.0.1:{closed_port}/").instant("up")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("mark", [{"warnings": ["a store is down"]}, {"isPartial": True}])
def test_a_partial_reply_is_an_error(mark):
    with serving(lambda asked: one_series(asked, float, **mark)) as url:
        with pytest.raises(PrometheusError, match="partial reply"):
            Prometheus(url).instant("up")
        with pytest.raises(PrometheusError, match="partial reply"):
            Prometheus(url).range("up", 0, 60, 60)


def test_a_remark_on_the_query_is_not():
    remark = ["PromQL info: metric might not be a counter"]
    with serving(lambda asked: one_series(asked, float, warnings=remark)) as url:
        assert Prometheus(url).instant("up", 7)[0].value == 7


@pytest.mark.parametrize(
    ("start", "points"),
    [
        (600, [(600, 600), (660, 660), (720, 720)]),
        (610, [(610, 600), (670, 660), (730, 720)]),
        (630, [(630, 600), (690, 660), (750, 720)]),
        (650, [(650, 660), (710, 720)]),
    ],
)
def test_a_range_that_was_aligned_to_its_step_lands_on_the_times_asked_for(start, points):
    with serving(lambda asked: one_series(asked, float)) as url:
        assert Prometheus(url).range("up", start, start + 120, 60)[0].points == points
