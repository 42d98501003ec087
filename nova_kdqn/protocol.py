"""The ranking protocol, version 2: one request and one reply on each connection.

A message is b"KDQ", a version byte, the body's length (4 bytes) and the body. A request's body is
the length of a JSON object (4 bytes), that object, and then each column that it names, as a float32
for each host. A reply's body is a JSON object. Numbers are little-endian. Unknown keys and columns
are ignored, and a column that is left out is 0. docs/reference/formats.md describes the columns.
"""

import json
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

VERSION = 2
MAX_HOSTS = 50_000
MAX_BYTES = 16 * 2**20
MAX_TEXT = 255
MAX_NUMA_NODES = 1024
HEADER = struct.Struct("<3sBI")
_MAGIC = b"KDQ"
_LENGTH = struct.Struct("<I")
_compact_json = json.JSONEncoder(separators=(",", ":")).encode

CAPACITY, USED, FREE = "capacity:", "used:", "free:"  # each is followed by a resource class
UNBACKED = "unbacked:"  # likewise: the part of the unused capacity that this server cannot have
HUGE_PAGES = "huge_pages"  # MB
PCI_DEVICE, SRIOV_NET_VF = "PCI_DEVICE", "SRIOV_NET_VF"  # the classes of Nova's own PCI pools

Columns = Mapping[str, Sequence[float]]


class ProtocolError(ValueError):
    pass


class Aggregate(TypedDict):
    name: str
    hosts: int  # how many it has, candidates or not
    strategy: str


class Location(TypedDict):
    """Many hosts share one. The column "location" has each host's place in Request.locations."""

    zone: str
    aggregates: list[int]  # places in Request.aggregates


class Request(NamedTuple):
    server: str
    resources: dict[str, float]  # by class
    hosts: Sequence[str]  # Placement root provider UUIDs
    names: Sequence[str]
    limit: int  # how many hosts to rank with care; the others follow them
    columns: Sequence[str] = ()
    aggregates: Sequence[Aggregate] = ()
    locations: Sequence[Location] = ()
    numa_nodes: int = 0
    # What limits such requests to some of the hosts, so that the model can leave them room.
    zone: str = ""
    aggregate: str = ""
    traits: Sequence[str] = ()
    request_id: str = ""
    project: str = ""
    strategy: str = ""
    strategy_source: str = "the flavor or a hint"
    app: str = ""
    ignored: Sequence[str] = ()  # why hints did not count
    group: str = ""
    policy: str = ""  # "affinity" or "anti-affinity", hard or soft
    move: bool = False
    spare_devices: bool = True  # false if the operator has turned Nova's PCI weigher off
    fallbacks: int = 0  # since this worker's last answered request
    # From a plugin that ranks before Nova's filters have run. Filters treat requests with
    # the same kind identically.
    kind: int = 0
    refused: Sequence[str] = ()  # hosts that they have refused since the last request
    passed: Sequence[str] = ()  # and all that they have passed for this server
    revises: int = 0  # the Reply.decision that this request replaces


class Reply(NamedTuple):
    order: list[int]  # positions in Request.hosts, best first
    active: bool  # false in shadow mode
    decision: int = 0  # the number of its record; only for a request with a kind


def frame(body: bytes) -> bytes:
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
        raise ProtocolError(
            f"protocol version {version}, but this side speaks {VERSION}; upgrade the older"
        )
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


def encode_request(request: Request, columns: Columns) -> bytes:
    usual = Request._field_defaults
    given = request._replace(columns=list(columns))._asdict()
    unusual = {key: value for key, value in given.items() if value != usual.get(key)}
    fields = _compact_json(unusual).encode()
    pack = struct.Struct(f"<{len(request.hosts)}f").pack
    packed = b"".join([pack(*column) for column in columns.values()])
    return frame(_LENGTH.pack(len(fields)) + fields + packed)


def is_text(value: Any) -> bool:
    return type(value) is str and len(value) <= MAX_TEXT and value.isprintable()


