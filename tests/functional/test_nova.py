"""Boots through Nova's in-process API, conductor, scheduler and Placement, with a real daemon."""

import collections
import json
from unittest import mock

from nova.scheduler import host_manager
from nova.tests import fixtures as nova_fixtures
from nova.tests.functional import integrated_helpers
from nova.tests.functional.api import client as api_client
from nova.virt import fake
from oslo_config import cfg

from tests import rogues
from tests.functional.nova_setup import WithDaemon
from tools import nova_handlers

OTHER_IMAGE = "a2459075-d96c-40d5-893e-577ff92e721c"


class Driver(fake.FakeLiveMigrateDriver):
    vcpus, memory_mb, local_gb = 64, 131072, 4000

    def get_available_resource(self, nodename):
        topology = nova_handlers.kvm_topology(self.vcpus, self.memory_mb)
        found = super().get_available_resource(nodename)
        # Nova's fake says that its real disk is full, and no host is packed beyond that.
        free = self.local_gb - found["local_gb_used"]
        return found | {"numa_topology": topology._to_json(), "disk_available_least": free}


class Cloud(WithDaemon, integrated_helpers.ProviderUsageBaseTestCase):
    compute_driver = "fake.KvmLikeDriver"  # Nova loads drivers only from under nova.virt

    def setUp(self):
        self.enterContext(mock.patch.object(fake, "KvmLikeDriver", Driver, create=True))
        super().setUp()
        self.useFixture(nova_fixtures.CastAsCallFixture(self))
        self.useFixture(nova_fixtures.SpawnIsSynchronousFixture())
        for name in ("a", "b", "c"):
            self._start_compute(name)
        self.flavor = self._create_flavor(vcpu=2, memory_mb=4096, disk=1, ephemeral=0)
        self.passes = self.watch_passes()

    def watch_passes(self):
        """Record each pass as (Nova's order of hosts, the order of its stock weighers alone)."""
        passes, weigh = [], host_manager.HostManager.get_weighed_hosts
        self.after_each_pass = lambda: None

        def watched(manager, hosts, spec):
            stock = [each for each in manager.weighers if type(each).__name__ != "KdqnWeigher"]
            assert len(stock) == len(manager.weighers) - 1
            real = weigh(manager, hosts, spec)
            alone = manager.weight_handler.get_weighed_objects(stock, hosts, spec)
            passes.append(tuple([each.obj.host for each in order] for order in (real, alone)))
            self.after_each_pass()
            return real

        self.enterContext(mock.patch.object(host_manager.HostManager, "get_weighed_hosts", watched))
        return passes

    def boot_many(self, count, hints=None, flavor=None, **fields):
        request = self._build_server(flavor_id=flavor or self.flavor, networks="none")
        request |= {"min_count": count, "return_reservation_id": True, **fields}
        body = {"server": request, "os:scheduler_hints": hints or {}}
        reservation = self.api.api_post("/servers", body).body["reservation_id"]
        servers = self.api.get_servers(search_opts={"reservation_id": reservation})
        assert [server["status"] for server in servers] == ["ACTIVE"] * count
        return servers

    def boot(self, **arguments):
        return self.boot_many(1, **arguments)[0]

    def host(self, server):
        return self.api.get_server(server["id"])["OS-EXT-SRV-ATTR:host"]

    def first_choice(self, server):
        return self.daemon.call("explain", server=server["id"])["ranking"][0]["host"]

    def assert_status(self, server, status):
        now = self.api.get_server(server["id"])
        assert (now["status"], now["OS-EXT-STS:task_state"]) == (status, None)

    def assert_stock_order(self, passes):
        assert passes
        assert [real for real, _ in passes] == [stock for _, stock in passes]


class TestNeverFails(Cloud):
    def test_absent_garbage_or_silent(self):
        self.daemon.stop()
        self.flags(group="kdqn", timeout_ms=100, retry_seconds=0)
        self.boot_many(2)
        for fault, count in (("garbage", 2), ("silent", 50)):
            path = str(self.daemon.folder / fault)
            self.flags(group="kdqn", socket_path=path)
            with rogues.serving(path, rogues.REPLIES[fault]) as connections:
                self.boot_many(count)
                assert connections() == 1
        self.assert_stock_order(self.passes)

    def test_killed_in_the_middle_of_a_batch(self):
        def kill_after_three():
            if len(self.passes) == 3:
                self.daemon.process.kill()
                self.daemon.process.wait()

        self.after_each_pass = kill_after_three
        self.boot_many(8)
        assert any(real != stock for real, stock in self.passes[:3])
        self.assert_stock_order(self.passes[3:])

    def test_shadow_mode_then_active_by_sighup(self):
        def switch(mode):
            self.daemon.reload(f"strategy = energy\nmode = {mode}")

        switch("shadow")
        first, second = self.boot(), self.boot()
        self.assert_stock_order(self.passes)
        assert self.first_choice(second) == self.host(first) != self.host(second)
        switch("active")
        assert self.host(self.boot()) in (self.host(first), self.host(second))


