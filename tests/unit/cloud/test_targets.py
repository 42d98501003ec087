import pytest

from kdqn_daemon.cloud import targets


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("queue_length # gauge", ["queue_length"]),
        (
            'sum by (pod) (rate(requests_total{path="/a}"}[1m] offset 5m))',
            ['requests_total{path="/a}"}'],
        ),
        (
            "sum(a:rate1m) without(b) / on(c) group_left order_size > bool 1e3",
            ["a:rate1m", "order_size"],
        ),
        ('label_replace({__name__="x"}, "a", "b", "", "") or bytes', ['{__name__="x"}', "bytes"]),
        ("max_over_time(online [5m:1m]) * 2 AND info", ["online", "info"]),
        ("vector(3)", []),
    ],
)
def test_the_selectors_of_a_query(query, expected):
    assert list(targets.selectors(query)) == expected
