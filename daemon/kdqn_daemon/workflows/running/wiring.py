"""Which tasks share a file, whatever each calls it: by a relative path, a link or its folder."""

import collections
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.workflows.declared import Edge, Task
from kdqn_daemon.workflows.running import disk
from kdqn_daemon.workflows.running.journal import RunHistory


def edges(tasks: Sequence[Task], history: RunHistory) -> list[Edge]:
    """Raises KdqnError if an input is missing or stale, or if tasks would spoil a file."""
    writers, found = _Writers(tasks, history), []
    for task in tasks:
        for file in dict.fromkeys([*task.inputs, *task.reads]):
            path = history.directory / file
            paths = [path, *disk.below(path, history.folder)]
            sources = writers.of(path)
            for each in filter(os.path.islink, paths[1:]):
                sources |= writers.of(each)
            if own := sources.get(task.name):
                also = f", as {own!r}" * (own != file)
                raise KdqnError(f"task {task.name!r} both reads and writes {file!r}{also}")
            if not sources and not os.path.exists(path):
                problem = f"which no task writes, and which is not in {history.directory}"
                raise KdqnError(f"task {task.name!r} needs {file!r}, {problem}")
            for left in map(disk.real, paths):
                if history.is_as_made(left) and not writers.of(left):
                    raise KdqnError(
                        f"task {task.name!r} would read {left}, which an earlier run left and no "
                        "task writes now; delete it, or touch it to keep it as an input"
                    )
            found += [(source, task.name) for source in sources]
    return found


class _Writers:
    def __init__(self, tasks: Sequence[Task], history: RunHistory) -> None:
        # Each value maps a task to its name for the output.
        self._at: dict[object, dict[str, str]] = collections.defaultdict(dict)
        self._within: dict[Path, dict[str, str]] = collections.defaultdict(dict)
        for task in tasks:
            for file, place in history.places(task).items():
                if place.is_relative_to(history.folder) or history.folder.is_relative_to(place):
                    raise KdqnError(f"task {task.name!r} writes {file!r}, and so the run's records")
                # A task may have made its output as a hard link to its input.
                inodes = [] if history.may_have_made(task, place) else list(_inode(place))
                for other, name in self._overlapping(place, inodes).items():
                    if other != task.name:
                        clash = f"writes {file!r}, and task {other!r} writes {name!r}"
                        raise KdqnError(f"task {task.name!r} {clash}; that is the same file")
                for key in (place, *inodes):
                    self._at[key][task.name] = file
                for folder in place.parents:
                    self._within[folder][task.name] = file

    def of(self, path: Path) -> dict[str, str]:
        """Return the tasks on which what is found at a path depends."""
        found = self._overlapping(disk.real(path), list(_inode(path)))
        for link in disk.links_on(path):
            found |= self._overlapping(link, [])
        return found

    def _overlapping(self, place: Path, inodes: Sequence[object]) -> dict[str, str]:
        found = dict(self._within.get(place, {}))
        for key in (place, *place.parents, *inodes):
            found |= self._at.get(key, {})
        return found


def _inode(path: Path) -> Iterator[tuple[int, int]]:
    if os.path.isfile(path) and (found := path.stat()).st_nlink > 1:
        yield found.st_dev, found.st_ino
