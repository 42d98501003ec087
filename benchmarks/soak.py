"""Many requests from 64 clients, slow and broken ones among them, against a real daemon.

python -m benchmarks.soak [REQUESTS]
"""

import collections
import concurrent.futures
import contextlib
import socket
import sqlite3
import sys
import threading
import time
import uuid
from pathlib import Path

import numpy as np

from nova_kdqn import client, protocol
from tools import daemon_process

CLIENTS, HOSTS, KEPT, PARTS = 64, 20, 5000, 5
OPTIONS = f"[database]\nmax_decisions = {KEPT}\n[placement]\npending_seconds = 1"
NAMES = [f"host-{number}" for number in range(HOSTS)]
ROOM = {"cores": 1e6, "capacity:VCPU": 1e6, "capacity:MEMORY_MB": 1e9, "instances": 1}
COLUMNS = {name: [value] * HOSTS for name, value in ROOM.items()}
SIZE = {"VCPU": 1, "MEMORY_MB": 1024}


def ask(path: str, number: int) -> str:
    """Only one host has room, another each time, so a mixed-up answer shows."""
    right = number % HOSTS
    request = protocol.Request(
        str(uuid.uuid4()), SIZE, NAMES, NAMES, limit=5, project=f"project-{number % 500}"
    )
    used = [8 if n == right else 1e6 for n in range(HOSTS)]
    message = protocol.encode_request(request, COLUMNS | {"used:VCPU": used})
    try:
        reply = protocol.decode_reply(client.exchange(path, message, 30), request)
    except (OSError, protocol.ProtocolError):
        return "lost"
    return "right" if reply.order[0] == right else "wrong"


def misbehave(path: str, seed: int, done: threading.Event) -> None:
    random = np.random.default_rng(seed)
    while not done.wait(0.02):
        with socket.socket(socket.AF_UNIX) as connection, contextlib.suppress(OSError):
            connection.connect(path)
            if random.random() < 0.5:
                connection.sendall(random.bytes(200))
            else:  # half a message, then nothing
                connection.sendall(protocol.HEADER.pack(b"KDQ", protocol.VERSION, 9999) + b"x" * 99)
                done.wait(random.choice([0, 0.1, 6], p=[0.6, 0.39, 0.01]))


def state(daemon: daemon_process.Daemon) -> str:
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    memory = int(status.split("VmRSS:")[1].split()[0]) / 1024
    (file,) = daemon.folder.glob("state/kdqn.db")
    with contextlib.closing(sqlite3.connect(file, timeout=60)) as database:
        (rows,) = database.execute("select count(*) from decisions").fetchone()
    return f"{memory:.0f} MB resident, {rows} records in {file.stat().st_size / 2**20:.0f} MB"


def main(requests: int) -> None:
    answers: collections.Counter[str] = collections.Counter()
    done, rogues = threading.Event(), 8
    with (
        daemon_process.running(OPTIONS) as daemon,
        concurrent.futures.ThreadPoolExecutor(CLIENTS) as pool,
    ):
        try:
            for seed in range(rogues):
                pool.submit(misbehave, daemon.socket_path, seed, done)
            began, part = time.monotonic(), requests // PARTS
            for _ in range(PARTS):
                answers.update(pool.map(ask, [daemon.socket_path] * part, range(part)))
                print(
                    f"{time.monotonic() - began:4.0f} s {dict(answers)}; {state(daemon)}",
                    flush=True,
                )
        finally:
            done.set()
        print(daemon.call("status")["counters"])


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200_000)
