"""Checks of this machine: the socket, and the versions on its two sides."""

import grp
import os
import pwd
import socket
import stat
from collections.abc import Iterator
from pathlib import Path

from kdqn_daemon.doctor import nova_python
from kdqn_daemon.doctor.findings import Finding, fault, skipped, warning
from kdqn_daemon.serving.messages import DaemonStatus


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


def versions(loaded: nova_python.Answer, status: DaemonStatus | None) -> Iterator[Finding]:
    if not loaded.ran:
        yield fault(f"Cannot run {loaded.python}: {loaded.error}", "Give --nova-python")
        return
    if loaded.plugin is None:
        fix = f"Install it there, without extras: {loaded.python} -m pip install PATH/TO/nova-kdqn"
        yield fault(f"{loaded.python} cannot import nova_kdqn", fix)
        return
    release, protocol = loaded.plugin
    if status is None:
        yield skipped(f"The plugin is {release}, but the daemon's admin socket did not answer")
        return
    served = status.protocol
    problem = f"The plugin speaks protocol {protocol} and the daemon {served}"
    fix = "Upgrade the plugin, and restart nova-scheduler"
    if protocol > served:
        fix = "Upgrade the daemon, and restart it"
    if protocol != served:
        yield fault(f"{problem}, so Nova always decides alone", fix)
    elif release != status.version:
        fix = "Install one release on both sides, and restart kdqn-daemon and nova-scheduler"
        yield warning(f"The plugin is {release} and the daemon {status.version}", fix)
