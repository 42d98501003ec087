"""One try of a task, after which its outputs are either all new or as they were.

What earlier runs made is put aside first, so that none of it can pass for a new result. What the
user put there stays, and counts only if the command changes it. Standard output goes to a scratch
file. All that is needed to undo a try is on disk, so the next run can undo one that was killed.
"""

import contextlib
import fcntl
import json
import logging
import os
import secrets
import shutil
import stat
import time
from collections.abc import Iterable
from pathlib import Path

from kdqn_daemon.files import text
from kdqn_daemon.workflows.declared import Task
from kdqn_daemon.workflows.running import disk
from kdqn_daemon.workflows.running.command import Job
from kdqn_daemon.workflows.running.disk import State
from kdqn_daemon.workflows.running.journal import RunHistory

LOG = logging.getLogger(__name__)
STOP_SECONDS = 10  # for a cancelled command to end; a worker that is cut off never hears of it
CLAIM, PLAN = "claim", "undo.json"


class Attempt:
    """Every method raises OSError. It ends with finish and discard, or else with undo."""

    def __init__(self, task: Task, history: RunHistory) -> None:
        self._task, self._history = task, history
        self.signatures = history.signatures(task)
        self._folder = history.folder / "attempts" / secrets.token_hex(8)
        places = history.places(task)
        self._scratch = {
            places[file]: self._folder / stream
            for stream, file in task.streams.items()
            if stream != "stdin" and file in places
        }
        self._places = places
        self._direct = {file: place for file, place in places.items() if place not in self._scratch}
        present = dict.fromkeys(p for place in self._direct.values() for p in disk.tree(place))
        self._aside = [path for path in present if path in history.made]
        self._before = {path: _identity(path) for path in present if path not in history.made}
        streams = (path for path in self._scratch if path.exists() and path not in history.made)
        self.found = {*self._before, *streams}

    def begin(self) -> Job:
        task, history = self._task, self._history
        self._folder.mkdir(parents=True)
        lists = {"places": self._direct.values(), "found": self._before, "aside": self._aside}
        plan = {
            key: [os.path.relpath(path, history.directory) for path in paths]
            for key, paths in lists.items()
        }
        (self._folder / PLAN).write_text(json.dumps(plan))
        for number, path in reversed(list(enumerate(self._aside))):
            _move(path, self._folder / str(number))
        for place in self._places.values():
            place.parent.mkdir(parents=True, exist_ok=True)
        streams = {
            stream: file if stream == "stdin" else str(self._scratch_for(file))
            for stream, file in task.streams.items()
        }
        paths = history.directory, history.log(task), self._folder / CLAIM
        return Job(task.command, streams, *map(str, paths))

    def _scratch_for(self, file: str) -> Path | str:
        return self._scratch[self._places[file]] if file in self._places else file

    def fault(self) -> str:
        """Return what is wrong with the outputs of a command that reported success."""
        for file, place in self._direct.items():
            if not os.path.exists(place):
                return f"did not write {file!r}"
            # A folder that the user made may rightly stay empty.
            is_empty = os.path.isdir(place) and not os.listdir(place)
            if not is_empty and not self._changed(disk.tree(place)):
                return f"did not write {file!r}, which is left from before"
        return ""

    def _changed(self, paths: Iterable[Path]) -> list[Path]:
        return [path for path in paths if self._before.get(path) != _identity(path)]

    def finish(self) -> dict[Path, State]:
        """Put the results in place, and return them."""
        for place, scratch in self._scratch.items():
            if (
                place in self._history.made
                and not self._history.is_as_made(place)
                and place.is_file()
            ):
                shutil.copy2(place, self._keeping(place))
            with text.replacing(place, private=False) as beside:
                shutil.move(scratch, beside)
        written = [
            path for place in self._direct.values() for path in self._changed(disk.tree(place))
        ]
        files = {path: state for path in [*written, *self._scratch] if (state := disk.state(path))}
        for number, path in enumerate(self._aside):
            made, old = self._history.made[path], disk.state(self._folder / str(number))
            if old and not made.has_content_of(old):
                shutil.move(self._folder / str(number), self._keeping(path))
            if old and old.mode != made.mode and path in files and not path.is_symlink():
                is_alike = stat.S_IFMT(old.mode) == stat.S_IFMT(files[path].mode)
                path.chmod(old.mode if is_alike else files[path].mode)  # the user's choice lasts
        return files

    def _keeping(self, path: Path) -> Path:
        kept = self._history.folder / "kept" / f"{secrets.token_hex(4)}-{path.name}"
        kept.parent.mkdir(exist_ok=True)
        LOG.warning("%s was changed after its task wrote it. That version is now %s", path, kept)
        return kept

    def discard(self) -> None:
        (self._folder / PLAN).unlink()
        shutil.rmtree(self._folder, ignore_errors=True)

    def undo(self) -> None:
        """What the command wrote takes the place of what its last failure left."""
        leftovers = self._history.log(self._task).with_suffix(".failed")
        shutil.rmtree(leftovers, ignore_errors=True)
        _undo(self._folder, self._history.directory, leftovers)


def undo_all(history: RunHistory) -> None:
    """Undo what a killed run left. The user may have worked there since, so nothing is deleted."""
    for folder in history.folder.glob("attempts/*"):
        kept = history.folder / "kept" / folder.name
        _undo(folder, history.directory, kept)
        if kept.exists():
            LOG.warning("What an unfinished task had written is now in %s", kept)


def _undo(folder: Path, directory: Path, leftovers: Path) -> None:
    try:
        plan = json.loads((folder / PLAN).read_text())
    except (FileNotFoundError, ValueError):  # nothing had been touched, or all was done
        shutil.rmtree(folder, ignore_errors=True)
        return
    places, found, aside = (
        [Path(os.path.normpath(directory / each)) for each in plan[key]]
        for key in ("places", "found", "aside")
    )
    _wait_for_the_command(folder / CLAIM)
    copies = {path: folder / str(number) for number, path in enumerate(aside)}
    staying = {*found, *(path for path, copy in copies.items() if not os.path.lexists(copy))}
    for place in places:
        for path in reversed([each for each in disk.tree(place) if each not in staying]):
            _move(path, leftovers / path.relative_to(place.parent))
    for stream in (folder / "stdout", folder / "stderr"):
        if stream.exists() and stream.stat().st_size:
            _move(stream, leftovers / stream.name)
    for path, copy in copies.items():
        if os.path.lexists(copy):
            _move(copy, path)
    (folder / PLAN).unlink()
    shutil.rmtree(folder, ignore_errors=True)


def _wait_for_the_command(claim: Path) -> None:
    """Once the claim exists no worker starts the command, and one that has done so locks it."""
    deadline = time.monotonic() + STOP_SECONDS
    with open(claim, "a") as file:
        while time.monotonic() < deadline:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            time.sleep(0.05)


def _move(source: Path, target: Path) -> None:
    """Move one entry. A folder stays if something is still in it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_symlink() or not source.is_dir():
        shutil.move(source, target)
    elif not os.listdir(source):
        target.mkdir(exist_ok=True)
        shutil.copymode(source, target)
        source.rmdir()


def _identity(path: Path) -> object:
    """It changes with any write, even one that keeps the size and the time, as cp -p does."""
    if os.path.isdir(path) and not os.path.islink(path):
        return "folder"
    found = [path.lstat(), *([path.stat()] if os.path.exists(path) else [])]
    return [(each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in found]
