"""Whether a server, as Nova's API shows it, can and may be live-migrated."""

from collections.abc import Collection, Mapping
from typing import Any

KEY = "kdqn:move"  # in a server's metadata, a flavor's extra specs or an aggregate's metadata
NO = ("0", "f", "false", "off", "n", "no")
RUNNING = ("ACTIVE", "PAUSED")
# Nova refuses these, or else only nova.conf says whether it would.
IMMOVABLE_SPECS = {
    "pci_passthrough:alias": "a PCI device",
    "accel:device_profile": "an accelerator",
    "hw:mem_encryption": "encrypted memory",
    "hw:tpm_version": "a virtual TPM",
}

Json = Mapping[str, Any]


def says_no(properties: Mapping[str, str]) -> bool:
    return str(properties.get(KEY, "")).strip().lower() in NO


def equipment(flavor: Json) -> str | None:
    """Name what ties a flavor's servers to their hosts."""
    specs = flavor.get("extra_specs", {})
    found = (
        what for key, what in IMMOVABLE_SPECS.items() if specs.get(key, "no").lower() not in NO
    )
    return next(found, None)


def obstacle(server: Json, direct_port: str | None = None) -> str | None:
    """A lock does not stop an admin, so it is we who must heed it."""
    if direct_port:
        return f"it has a {direct_port} port, which a move would unplug"
    if server.get("locked"):
        return "it is locked"
    if task := server.get("OS-EXT-STS:task_state"):
        return f"it is busy ({task})"
    if server["status"] not in RUNNING:
        return f"its status is {server['status']}"
    return (what := equipment(server["flavor"])) and f"it has {what}"


def opt_out(server: Json, projects: Collection[str], flavors: Collection[str]) -> str | None:
    flavor = server["flavor"]
    if says_no(server.get("metadata", {})):
        return f"its metadata has {KEY}=false"
    if says_no(flavor.get("extra_specs", {})) or flavor["original_name"] in flavors:
        return "its flavor has opted out"
    return "its project has opted out" if server["tenant_id"] in projects else None
