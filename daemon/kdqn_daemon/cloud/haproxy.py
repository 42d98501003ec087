"""HAProxy's runtime socket."""

import csv
import re
import socket
from collections.abc import Mapping
from typing import NamedTuple

from kdqn_daemon.errors import KdqnError

TIMEOUT_SECONDS = 10
MAX_WEIGHT = 256
WORD = re.compile(r"[A-Za-z0-9_.:-]+")  # all that HAProxy allows in a name
SERVER_ROW = "2"


class Server(NamedTuple):
    up: bool
    weight: int


def backends(path: str) -> dict[str, dict[str, Server]]:
    """Each backend's servers, but not its backups."""
    answer = _ask(path, "show stat")
    if not answer.startswith("# pxname"):
        raise KdqnError(f"{path} does not answer as HAProxy does: {answer[:100]!r}")
    found: dict[str, dict[str, Server]] = {}
    for row in csv.DictReader(answer.removeprefix("# ").splitlines()):
        if row["type"] == SERVER_ROW and row["bck"] != "1":
            up = not row["status"].startswith(("DOWN", "MAINT", "NOLB"))
            # DRAIN is also what a weight of 0 shows as; with a weight, an operator asked for it.
            weight = int(row.get("uweight") or row["weight"])
            up = up and not (row["status"].startswith("DRAIN") and weight)
            found.setdefault(row["pxname"], {})[row["svname"]] = Server(up, weight)
    return found


def apply(
    path: str, backend: str, servers: Mapping[str, Server], shares: Mapping[str, float]
) -> None:
    """Weigh a backend's servers by shares, of which one at least is above 0.

    A server that is down keeps its weight. It gets no requests anyway, and a weight of 0 would
    hide that an operator has drained it.
    """
    scale = MAX_WEIGHT / max(shares.values())
    weights = {
        name: round(shares.get(name, 0) * scale) for name, each in servers.items() if each.up
    }
    # Raising weights first means that the backend is never left with none.
    for name in sorted(weights, key=weights.__getitem__, reverse=True):
        if weights[name] == servers[name].weight:
            continue
        if not (WORD.fullmatch(backend) and WORD.fullmatch(name)):
            raise KdqnError(f"{backend!r} and {name!r} are not both names that HAProxy allows")
        if answer := _ask(path, f"set weight {backend}/{name} {weights[name]}").strip():
            raise KdqnError(f"HAProxy refused a weight for {backend}/{name}: {answer[:200]!r}")


def _ask(path: str, command: str) -> str:
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(TIMEOUT_SECONDS)
            connection.connect(path)
            connection.sendall(f"{command}\n".encode())
            with connection.makefile(encoding="utf-8", errors="replace") as stream:
                return stream.read()
    except OSError as error:
        raise KdqnError(f"No answer from HAProxy at {path}: {error.strerror or error}") from error
