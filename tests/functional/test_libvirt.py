"""The main job, on Nova's real libvirt driver."""

import json

from nova.tests.fixtures import libvirt as fakelibvirt
from nova.virt.libvirt import driver
from oslo_utils import versionutils

from tests.functional.libvirt_cloud import LibvirtCloud

PINNED = {"hw__cpu_policy": "dedicated"}
DEVICE = {"vendor_id": fakelibvirt.PCI_VEND_ID, "product_id": fakelibvirt.VF_PROD_ID}


class TestDefaultCpuSets(LibvirtCloud):
    def setUp(self):
        super().setUp()
        for name in "ab":
            self.start_host(name)

    def test_plain_and_numa_servers(self):
        self.boot(self.flavor(3, swap=512))
        self.assert_agrees_with_placement()
        self.live_through(self.flavor(2), self.flavor(4, 2))
        self.live_through(self.flavor(2, hw__numa_nodes="2"), self.flavor(4, 2, hw__numa_nodes="1"))

    def test_a_ratio_set_in_placement(self):
        self.boot(self.flavor(2, 4))
        provider = self.compute_rp_uuids["a"]
        stock = self._get_provider_inventory(provider)
        stock["MEMORY_MB"]["allocation_ratio"] = 0.75
        self._update_inventory_of(provider, stock)
        self.assert_agrees_with_placement()
        assert self.in_daemon()["a"]["MEMORY_MB"][0] < self.in_daemon()["b"]["MEMORY_MB"][0]

    def _update_inventory_of(self, provider, stock):
        path = f"/resource_providers/{provider}/inventories"
        generation = self.placement.get(path).body["resource_provider_generation"]
        body = {"inventories": stock, "resource_provider_generation": generation}
        assert self.placement.put(path, body).status == 200

    def test_only_a_lack_of_room_moves_the_goal(self):
        def state():
            self.run_worker()
            return self.daemon.call("goal")["goal_reason"].partition(":")[0]

        self.daemon.reload("strategy = auto")
        group = self.api.post_server_groups({"name": "apart", "policy": "anti-affinity"})
        small, large = self.flavor(1), self.flavor(1, disk=126)
        assert state() == "slack"
        for expected in ("ACTIVE", "ACTIVE", "ERROR"):
            self.boot(small, expected, hints={"group": group["id"]})
        self.boot(self.flavor(1, disk=127), "ERROR")
        assert state() == "slack"
        self.boot(large, "ERROR")  # it would fit either host, if that were empty
        assert state() == "full"


class TestDedicatedCpus(LibvirtCloud):
    def setUp(self):
        super().setUp()
        self.flags(reserved_host_cpus=0)  # libvirt refuses it beside the sets
        self.flags(group="compute", cpu_shared_set="0-1,6-7", cpu_dedicated_set="2-5,8-11")
        for name in "ab":
            self.start_host(name)

    def test_pinned_and_mixed_servers_beside_a_plain_one(self):
        self.boot(self.flavor(2))
        self.live_through(
            self.flavor(2, **PINNED),
            self.flavor(3, 2, **PINNED, hw__emulator_threads_policy="isolate"),
        )
        self.boot(self.flavor(3, hw__cpu_policy="mixed", hw__cpu_dedicated_mask="^0"))
        self.assert_agrees_with_placement()


class TestPciDevices(LibvirtCloud):
    def start_hosts(self, in_placement):
        migratable = DEVICE | {"live_migratable": "yes"}
        alias = migratable | {"name": "gpu", "device_type": "type-VF"}
        self.flags(group="pci", device_spec=[json.dumps(migratable)], alias=[json.dumps(alias)])
        self.flags(group="pci", report_in_placement=in_placement)
        self.flags(group="filter_scheduler", pci_in_placement=in_placement)
        version = versionutils.convert_version_to_int
        for name, devices in {"a": 2, "plain": 0, "b": 2}.items():
            self.start_host(
                name,
                pci_info=fakelibvirt.HostPCIDevicesInfo(num_pfs=devices // 2, num_vfs=devices),
                libvirt_version=version(driver.MIN_VFIO_PCI_VARIANT_LIBVIRT_VERSION),
                qemu_version=version(driver.MIN_VFIO_PCI_VARIANT_QEMU_VERSION),
            )

    def free_devices(self):
        hosts = self.daemon.call("hosts").values()
        return sorted(
            host["capacity"].get("PCI_DEVICE", 0) - host["used"].get("PCI_DEVICE", 0)
            for host in hosts
        )

    def exercise(self):
        gpu = self.flavor(2, pci_passthrough__alias="gpu:1")
        kept = self.boot(gpu)
        # Under energy they join the first server, until that would leave its host's other device
        # with less than half of the 60 vCPUs.
        hosts = [self.host(self.boot(self.flavor(15))) for _ in range(2)]
        assert hosts == [self.host(kept), "plain"]
        self.assert_agrees_with_placement()
        assert self.free_devices() == [0, 1, 2]
        self._delete_server(kept)
        self.live_through(gpu, self.flavor(4, 2, pci_passthrough__alias="gpu:2"))
        assert self.free_devices() == [0, 2, 2]
        hosts = [self.host(self.boot(gpu)) for _ in range(4)]
        assert hosts[0] == hosts[1] != hosts[2] == hosts[3]

    def test_devices_that_only_nova_tracks(self):
        self.start_hosts(in_placement=False)
        self.exercise()

    def test_devices_in_placement(self):
        self.start_hosts(in_placement=True)
        self.exercise()
        assert self.in_daemon()["a"]["CUSTOM_PCI_8086_1515"] == (2, 2)
