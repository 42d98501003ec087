"""What lies at a path that a task names, which may be a file, a folder or a link."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from kdqn_daemon.errors import KdqnError


class State(NamedTuple):
    """Enough to tell whether a file has changed. A folder's size and time say nothing."""

    size: int
    time: int
    mode: int

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    def has_content_of(self, other: "State | None") -> bool:
        return other is not None and self[:2] == other[:2]


def state(path: Path) -> State | None:
    """A link is not followed."""
    if not os.path.lexists(path):
        return None
    found = path.lstat()
    if stat.S_ISDIR(found.st_mode):
        return State(0, 0, found.st_mode)
    return State(found.st_size, found.st_mtime_ns, found.st_mode)


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def location(path: Path) -> Path:
    """Like real, but a link at the end of the path is itself what is meant."""
    return real(path.parent) / path.name if os.path.islink(path) else real(path)


def is_device(path: Path) -> bool:
    """Such as /dev/null, or a pipe."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def links_on(path: Path) -> set[Path]:
    """Return every link that is passed on the way to a path."""
    links: set[Path] = set()
    pending = [path]
    while pending:
        step = pending.pop()
        for link in set(map(location, filter(os.path.islink, [step, *step.parents]))) - links:
            links.add(link)
            pending.append(link.parent / link.readlink())
    return links


def tree(top: Path) -> Iterator[Path]:
    """Yield a path, if it exists, and all below it, each folder before its contents."""
    if os.path.lexists(top):
        yield top
    if not os.path.islink(top):
        for folder, folders, files in os.walk(top):
            yield from (Path(folder, name) for name in [*folders, *files])


def below(top: Path, skipped: Path) -> Iterator[Path]:
    """Yield, in a fixed order, what a program that reads a folder and follows links can find."""
    seen = {skipped, real(top)}
    for folder, folders, files in os.walk(top, followlinks=True):
        names, folders[:] = sorted([*folders, *files]), sorted(folders)
        for name in list(folders):
            if (target := real(Path(folder, name))) in seen:
                folders.remove(name)
            seen.add(target)
        yield from (Path(folder, name) for name in names)


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """A failed write, as on a full disk, does not say which file it was to."""
    try:
        yield
    except OSError as error:
        raise KdqnError(f"Cannot write {error.filename or path}: {error.strerror}") from error
