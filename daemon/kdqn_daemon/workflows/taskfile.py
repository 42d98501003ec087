"""Our own YAML: tasks with their commands, inputs and outputs."""

import os
from typing import Annotated

import yaml
from pydantic import AfterValidator, BeforeValidator, Field

from kdqn_daemon.files import documents
from kdqn_daemon.files.documents import Fault, Number, Section, Text, Texts
from kdqn_daemon.workflows.declared import Edge, Task, edges_by_file


def _words(node: yaml.Node) -> list[str]:
    if not isinstance(node, yaml.SequenceNode) or not node.value:
        raise Fault("must be a list such as [sort, -u, names.txt], since no shell splits it")
    return list(map(documents.verbatim, node.value))


def _same_spelling(files: list[str]) -> list[str]:
    return list(map(os.path.normpath, files))


File = Annotated[Text, AfterValidator(os.path.normpath)]
Files = Annotated[Texts, AfterValidator(_same_spelling)]


class _Task(Section):
    command: Annotated[list[str], BeforeValidator(_words)]
    inputs: Files = Field(default_factory=list)
    outputs: Files = Field(default_factory=list)
    stdin: File = ""
    stdout: File = ""
    after: Texts = Field(default_factory=list)
    runtime: Number | None = None

    def declared(self, name: str) -> Task:
        return Task(
            name,
            self.runtime,
            dict.fromkeys(filter(None, [*self.inputs, self.stdin]), 0),
            dict.fromkeys(filter(None, [*self.outputs, self.stdout]), 0),
            os.path.basename(self.command[0]),
            self.command,
            {stream: file for stream in ("stdin", "stdout") if (file := getattr(self, stream))},
        )


class _File(documents.Top):
    tasks: documents.Mapping[_Task]


def parse(document: documents.Document) -> tuple[list[Task], list[Edge]]:
    entries = document.check(_File).tasks
    tasks = [entry.declared(name) for name, entry in entries.items()]
    writers: dict[str, str] = {}
    for task in tasks:
        for file in task.writes:
            if file in task.reads:  # a second try would start from what the first one left
                raise document.error(f"both reads and writes {file!r}", "tasks", task.name)
            if (other := writers.setdefault(file, task.name)) != task.name:
                raise document.error(f"writes {file!r}, as {other} does", "tasks", task.name)
    stated = [(parent, name) for name, entry in entries.items() for parent in entry.after]
    return tasks, stated + edges_by_file(tasks)
