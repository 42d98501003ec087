"""Asks Nova's own interpreter what it can load."""

import dataclasses
import json
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kdqn_daemon.doctor.lines import Lines

PROBE = Path(__file__).with_name("probe.py")
TIMEOUT_SECONDS = 120


class Entry(NamedTuple):
    """What came of one entry of available_filters or weight_classes."""

    classes: list[str]  # each with its module
    multipliers: dict[str, float]
    whole_list: list[str]  # the names of the filters that do not judge each host by itself
    error: str


@dataclasses.dataclass(frozen=True)
class Answer:
    python: str
    error: str  # why Nova was not loaded, which leaves filters and weighers empty
    ran: bool = False
    plugin: tuple[str, int] | None = None  # its release and its protocol
    filters: dict[str, Entry] = dataclasses.field(default_factory=dict)
    weighers: dict[str, Entry] = dataclasses.field(default_factory=dict)


def find() -> str:
    """The interpreter that runs nova-scheduler, as far as its first line tells."""
    if script := shutil.which("nova-scheduler"):
        with open(script, errors="replace") as stream:
            words = stream.readline(1024).removeprefix("#!").split()
        return next((word for word in words if "python" in Path(word).name), sys.executable)
    return sys.executable


def ask(python: str, files: Sequence[Path], lines: Lines) -> Answer:
    question = {"files": [file.read_text() for file in files], **lines._asdict()}
    try:
        done = subprocess.run(
            [python, "-c", PROBE.read_text()],
            input=json.dumps(question),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIMEOUT_SECONDS,
        )
        found = json.loads(done.stdout.rstrip().rpartition("\n")[2])
    except OSError as error:
        return Answer(python, error.strerror or str(error))
    except subprocess.TimeoutExpired:
        return Answer(python, f"no answer in {TIMEOUT_SECONDS} s")
    except ValueError:
        return Answer(python, done.stderr.rstrip().rpartition("\n")[2] or "no answer")
    return Answer(
        python,
        found["error"],
        ran=True,
        plugin=found["plugin"],
        filters={path: Entry(**entry) for path, entry in found["filters"].items()},
        weighers={path: Entry(**entry) for path, entry in found["weighers"].items()},
    )
