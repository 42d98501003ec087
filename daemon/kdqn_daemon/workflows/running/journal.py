"""A run's folder: what has finished, what it wrote, how long it took, and each task's log."""

import contextlib
import fcntl
import functools
import hashlib
import json
import os
import urllib.parse
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.workflows import schedule
from kdqn_daemon.workflows.declared import Task
from kdqn_daemon.workflows.graph import Workflow
from kdqn_daemon.workflows.running import disk
from kdqn_daemon.workflows.running.disk import State
from kdqn_daemon.workflows.runtimes import Runtimes
from kdqn_daemon.workflows.schedule import Slot

VERSION = 1
LONGEST_LOG_NAME = 200


class RunHistory:
    """What earlier runs did. The last entry about a task counts."""

    def __init__(self, directory: Path, name: str) -> None:
        self.directory, self.folder = directory, directory / f"{name}.run"
        self.runtimes: Runtimes = {}
        self.made: dict[Path, State] = {}  # what tasks created, and did not merely change
        self._written: dict[Path, State] = {}
        self._unlisted: set[str] = set()  # tasks whose last result does not list its files
        self._last: dict[str, dict[str, Any]] = {}
        self._entries = 0

    def _take(self, entry: dict[str, Any]) -> None:
        if entry["version"] != VERSION:
            raise KdqnError(f"{self.folder} is from a later release; upgrade nova-kdqn")
        name, files = entry["task"], self._files(entry)
        self._entries += 1
        self._last[name] = entry | {"number": self._entries}
        if "runtime" in entry:
            self.runtimes[name] = float(entry["runtime"])
            (self._unlisted.discard if "files" in entry else self._unlisted.add)(name)
        self._written |= files
        self.made |= files
        for file in entry.get("found", []):
            self.made.pop(self._path(file), None)

    def _path(self, stored: str) -> Path:
        return Path(os.path.normpath(self.directory / stored))

    def _files(self, entry: Mapping[str, Any]) -> dict[Path, State]:
        return {self._path(file): State(*state) for file, state in entry.get("files", {}).items()}

    def is_as_made(self, path: Path) -> bool:
        made = self.made.get(path)
        return bool(made and not made.is_folder and made.has_content_of(disk.state(path)))

    def may_have_made(self, task: Task, path: Path) -> bool:
        written = self._written.get(path)
        return task.name in self._unlisted or bool(
            written and written.has_content_of(disk.state(path))
        )

    def places(self, task: Task) -> dict[str, Path]:
        """Where each output really lies. A link is followed, unless the link is the output."""
        places = {}
        for file in task.outputs:
            place = disk.location(self.directory / file)
            is_own = file not in task.streams.values() and self.may_have_made(task, place)
            if not disk.is_device(self.directory / file):
                places[file] = place if is_own else disk.real(place)
        return places

    def signatures(self, task: Task) -> dict[str, str]:
        """They change with the command, its script, and the size or time of any input."""
        states = [self._described(self.directory / file) for file in task.inputs]
        # A script is the first word, or follows its interpreter.
        words = [self.directory / word for word in task.command[:2]]
        scripts = {disk.real(word) for word in words if os.path.isfile(word)}
        scripts -= {disk.real(self.directory / file) for file in [*task.writes, *task.outputs]}
        return {
            "signature": _digest([task.command, task.streams, list(task.writes), states]),
            "script": _digest(list(map(_size_and_time, sorted(scripts)))),
        }

    def _described(self, path: Path) -> object:
        if not os.path.isdir(path):
            return _size_and_time(path)
        return [
            (str(each.relative_to(path)), os.path.isdir(each) or _size_and_time(each))
            for each in disk.below(path, self.folder)
        ]

    def finished(self, tasks: Sequence[Task], workflow: Workflow) -> set[int]:
        """The tasks whose results still hold: unchanged, there, and newer than their parents'."""
        edited = {
            disk.real(self.directory / file)
            for task in tasks
            for file in task.reads.keys() & task.writes.keys()  # Pegasus's inout
        }
        numbers: dict[int, int] = {}
        for index in workflow.parents_first():
            task = tasks[index]
            entry = self._last.get(task.name, {})
            number = entry.get("number", 0)
            if (
                "signature" in entry
                and all(numbers.get(parent, number) < number for parent in workflow.parents[index])
                and all(entry.get(key, now) == now for key, now in self.signatures(task).items())
                and all(os.path.exists(self.directory / file) for file in task.writes)
                and all(
                    path in edited or state.has_content_of(disk.state(path))
                    for path, state in self._files(entry).items()
                )
            ):
                numbers[index] = number
        return set(numbers)

    def slots(self, names: Collection[str]) -> list[Slot]:
        """When those finished tasks ran. An entry may leave that to schedule.csv."""
        entries = [self._last[name] for name in names]
        slots = [Slot(e["task"], e["node"], e["start"], e["end"]) for e in entries if "end" in e]
        untimed = {entry["task"] for entry in entries if "end" not in entry}
        if untimed:
            with contextlib.suppress(KdqnError):  # it may be gone, or have no rows
                listed = schedule.read_schedule(self.folder / "schedule.csv")
                slots += [slot for slot in listed if slot.task in untimed]
        return sorted(slots, key=lambda slot: slot.end)

    def file_name(self, task: Task) -> str:
        name = urllib.parse.quote(task.name, safe="")
        if len(name) > LONGEST_LOG_NAME:
            name = name[:LONGEST_LOG_NAME] + _digest(name)
        return name

    def log(self, task: Task) -> Path:
        return self.folder / "logs" / f"{self.file_name(task)}.log"


