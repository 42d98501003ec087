"""A run's folder: what has finished, how long it took, and each task's log."""

import contextlib
import fcntl
import hashlib
import json
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.workflows.declared import Task
from kdqn_daemon.workflows.graph import Workflow
from kdqn_daemon.workflows.runtimes import Runtimes

VERSION = 1
LONGEST_LOG_NAME = 200


class Journal:
    """A line of JSON when a task starts, and one when it finishes. The last about a task counts."""

    def __init__(self, directory: Path, folder: Path, stream: IO[str]) -> None:
        self.directory, self.folder, self._stream = directory, folder, stream
        self.runtimes: Runtimes = {}
        self._last: dict[str, tuple[int, str]] = {}  # its place in the journal, and its signature
        stream.seek(0)
        lines = stream.readlines()
        for number, line in enumerate(lines):
            with contextlib.suppress(ValueError, KeyError, TypeError):  # cut short by a crash
                self._take(number, json.loads(line))
        if lines and not lines[-1].endswith("\n"):
            stream.write("\n")

    def _take(self, number: int, entry: dict[str, Any]) -> None:
        if entry["version"] != VERSION:
            raise KdqnError(f"{self.folder} is from a later release; upgrade nova-kdqn")
        self._last[entry["task"]] = number, entry.get("signature", "")
        if "runtime" in entry:
            self.runtimes[entry["task"]] = float(entry["runtime"])

    def signature(self, task: Task) -> str:
        """It changes with the command, and with the size or time of any input."""
        files = [self.directory / file for file in task.reads if file not in task.writes]
        states = [
            file.exists() and (file.stat().st_size, file.stat().st_mtime_ns) for file in files
        ]
        described = json.dumps([task.command, task.streams, list(task.writes), states])
        return hashlib.sha256(described.encode()).hexdigest()[:16]

    def finished(self, tasks: Sequence[Task], workflow: Workflow) -> set[int]:
        """The tasks whose results still hold: unchanged, there, and newer than their parents'."""
        places: dict[int, int] = {}
        for index in workflow.parents_first():
            task = tasks[index]
            place, signature = self._last.get(task.name, (0, ""))
            if (
                signature == self.signature(task)
                and all(places.get(parent, place) < place for parent in workflow.parents[index])
                and all((self.directory / file).exists() for file in task.writes)
            ):
                places[index] = place
        return set(places)

    def note(self, task: Task, **facts: Any) -> None:
        entry = {"version": VERSION, "task": task.name, **facts}
        self._stream.write(json.dumps(entry) + "\n")
        self._stream.flush()
        self._take(0, entry)

    def log(self, task: Task) -> Path:
        name = urllib.parse.quote(task.name, safe="")
        if len(name) > LONGEST_LOG_NAME:
            name = name[:LONGEST_LOG_NAME] + hashlib.sha256(name.encode()).hexdigest()[:16]
        return self.folder / "logs" / f"{name}.log"


@contextlib.contextmanager
def opened(directory: Path, name: str) -> Iterator[Journal]:
    """Raises KdqnError if the folder cannot be written, or another run is using it."""
    folder = directory / f"{name}.run"
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(exist_ok=True)
            (folder / "logs").mkdir(exist_ok=True)
            stream = stack.enter_context(open(folder / "journal.jsonl", "a+", errors="replace"))
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise KdqnError(f"Another run is using {folder}") from None
        except OSError as error:
            raise KdqnError(f"Cannot write {folder}: {error.strerror}") from error
        yield Journal(directory, folder, stream)
