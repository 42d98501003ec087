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


def decode_request(body: bytes) -> tuple[protocol.Request, bytes]:
    """Return it as version 2 would have sent it. Raises ProtocolError."""
    given, rows = protocol.split_request(body)
    for key in _SIZE:
        if not protocol.is_amount(given.get(key)):
            raise protocol.ProtocolError(f"the field {key} is missing or wrong")
    fields = {key: given[key] for key in _KEYS if key in given}
    fields |= {"resources": resources.plain(*(given[key] for key in _SIZE)), "columns": _COLUMNS}
    request = protocol.checked_request(fields, len(rows))
    columns = np.frombuffer(rows, "<f4").reshape(len(request.hosts), -1).T.copy()
    columns[_COLUMNS.index("buried")] *= columns[_COLUMNS.index("failed_builds")]
    return request, columns.tobytes()