class Journal(RunHistory):
    """A line of JSON when a task starts, and one when it finishes."""

    def __init__(self, directory: Path, name: str, stream: IO[bytes]) -> None:
        super().__init__(directory, name)
        self._stream = stream
        stream.seek(0)
        content = stream.read()
        for line in content.splitlines():
            with contextlib.suppress(ValueError, KeyError, TypeError):  # cut short by a crash
                self._take(json.loads(line))
        if content and not content.endswith(b"\n"):
            self._append(b"\n")

    def note_start(self, task: Task) -> None:
        self._note(task)

    def note_end(
        self, task: Task, files: Mapping[Path, State], found: Collection[Path], **facts: Any
    ) -> None:
        """files is what the task wrote. Those in found were there before, and are the user's."""
        stored = {path: os.path.relpath(path, self.directory) for path in files}
        listed = {stored[path]: state for path, state in files.items()}
        self._note(task, **facts, files=listed, found=[stored[e] for e in files if e in found])

    def _note(self, task: Task, **facts: Any) -> None:
        entry = {"version": VERSION, "task": task.name, **facts}
        self._append(json.dumps(entry).encode() + b"\n")
        self._take(entry)

    def _append(self, data: bytes) -> None:
        with disk.naming(self.folder / "journal.jsonl"):
            while data:
                data = data[self._stream.write(data) :]


def _size_and_time(path: Path) -> tuple[int, int] | bool:
    try:
        found = path.stat()
    except OSError:
        return False
    return found.st_size, found.st_mtime_ns


def _digest(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@contextlib.contextmanager
def opened(directory: Path, name: str) -> Iterator[Journal]:
    """Raises KdqnError if the folder cannot be written, or another run is using it."""
    folder = directory / f"{name}.run"
    with contextlib.ExitStack() as stack:
        with disk.naming(folder):
            folder.mkdir(0o700, exist_ok=True)
            # What is inside is as open as the folder, which its owner may have shared.
            mode = folder.stat().st_mode & 0o777
            (folder / "logs").mkdir(mode, exist_ok=True)
            opener = functools.partial(os.open, mode=mode & 0o666)
            stream = stack.enter_context(open(folder / "journal.jsonl", "a+b", 0, opener=opener))
            try:
                fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise KdqnError(f"Another run is using {folder}") from None
        yield Journal(directory, name, stream)
