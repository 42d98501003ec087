"""Ranking and replay beside release 0.1.0, with its model and with today's.

python -m benchmarks.against_release --release CHECKOUT --fleet F --trace T [--usage U]

CHECKOUT is a copy of the repository at commit d1d145a. Both daemons get the same requests in turn.
The replays share one CPU at once, so that a busy machine slows them alike.
"""

import argparse
import contextlib
import json
import os
import socket
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from kdqn_daemon.placement import model
from nova_kdqn import protocol
from tools import daemon_process

HOSTS, REQUESTS = (20, 200, 1000), 1000
Version = tuple[Path, Path]  # a checkout and a model


def start(checkout: Path, program: str, *words: object) -> subprocess.Popen:
    code = f"from kdqn_daemon import launch; raise SystemExit(launch.{program}())"
    return subprocess.Popen(
        [sys.executable, "-c", code, *map(str, words)],
        cwd=checkout,
        env=os.environ | {"PYTHONPATH": str(checkout / "daemon")},
        stdout=subprocess.DEVNULL,
    )


def message(number: int, hosts: int) -> bytes:
    """Return a request in protocol 1, on half-full hosts."""
    names, cpus = [f"h{n}" for n in range(hosts)], 2 ** (number % 5)
    fields = {"server": f"s{number}", "hosts": names, "names": names, "limit": 28}
    fields |= {"vcpus": cpus, "memory_mb": cpus * 1024 * (1 + number % 3), "disk_gb": 20}
    rows = np.zeros((hosts, 16), "<f4")
    rows[:, :4], rows[:, 7:10], rows[:, 15] = (64, 256, 524288, 2000), (4, 1, 1), np.nan
    rows[:, 4:7] = np.random.default_rng(0).integers(0, 230, (hosts, 1)) * (1, 1024, 5)
    text = json.dumps(fields).encode()
    body = struct.pack("<I", len(text)) + text + rows.tobytes()
    return protocol.HEADER.pack(b"KDQ", 1, len(body)) + body


def round_trip(daemon: daemon_process.Daemon, request: bytes) -> float:
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as stream:
        began = time.perf_counter()
        connection.connect(daemon.socket_path)
        connection.sendall(request)
        reply = stream.read(protocol.HEADER.unpack(stream.read(protocol.HEADER.size))[2])
        seconds = time.perf_counter() - began
    assert json.loads(reply)["order"]
    daemon.call("servers_gone", servers=[])  # it records a decision after it has answered
    return seconds


def rankings(versions: list[Version], hosts: int) -> np.ndarray:
    with contextlib.ExitStack() as stack:
        daemons = []
        for checkout, path in versions:
            daemon = daemon_process.Daemon(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            daemon.configure(f"log_file = {daemon.log}\n[placement]\nmodel_path = {path}")
            daemon.process = start(checkout, "kdqn_daemon", "--config-file", daemon.config)
            stack.callback(daemon.stop)
            daemon.wait_until_ready()
            daemons.append(daemon)
        for daemon in daemons:  # until then its worker is loading libraries
            daemon_process.wait_for(lambda d=daemon: "leader" in d.call("status")["notes"], "it")
        requests = (message(number, hosts) for number in range(REQUESTS))
        return np.median([[round_trip(d, request) for d in daemons] for request in requests], 0)


def replays(versions: list[Version], flags: list[str]) -> tuple[list[float], bool]:
    """Return the CPU seconds, and whether the first two placed every VM alike."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.csv") for number in range(len(versions))]
        running = [
            start(checkout, "kdqn", "replay", *flags, "--model", path, "--placements", file)
            for (checkout, path), file in zip(versions, files, strict=True)
        ]
        for process in running:
            os.sched_setaffinity(process.pid, {max(os.sched_getaffinity(0))})
        seconds = [sum(os.wait4(process.pid, 0)[2][:2]) for process in running]
        return seconds, files[0].read_bytes() == files[1].read_bytes()


def show(title: str, seconds: list[float]) -> None:
    before, same_model, shipped = seconds
    ratios = (
        f"with its model {same_model / before:.2f}, with the shipped one {shipped / before:.2f}"
    )
    print(f"{title}: the release {before:.4g} s; {ratios}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path, required=True)
    parser.add_argument("--hosts", type=int, nargs="*", default=HOSTS)
    args, flags = parser.parse_known_args()
    release, ours = args.release.resolve(), Path(__file__).resolve().parents[1]
    released = release / model.SHIPPED.relative_to(ours)
    versions = [(release, released), (ours, released), (ours, model.SHIPPED)]
    for hosts in args.hosts:
        show(f"a ranking of {hosts} hosts", rankings(versions, hosts).tolist())
    if flags:
        seconds, is_same = replays(
            versions, [str(Path(f).resolve()) if Path(f).exists() else f for f in flags]
        )
        show("the replay", seconds)
        print("the same placements" if is_same else "OTHER PLACEMENTS")


if __name__ == "__main__":
    main()
