import numpy as np

from kdqn_daemon.capacity import trend, what_if
from tests.unit.export_fixtures import history, host, server, stay

HOSTS = [host(f"h{n}", 100, 1000) for n in range(4)]


def runs_out(growth, asked, fleet=None):
    """growth has the vCPUs that came on each day up to now. The hosts take them in turn."""
    stays = [stay(server(1, 1, "old"), "h0", 99)] + [
        stay(server(vcpus, 1, str(day)), f"h{day % 4}", len(growth) - day - 0.5)
        for day, vcpus in enumerate(growth)
        if vcpus
    ]
    cloud = history(HOSTS, stays, days=len(growth))
    fleet = fleet(cloud.fleet()) if fleet else cloud.fleet()
    return trend.Trend(cloud).runs_out(fleet, asked, np.ones(len(fleet.hosts), bool))


def test_steady_growth_gives_a_narrow_range_around_the_day():
    earliest, latest = runs_out([4] * 20, server(1, 1))
    assert 72 <= earliest <= 319 / 4 <= latest <= 88


def test_a_large_flavor_may_run_out_long_before_the_cloud_is_full():
    earliest, latest = runs_out([4] * 20, server(60, 1))
    assert earliest <= (319 - 4 * 60) / 4 and latest >= 319 / 4


def test_uneven_growth_widens_the_range_and_more_hosts_put_it_off():
    steady = runs_out([4] * 20, server(1, 1))
    uneven = runs_out([0, 0, 0, 0, 20] * 4, server(1, 1))
    assert uneven.earliest < steady.earliest and (uneven.latest or 999) > steady.latest
    more = runs_out([4] * 20, server(1, 1), lambda fleet: what_if.with_more(fleet, 0, 4))
    assert more.earliest > 2 * steady.earliest


def test_no_growth_too_few_days_and_no_room():
    assert runs_out([0] * 20, server(1, 1)) == (None, None)
    assert runs_out([4] * 6, server(1, 1)) is None
    assert runs_out([4] * 6, server(101, 1)) == (0, 0)


def test_the_range_holds_the_true_day_about_nine_times_in_ten():
    random, hits = np.random.default_rng(0), 0
    for _ in range(100):
        growth = random.poisson(4, 300)
        earliest, latest = runs_out(growth[:20].tolist(), server(1, 1))
        hits += earliest <= np.argmax(1 + growth.cumsum() >= 400) + 1 - 20 <= latest
    assert hits >= 85