class TestRankingTakesEffect(Cloud):
    def test_nova_packs_against_its_own_weighers_and_each_choice_is_explained(self):
        servers = [self.boot() for _ in range(3)]
        assert len({self.host(server) for server in servers}) == 1
        assert all(real[0] != stock[0] for real, stock in self.passes[1:])
        record = json.loads(self.daemon.kdqn("explain", servers[-1]["id"], "-f", "json").stdout)
        best = record["ranking"][0]
        assert (best["host"], best["cluster"]) == (self.host(servers[-1]), "balanced")
        assert (record["candidates"], record["goal"]["energy"]) == (3, 1)
        assert record["model"] == self.daemon.call("status")["model"]
        gaps = [h["score"] - h["predictions"]["energy"]["long run"] for h in record["ranking"]]
        assert max(gaps) - min(gaps) < 1e-3  # the score is the prediction, less the pool's mean

    def test_the_flavor_chooses_the_strategy_and_the_api_checks_it(self):
        flavor = self._create_flavor(disk=1, ephemeral=0, extra_spec={"kdqn:strategy": "load"})
        spread = collections.Counter(map(self.host, self.boot_many(6, flavor=flavor)))
        assert spread == {"a": 2, "b": 2, "c": 2}
        with self.assertRaisesRegex(api_client.OpenStackApiException, "not one of: auto"):
            self.api.post_extra_spec(flavor, {"extra_specs": {"kdqn:strategy": "fastest"}})

    def test_moves_and_volumes_follow_the_ranking(self):
        server = self._create_server_boot_from_volume(flavor_id=self.flavor, networks="none")
        assert self.daemon.call("explain", server=server["id"])["disk_gb"] == 0
        source = self.host(server)
        self.api.post_server_action(server["id"], {"migrate": None})
        self.assert_status(server, "VERIFY_RESIZE")
        assert source != self.host(server) == self.first_choice(server)
        assert self.daemon.call("explain", server=server["id"])["move"]

    def test_filters_see_only_the_best_hosts_and_the_booking_follows_their_verdict(self):
        for name in "defghi":
            self._start_compute(name)
        best = self.host(self.boot())
        # Placement still offers a host that is down, and only ComputeFilter refuses it.
        (service,) = self.api.get_services(host=best, binary="nova-compute")
        self.api.put_service(service["id"], {"forced_down": True})
        server = self.boot()
        assert best != self.host(server) == self.first_choice(server)
        assert [(len(real), len(weighed)) for real, weighed in self.passes] == [(9, 6), (8, 6)]
        booked = {each["name"]: each["used"]["VCPU"] for each in self.daemon.call("hosts").values()}
        assert booked[self.host(server)] == 2


class TestFilteringFirst(Cloud):
    ranks_first = False

    def test_the_weighers_see_only_a_short_list(self):
        for name in "defgh":
            self._start_compute(name)
        self.flags(group="kdqn", spare_hosts=1)
        server = self.boot()
        assert self.daemon.call("explain", server=server["id"])["candidates"] == 8
        assert [(len(real), len(weighed)) for real, weighed in self.passes] == [(8, 5)]


class TestTenantsAndAdminsComeFirst(Cloud):
    def test_server_groups(self):
        for policy in ("soft-anti-affinity", "anti-affinity"):
            group = self.api.post_server_groups({"name": policy, "policy": policy})
            servers = self.boot_many(3, hints={"group": group["id"]})
            assert set(map(self.host, servers)) == {"a", "b", "c"}

    def test_forced_hosts_rebuilds_and_failed_builds(self):
        self.boot_many(3, availability_zone="nova:a")
        server = self.boot(host="c")
        assert self.host(server) == "c"
        asked = self.daemon.call("status")["counters"]["requests"]
        self.api.post_server_action(server["id"], {"rebuild": {"imageRef": OTHER_IMAGE}})
        self.assert_status(server, "ACTIVE")
        assert self.daemon.call("status")["counters"]["requests"] == asked

        cfg.CONF.clear_override("build_failure_weight_multiplier", "filter_scheduler")
        for name in "ac":
            self.computes[name].manager.rt.build_failed(name)
        self._run_periodics()
        assert self.host(self.boot()) == "b"
        assert self.daemon.call("status")["buried_hosts"] == ["a", "c"]
