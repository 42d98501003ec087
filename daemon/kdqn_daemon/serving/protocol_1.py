"""Version 1 of the ranking protocol, which older plugins speak.

Its JSON has three fixed resources, and each host has a row of 16 figures. Its reply ranks only as
many hosts as the request's limit.
"""

import numpy as np

from kdqn_daemon.fleet import resources
from nova_kdqn import protocol
from nova_kdqn.protocol import CAPACITY, USED

VERSION = 1
_CLASSES = list(resources.plain(0, 0, 0))
_SIZE = ("vcpus", "memory_mb", "disk_gb")
_KEYS = (
    *("server", "hosts", "names", "limit", "request_id", "project"),
    *("strategy", "app", "group", "policy", "move", "fallbacks"),
)
_COLUMNS = [
    "cores",
    *(kind + name for kind in (CAPACITY, USED) for name in _CLASSES),
    *("cpu_ratio", "ram_ratio", "disk_ratio", "instances"),
    *("failed_builds", "buried", "other_cell", "members", "busy"),
]
_FAILED, _BURIED = _COLUMNS.index("failed_builds"), _COLUMNS.index("buried")


def decode_request(body: bytes) -> tuple[protocol.Request, bytes]:
    """Return it as version 2 would have sent it. Raises ProtocolError."""
    given, rows = protocol.split_request(body)
    for key in _SIZE:
        if not protocol.is_amount(given.get(key)):
            raise protocol.ProtocolError(f"the field {key} is missing or wrong")
    if len(rows) % (4 * len(_COLUMNS)):
        raise protocol.ProtocolError(protocol.MISMATCH)
    columns = np.frombuffer(rows, "<f4").reshape(-1, len(_COLUMNS)).T.copy()
    # Version 2 leaves out what is unknown, or 0 on every host. Most clouds have nothing to add.
    if np.count_nonzero(columns[_FAILED:-1]) or np.count_nonzero(columns[-1] <= 1):
        columns[_BURIED] *= columns[_FAILED]
    else:
        columns = columns[:_FAILED]
    fields = {key: given[key] for key in _KEYS if key in given}
    fields["resources"] = resources.plain(*[given[key] for key in _SIZE])
    fields["columns"] = _COLUMNS[: len(columns)]
    return protocol.checked_request(fields, columns.nbytes), columns.tobytes()
