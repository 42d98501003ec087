"""Making the two Unix sockets, with the right owner and mode."""

import contextlib
import grp
import os
import socket
import stat
from collections.abc import Iterator
from pathlib import Path

from kdqn_daemon.errors import KdqnError

BACKLOG = 512


def _remove_stale(path: str) -> None:
    if not os.path.lexists(path):
        return
    if not stat.S_ISSOCK(os.lstat(path).st_mode):
        raise KdqnError(f"socket_path: {path} exists and is not a socket")
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            probe.connect(path)
        except ConnectionRefusedError:
            os.unlink(path)
            return
    raise KdqnError(f"socket_path: another daemon is serving on {path}")


@contextlib.contextmanager
def listening(path: str, mode: int, group: str | None = None) -> Iterator[socket.socket]:
    try:
        group_id = grp.getgrnam(group).gr_gid if group else -1
    except KeyError:
        raise KdqnError(f"socket_group: there is no group {group!r}") from None
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            for folder in reversed(Path(path).absolute().parents):
                if not folder.exists():
                    folder.mkdir()
                    folder.chmod(0o755)  # Nova must get through, whatever the umask
            _remove_stale(path)
            listener.bind(path)
            os.chown(path, -1, group_id)
            os.chmod(path, mode)
            listener.listen(BACKLOG)  # only now can anyone connect
        except OSError as error:
            raise KdqnError(f"socket_path: cannot listen on {path}: {error}") from error
        try:
            yield listener
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
