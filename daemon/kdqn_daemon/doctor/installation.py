"""Checks of this machine: the socket, and the versions on its two sides."""

import grp
import json
import os
import pwd
import shutil
import socket
import stat
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from kdqn_daemon.doctor.findings import Finding, fault, skipped, warning

PROBE = """
import importlib.metadata, json
from nova_kdqn import protocol
print(json.dumps([importlib.metadata.version("nova-kdqn"), protocol.VERSION]))
"""


def socket_reachable(path: str, daemon_path: str, user: str | None) -> Iterator[Finding]:
    try:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.settimeout(5)
            probe.connect(path)
    except OSError as error:
        fix = f"Start kdqn-daemon with socket_path = {path}"
        if daemon_path != path and os.path.exists(daemon_path):
            fix = f"Set [kdqn] socket_path = {daemon_path}"
        yield fault(f"Nova cannot reach the daemon at {path}: {error.strerror or error}", fix)
        return
    try:
        account = pwd.getpwnam(user or "nova")
    except KeyError:
        why = f"The socket answers, but there is no account {user or 'nova'} to check it for"
        yield skipped(why, "Give --nova-user")
        return
    yield from _socket_open_to(Path(path).resolve(), account)


def _socket_open_to(path: Path, account: pwd.struct_passwd) -> Iterator[Finding]:
    if account.pw_uid == 0:
        return
    groups = os.getgrouplist(account.pw_name, account.pw_gid)
    own_group = grp.getgrgid(account.pw_gid).gr_name
    for part, needed in [
        *((parent, stat.S_IXOTH) for parent in path.parents),
        (path, stat.S_IWOTH),
    ]:
        found = part.stat()
        shift = 6 if found.st_uid == account.pw_uid else 3 if found.st_gid in groups else 0
        if not found.st_mode >> shift & needed:
            fix = f"Set socket_group = {own_group} for the daemon, whose account must be in it"
            yield fault(
                f"The account {account.pw_name} may not use {part}",
                fix if part == path else f"chmod o+x {part}",
            )
            return


def nova_python() -> str:
    """The interpreter that runs nova-scheduler, as far as its first line tells."""
    if script := shutil.which("nova-scheduler"):
        with open(script, errors="replace") as stream:
            words = stream.readline(1024).removeprefix("#!").split()
        return next((word for word in words if "python" in Path(word).name), sys.executable)
    return sys.executable


def versions(python: str, status: Mapping[str, Any] | None) -> Iterator[Finding]:
    try:
        # -I keeps the current directory, which may be a checkout, from passing for an install.
        done = subprocess.run([python, "-I", "-c", PROBE], capture_output=True, timeout=60)
        release, protocol = json.loads(done.stdout)
    except (OSError, subprocess.TimeoutExpired) as error:
        yield fault(f"Cannot run Nova's Python: {error}", "Give --nova-python")
        return
    except ValueError:
        fix = f"Install it there, without extras: {python} -m pip install PATH/TO/nova-kdqn"
        yield fault(f"{python} cannot import nova_kdqn", fix)
        return
    fix = "Install one release on both sides, and restart kdqn-daemon and nova-scheduler"
    if status is None:
        yield skipped(f"The plugin is {release}, but the daemon's admin socket did not answer")
    elif protocol != status["protocol"]:
        problem = f"The plugin speaks protocol {protocol} and the daemon {status['protocol']}"
        yield fault(f"{problem}, so Nova always decides alone", fix)
    elif release != status["version"]:
        yield warning(f"The plugin is {release} and the daemon {status['version']}", fix)
