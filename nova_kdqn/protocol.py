"""The ranking protocol: one request and one reply on each connection.

A message is b"KDQ", a version byte, the body's length (4 bytes) and the body. A request's body is
the length of a JSON object (4 bytes), that object, then HOST_FIELDS as float32 for each host. A
reply's body is a JSON object. Numbers are little-endian, and unknown JSON keys are ignored.
"""

import dataclasses
import json
import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

VERSION = 1
MAX_HOSTS = 50_000
MAX_BYTES = 16 * 2**20
MAX_TEXT = 255
HEADER = struct.Struct("<3sBI")
_MAGIC = b"KDQ"
_LENGTH = struct.Struct("<I")


class ProtocolError(ValueError):
    pass


class HostReport(NamedTuple):
    cores: float
    vcpus: float  # this and the next two are totals times the allocation ratio
    memory_mb: float
    disk_gb: float
    vcpus_used: float  # these three include what the host reserves for itself
    memory_mb_used: float
    disk_gb_used: float
    cpu_ratio: float
    ram_ratio: float
    disk_ratio: float
    instances: float
    failed_builds: float
    buried: float  # 1 if Nova's build-failure weigher counts those failures
    other_cell: float  # 1 if a move would rather stay in its cell than go here
    members: float  # of the request's server group
    busy: float  # share of the cores, from Nova's CPU monitor; NaN if unknown


HOST_FIELDS = HostReport._fields


@dataclasses.dataclass(frozen=True)
class Request:
    server: str
    vcpus: float
    memory_mb: float
    disk_gb: float
    hosts: list[str]  # Placement root provider UUIDs
    names: list[str]
    limit: int  # how many hosts to rank
    request_id: str = ""
    project: str = ""
    strategy: str = ""
    app: str = ""
    group: str = ""
    policy: str = ""  # "affinity" or "anti-affinity", hard or soft
    move: bool = False
    fallbacks: int = 0  # since this worker's last answered request


_REQUEST_FIELDS = dataclasses.fields(Request)


class Reply(NamedTuple):
    order: list[int]  # positions in Request.hosts, best first
    active: bool  # false in shadow mode


def _frame(body: bytes) -> bytes:
    if len(body) > MAX_BYTES:
        raise ProtocolError(f"a message of {len(body)} bytes is over the limit of {MAX_BYTES}")
    return HEADER.pack(_MAGIC, VERSION, len(body)) + body


def unframe(received: bytes | bytearray) -> bytes | None:
    """Return the body, or None while it is incomplete. A wrong header is refused at once."""
    if len(received) < HEADER.size:
        return None
    magic, version, length = HEADER.unpack_from(received)
    if magic != _MAGIC:
        raise ProtocolError("not a kdqn message")
    if version != VERSION:
        raise ProtocolError(f"protocol version {version}, but this side speaks {VERSION}")
    if length > MAX_BYTES:
        raise ProtocolError(f"a message of {length} bytes is over the limit of {MAX_BYTES}")
    end = HEADER.size + length
    return bytes(received[HEADER.size : end]) if len(received) >= end else None


def _object(text: bytes) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ProtocolError(f"not JSON: {error}") from None
    if not isinstance(value, dict):
        raise ProtocolError("not a JSON object")
    return value


def encode_request(request: Request, reports: Sequence[Sequence[float]]) -> bytes:
    fields = json.dumps(vars(request)).encode()
    pack = struct.Struct(f"<{len(HOST_FIELDS)}f").pack
    return _frame(_LENGTH.pack(len(fields)) + fields + b"".join([pack(*row) for row in reports]))


def _is_valid(value: Any, kind: Any) -> bool:
    if kind is str:
        return type(value) is str and len(value) <= MAX_TEXT and value.isprintable()
    if kind is float or kind is int:
        return type(value) in (int, kind) and 0 <= value < 1e12 and math.isfinite(value)
    if kind is bool:
        return type(value) is bool
    return (
        type(value) is list
        and 0 < len(value) <= MAX_HOSTS
        and set(map(type, value)) == {str}
        and max(map(len, value)) <= MAX_TEXT
    )


def decode_request(body: bytes) -> tuple[Request, bytes]:
    """Return the request and its packed host reports. Raises ProtocolError."""
    if len(body) < _LENGTH.size:
        raise ProtocolError("the request is empty")
    end = _LENGTH.size + _LENGTH.unpack_from(body)[0]
    given, known = _object(body[_LENGTH.size : end]), {}
    for field in _REQUEST_FIELDS:
        known[field.name] = given.get(field.name, field.default)
        if not _is_valid(known[field.name], field.type):
            raise ProtocolError(f"the field {field.name} is missing or wrong")
    request, reports = Request(**known), body[end:]
    count = len(request.hosts)
    if len(request.names) != count or len(reports) != 4 * len(HOST_FIELDS) * count:
        raise ProtocolError("the hosts, their names and their reports differ in number")
    if not (request.vcpus and request.memory_mb and request.limit):
        raise ProtocolError("vcpus, memory_mb and limit must be above 0")
    return request, reports


def encode_reply(reply: Reply) -> bytes:
    return _frame(json.dumps(reply._asdict()).encode())


def encode_error(message: str) -> bytes:
    return _frame(json.dumps({"error": message}).encode())


def decode_reply(body: bytes, request: Request) -> Reply:
    """Raises ProtocolError unless the reply ranks as many of the request's hosts as were asked."""
    fields = _object(body)
    if "error" in fields:
        raise ProtocolError(f"the daemon says {str(fields['error'])[:MAX_TEXT]!r}")
    order, active = fields.get("order"), fields.get("active")
    if not (
        type(active) is bool
        and type(order) is list
        and all(type(place) is int and 0 <= place < len(request.hosts) for place in order)
        and len(set(order)) == len(order) == min(request.limit, len(request.hosts))
    ):
        raise ProtocolError("the reply is not a ranking of the hosts that were sent")
    return Reply(order, active)