def is_amount(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < 1e12


def _is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 1e12


def _are_names(value: Any) -> bool:
    if type(value) is not list or len(value) > MAX_HOSTS:
        return False
    try:
        return len("".join(value)) <= MAX_TEXT or max(map(len, value)) <= MAX_TEXT
    except TypeError:  # join is the quickest check that all are text
        return False


def _are_resources(value: Any) -> bool:
    return type(value) is dict and all(map(is_text, value)) and all(map(is_amount, value.values()))


def _list_of(is_valid: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: type(value) is list and all(map(is_valid, value))


def _record(**checks: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: type(value) is dict and all(checks[k](value.get(k)) for k in checks)


_CHECK_BY_TYPE: dict[Any, Callable[[Any], bool]] = {
    str: is_text,
    int: _is_count,
    bool: lambda value: type(value) is bool,
    Sequence[str]: _are_names,
    dict[str, float]: _are_resources,
    Sequence[Aggregate]: _list_of(_record(name=is_text, hosts=_is_count, strategy=is_text)),
    Sequence[Location]: _list_of(_record(zone=is_text, aggregates=_list_of(_is_count))),
}
_CHECKS = {name: _CHECK_BY_TYPE[kind] for name, kind in Request.__annotations__.items()}
_REQUIRED = dict.fromkeys(("server", "resources", "hosts", "names", "limit"))


def split_request(body: bytes) -> tuple[dict[str, Any], bytes]:
    """Return a request's JSON object and its packed figures. Raises ProtocolError."""
    if len(body) < _LENGTH.size:
        raise ProtocolError("the request is empty")
    end = _LENGTH.size + _LENGTH.unpack_from(body)[0]
    return _object(body[_LENGTH.size : end]), body[end:]


def _checked_request(given: Mapping[str, Any], packed_bytes: int) -> Request:
    """Raises ProtocolError."""
    known = _REQUIRED | {name: value for name, value in given.items() if name in _CHECKS}
    for name, value in known.items():
        if not _CHECKS[name](value):
            raise ProtocolError(f"the field {name} is missing or wrong")
    request = Request(**known)  # type: ignore[arg-type]
    count, amount = len(request.hosts), request.resources.get
    if len(request.names) != count or packed_bytes != 4 * len(request.columns) * count:
        raise ProtocolError("the hosts, their names and their reports differ in number")
    if not (packed_bytes and (amount("VCPU") or amount("PCPU")) and amount("MEMORY_MB")):
        raise ProtocolError("the hosts, the columns, the CPUs and the memory must be above 0")
    if not request.limit or request.numa_nodes > MAX_NUMA_NODES:
        raise ProtocolError(f"limit must be above 0, and numa_nodes at most {MAX_NUMA_NODES}")
    if any(n >= len(request.aggregates) for each in request.locations for n in each["aggregates"]):
        raise ProtocolError("a location names an aggregate that was not sent")
    return request


def decode_request(body: bytes) -> tuple[Request, bytes]:
    """Return the request and its packed columns. Raises ProtocolError."""
    given, packed = split_request(body)
    return _checked_request(given, len(packed)), packed


def encode_reply(reply: Reply) -> bytes:
    fields = reply._asdict()
    if not reply.decision:
        del fields["decision"]
    return frame(_compact_json(fields).encode())


def encode_error(message: str) -> bytes:
    return frame(json.dumps({"error": message}).encode())


def decode_reply(body: bytes, request: Request) -> Reply:
    """Raises ProtocolError unless the reply has each of the request's hosts once."""
    fields = _object(body)
    if "error" in fields:
        raise ProtocolError(f"the daemon says {str(fields['error'])[:MAX_TEXT]!r}")
    order, active, decision = fields.get("order"), fields.get("active"), fields.get("decision", 0)
    if not (
        type(active) is bool
        and _is_count(decision)
        and type(order) is list
        and set(map(type, order)) == {int}
        and sorted(order) == list(range(len(request.hosts)))
    ):
        raise ProtocolError("the reply is not a ranking of the hosts that were sent")
    return Reply(order, active, decision)
