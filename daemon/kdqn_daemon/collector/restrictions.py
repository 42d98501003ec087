"""Whether a server, as Nova's API shows it, can and may be live-migrated."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from kdqn_daemon.fleet.server import STOPPED

KEY = "kdqn:move"  # in a server's metadata, a flavor's extra specs or an aggregate's metadata
NO = ("0", "f", "false", "off", "n", "no")
RUNNING = ("ACTIVE", "PAUSED")
# Nova refuses these, or only nova.conf says whether it would, or a move would freeze the guest.
IMMOVABLE_SPECS = {
    "pci_passthrough:alias": "a PCI device",
    "accel:device_profile": "an accelerator",
    "hw:mem_encryption": "encrypted memory",
    "hw:tpm_version": "a virtual TPM",
    "hw:pmem": "persistent memory",
    "hw:cpu_realtime": "real-time CPUs",
}
HINTS = ("same_host", "different_host")
HINTED = "a same_host or different_host hint ties it to another server"

Json = Mapping[str, Any]


def says_no(properties: Mapping[str, str]) -> bool:
    return str(properties.get(KEY, "")).strip().lower() in NO


def specs_of(server: Json) -> dict[str, str]:
    """Return its flavor's extra specs, with what its image adds. That needs microversion 2.98."""
    properties = (server.get("image") or {}).get("properties", {})
    of_image = {
        key.replace("_", ":", 1): str(x) for key, x in properties.items() if key[:3] == "hw_"
    }
    return of_image | server["flavor"].get("extra_specs", {})


def obstacle(server: Json, direct_port: str | None = None, devices: Collection[str] = ()) -> str:
    """A lock does not stop an admin, so it is we who must heed it."""
    specs = specs_of(server)
    for key, what in IMMOVABLE_SPECS.items():
        if specs.get(key, "no").lower() not in NO:
            return f"it has {what}"
    if devices or any(key.endswith(":VGPU") and specs[key] != "0" for key in specs):
        return "it has a vGPU or another device of its host"
    if direct_port:
        return f"it has a {direct_port} port, which a move would unplug"
    if server["status"] == "DELETED":
        return ""
    if server.get("locked"):
        return "it is locked"
    if task := server.get("OS-EXT-STS:task_state"):
        return f"it is busy ({task})"
    if server["status"] == "SHUTOFF":
        return STOPPED
    return "" if server["status"] in RUNNING else f"its status is {server['status']}"


def opt_out(server: Json) -> str:
    if says_no(server.get("metadata", {})):
        return f"its metadata has {KEY}=false"
    return "its flavor has opted out" if says_no(server["flavor"].get("extra_specs", {})) else ""


def tied_by_hints(servers: Iterable[Json]) -> set[str]:
    """Nova checks only the hints of the server that moves, so both ends must stay."""
    hints = {each["id"]: each.get("scheduler_hints") or {} for each in servers}
    return {
        end
        for uuid, own in hints.items()
        for hint in HINTS
        for other in own.get(hint, ())
        if other in hints
        for end in (uuid, other)
    }
