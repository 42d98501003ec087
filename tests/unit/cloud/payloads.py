"""Notifications as Nova's own classes build them."""

import json
from unittest import mock

from nova import context, exception, objects
from nova.notifications.objects import compute_task
from nova.notifications.objects import exception as exception_payload

objects.register_all()
SERVER = "11111111-1111-4111-8111-111111111111"
IMAGE = "22222222-2222-4222-8222-222222222222"


def no_valid_host(vcpus=None, extra_specs=None, image=IMAGE, **fields):
    """The conductor's payload. Without vcpus it is that of a live migration."""
    legacy = {"instance_properties": {"uuid": SERVER}}
    if vcpus:
        sizes = {"vcpus": vcpus, "memory_mb": 4096, "root_gb": 20, "ephemeral_gb": 0, "swap": 0}
        flavor = objects.Flavor(name="any", extra_specs=extra_specs or {}, **sizes)
        flavor.update({"disabled": False, "is_public": True, "projects": []})
        usual = dict.fromkeys(["availability_zone", "numa_topology", "pci_requests"])
        usual |= {"instance_uuid": SERVER, "project_id": "ours", "user_id": "", "num_instances": 1}
        metadata = objects.ImageMeta.from_dict({"id": image} if image else {})
        spec = objects.RequestSpec(flavor=flavor, image=metadata, **usual | fields)
        legacy = spec.to_legacy_request_spec_dict()
    # The conductor takes the spec through its legacy form too, which loses some fields.
    spec = objects.RequestSpec.from_primitives(context.get_admin_context(), legacy, {})
    with mock.patch("nova.rpc.NOTIFIER"), mock.patch("nova.rpc.CONF") as conf:
        conf.notifications.notification_format = "versioned"  # or the payloads stay empty
        try:
            raise exception.NoValidHost(reason="")
        except exception.NoValidHost as error:
            reason = exception_payload.ExceptionPayload.from_exception(error)
        payload = compute_task.ComputeTaskPayload(SERVER, spec, "error", reason)
    return json.loads(json.dumps(payload.obj_to_primitive()))
