import pytest
from nova import objects
from nova.scheduler import utils as scheduler_utils

from kdqn_daemon.cloud import fields

objects.register_all()
FLAVOR = {"vcpus": 6, "memory_mb": 8192, "root_gb": 20, "ephemeral_gb": 5}
MIXED = {"hw:cpu_policy": "mixed"}
ISOLATED = {"hw:emulator_threads_policy": "isolate"}


@pytest.mark.parametrize("from_volume", [False, True])
@pytest.mark.parametrize(
    "extra_specs",
    [
        {},
        {"hw:cpu_policy": "shared"},
        {"hw:cpu_policy": "dedicated"},
        {"hw:cpu_policy": "dedicated", **ISOLATED},
        {"hw:cpu_policy": "dedicated", "hw:emulator_threads_policy": "share"},
        {**MIXED, "hw:cpu_dedicated_mask": "0-3, ^1"},
        {**MIXED, "hw:cpu_dedicated_mask": "^0-1", **ISOLATED},
        {**MIXED, "hw:cpu_realtime": "yes", "hw:cpu_realtime_mask": "^0"},
        {"resources:PCPU": "7", **ISOLATED},
        {"resources1:VCPU": "2", "resources2:VCPU": "4", "group_policy": "none"},
        {"resources:VGPU": "1", "resources_second:VGPU": "2", "resources1:CUSTOM_FPGA": "1"},
        {"resources:CUSTOM_METAL": "1", "resources:VCPU": "0", "resources:MEMORY_MB": "0"},
        {"resources:DISK_GB": "0"},
        {"resources:VCPU": "many"},
        {"hw:pmem": "4GB, small-one,4GB"},
        {"hw:mem_encryption": "True"},
    ],
    ids=str,
)
def test_a_claim_is_what_nova_asks_of_placement(extra_specs, from_volume):
    flavor = objects.Flavor(**FLAVOR, name="any", swap=1500, extra_specs=extra_specs)
    image = objects.ImageMeta.from_dict({"properties": {"hw_firmware_type": "uefi"}})
    spec = objects.RequestSpec(flavor=flavor, image=image, is_bfv=from_volume)
    assert (
        fields.claim(**FLAVOR, swap_mb=1500, extra_specs=extra_specs, from_volume=from_volume)
        == scheduler_utils.ResourceRequest.from_request_spec(spec).merged_resources()
    )
