"""Nova's libvirt driver on its fake hosts, with the worker's own jobs between it and the daemon."""

import datetime
import tempfile
import types
from pathlib import Path
from unittest import mock
from urllib import parse

from keystoneauth1 import adapter, session
from lxml import etree
from nova import context as nova_context
from nova import objects
from nova.tests import fixtures as nova_fixtures
from nova.tests.fixtures import libvirt as fakelibvirt
from nova.tests.functional.libvirt import base

from kdqn_daemon.cloud import notifications
from kdqn_daemon.fleet import resources
from kdqn_daemon.store import servers
from kdqn_daemon.worker.jobs import feed, inventory
from tests.functional.nova_setup import WithDaemon
from tests.unit.worker_fixtures import make_context
from tools import nova_handlers

HOST = "OS-EXT-SRV-ATTR:host"


class LibvirtCloud(WithDaemon, base.ServersTestBase):
    """The fake host has 16 CPUs, 12 of them in its two cells, and 128 GB of disk."""

    microversion, ADMIN_API = "latest", True
    site_filters = ("NUMATopologyFilter", "PciPassthroughFilter")

    def setUp(self):
        super().setUp()
        self.useFixture(nova_fixtures.SpawnIsSynchronousFixture())
        self.flags(reserved_host_cpus=1, reserved_host_memory_mb=1024, reserved_host_disk_mb=2048)
        self.enterContext(mock.patch.object(fakelibvirt.Domain, "migrateToURI3", self._migration()))
        for name, result in [
            ("compute.manager.ComputeManager._live_migration_cleanup_flags", (True, True)),
            ("virt.libvirt.driver.LibvirtDriver.migrate_disk_and_power_off", "{}"),
        ]:
            self.enterContext(mock.patch(f"nova.{name}", return_value=result))
        # The daemon's own worker cannot reach APIs that live in this process.
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.worker = make_context(folder, f"socket_path = {self.daemon.socket_path}")
        self.worker.cloud = types.SimpleNamespace(
            compute=self._service("compute", self.api_fixture.base_url),
            placement=self._service("placement", self.placement_fixture.endpoint),
        )
        self._jobs = inventory.InventoryReader(self.worker), feed.Feeder(self.worker)
        self._heard = 0

    def _service(self, kind, url):
        headers = {"X-Auth-Token": "admin", "X-Auth-User": "admin", "X-Roles": "admin"}
        headers["X-Auth-Project-Id"] = self.api.project_id
        return adapter.Adapter(
            session.Session(),
            kind,
            endpoint_override=url,
            additional_headers=headers,
            raise_exc=False,
        )

    def _migration(self):
        def migrate(domain, destination, params, flags):
            """Do what the two libvirt daemons would."""
            target = self.computes[parse.urlparse(destination).netloc]
            target.driver._host.get_connection().createXML(params["destination_xml"], "")
            server = etree.fromstring(params["destination_xml"]).find("./uuid").text
            domain._connection.lookupByUUIDString(server).complete_job()

        return migrate

    def start_host(self, name, **arguments):
        info = fakelibvirt.HostInfo(cpu_nodes=2, cpu_sockets=1, cpu_cores=3, cpu_threads=2)
        self.start_compute(name, host_info=info, **arguments)

    def flavor(self, vcpus, gb=1, disk=2, swap=0, **extra_specs):
        specs = {key.replace("__", ":"): value for key, value in extra_specs.items()}
        return self._create_flavor(
            vcpu=vcpus, memory_mb=1024 * gb, disk=disk, ephemeral=0, swap=swap, extra_spec=specs
        )

    def boot(self, flavor, status="ACTIVE", hints=None):
        request = self._build_server(flavor_id=flavor, networks="none")
        body = {"server": request, "os:scheduler_hints": hints or {}}
        return self._wait_for_state_change(self.api.post_server(body), status)

    def host(self, server):
        return self.api.get_server(server["id"])[HOST]

    def run_worker(self):
        """Hand Nova's notifications to the store, and run the jobs that tell the daemon."""
        for sent in self.notifier.versioned_notifications[self._heard :]:
            self._heard += 1
            now = datetime.datetime.now(datetime.UTC).isoformat()
            if outcome := notifications.parse(
                sent["event_type"], sent["publisher_id"], sent["payload"], now, ""
            ):
                with self.worker.database.writing() as connection:
                    servers.record(connection, [outcome])
        for job in self._jobs:
            job()

    def ask_and_withdraw(self):
        """Have the scheduler show the daemon its hosts, as the next boot would."""
        self._run_periodics()  # only then does Nova recount the source of a move
        context = nova_context.get_admin_context()
        spec = nova_handlers.request_spec(
            resources.Size(1, 1, 0), image=objects.ImageMeta.from_dict({})
        )
        manager = self.scheduler.manager
        hosts = manager.host_manager.get_host_states_by_uuids(context, None, spec)
        assert manager._get_sorted_hosts(spec, hosts, 0)
        assert self.daemon.call("explain", server=spec.instance_uuid)
        self.daemon.call("servers_gone", servers=[{"uuid": spec.instance_uuid, "ended": 0}])

    def in_placement(self):
        """Return each host's capacity and usage by class, child providers included."""
        found = {}
        for name, root in self.compute_rp_uuids.items():
            found[name] = classes = {}
            tree = self.placement.get(f"/resource_providers?in_tree={root}", version="1.14")
            for provider in tree.body["resource_providers"]:
                used = self._get_provider_usages(provider["uuid"])
                for kind, stock in self._get_provider_inventory(provider["uuid"]).items():
                    capacity = int((stock["total"] - stock["reserved"]) * stock["allocation_ratio"])
                    before = classes.get(kind, (0, 0))
                    classes[kind] = before[0] + capacity, before[1] + used[kind]
        return found

    def in_daemon(self):
        return {
            host["name"]: {
                kind: (capacity, host["used"][kind])
                for kind, capacity in host["capacity"].items()
                if not resources.is_novas(kind)
            }
            for host in self.daemon.call("hosts").values()
        }

    def assert_agrees_with_placement(self, *, before_a_request=True):
        """Our records alone cannot show the claim that a resize keeps on its source."""
        self.run_worker()
        if before_a_request:
            assert self.in_daemon() == self.in_placement()
        self.ask_and_withdraw()
        assert self.in_daemon() == self.in_placement()
        assert self.daemon.call("status")["pending"] == 0

    def assert_followed_the_ranking(self, server):
        record = self.daemon.call("explain", server=server["id"])
        assert record["ranking"][0]["host"] == self.host(server)

    def live_through(self, flavor, larger):
        """Boot, live-migrate, resize and delete a server, and compare after each step."""
        server = self.boot(flavor)
        self.assert_followed_the_ranking(server)
        self.assert_agrees_with_placement()
        source = self.host(server)
        self._live_migrate(server)
        assert self.host(server) != source
        self.assert_followed_the_ranking(server)
        self.assert_agrees_with_placement()
        self.api.post_server_action(server["id"], {"resize": {"flavorRef": larger}})
        self._wait_for_state_change(server, "VERIFY_RESIZE")
        self.assert_followed_the_ranking(server)
        self.assert_agrees_with_placement(before_a_request=False)
        self._confirm_resize(server)
        self.assert_agrees_with_placement(before_a_request=False)
        self._delete_server(server)
        self.assert_agrees_with_placement()
