"""WfCommons WfFormat: 1.5 and later, and the single task list of the versions before."""

import json
from typing import Any

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.workflows.declared import Edge, Task, figure

Json = dict[str, Any]


def parse(body: str) -> tuple[list[Task], list[Edge]]:
    try:
        document = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise KdqnError(f"broken JSON: {error}") from error
    if not isinstance(document, dict) or not isinstance(document.get("workflow"), dict):
        raise KdqnError('not WfFormat: it has no "workflow" object')
    workflow = document["workflow"]
    if "specification" in workflow:
        entries = _objects(workflow["specification"], "tasks")
        tasks = _split_tasks(entries, workflow)
    else:
        entries = _objects(workflow, "tasks" if "tasks" in workflow else "jobs")
        tasks = [_whole_task(entry) for entry in entries]
    edges = []
    for task, entry in zip(tasks, entries, strict=True):
        edges += [(parent, task.name) for parent in _names(entry, "parents")]
        edges += [(task.name, child) for child in _names(entry, "children")]
    return tasks, edges


def _split_tasks(entries: list[Json], workflow: Json) -> list[Task]:
    sizes = {
        _name(file.get("id")): figure(file.get("sizeInBytes"), f"the size of {file['id']!r}")
        for file in _objects(workflow["specification"], "files")
    }
    runtimes = {
        _name(run.get("id")): figure(run.get("runtimeInSeconds"), f"the runtime of {run['id']!r}")
        for run in _objects(workflow.get("execution") or {}, "tasks")
    }
    return [
        Task(
            name := _name(entry.get("id")),
            runtimes.get(name),
            {file: sizes.get(file) for file in _names(entry, "inputFiles")},
            {file: sizes.get(file) for file in _names(entry, "outputFiles")},
        )
        for entry in entries
    ]


def _whole_task(entry: Json) -> Task:
    name = _name(entry.get("name"))  # before 1.5, edges go by name
    runtime = entry.get("runtimeInSeconds", entry.get("runtime"))
    task = Task(name, figure(runtime, f"the runtime of {name!r}"), {}, {})
    for file in _objects(entry, "files"):
        file_name = _name(file.get("name"))
        if "size" in file and "sizeInBytes" not in file:
            # The schema said KB, and the published traces held bytes.
            raise KdqnError("file sizes before WfFormat 1.4 have no certain unit; migrate the file")
        files = task.reads if file.get("link") == "input" else task.writes
        files[file_name] = figure(file.get("sizeInBytes"), f"the size of {file_name!r}")
    return task


def _list(holder: object, key: str) -> list[Any]:
    if not isinstance(holder, dict):
        raise KdqnError(f'not WfFormat: expected an object with "{key}", not {holder!r:.40}')
    items = holder.get(key)
    if not isinstance(items, list | None):
        raise KdqnError(f'not WfFormat: "{key}" is {items!r:.40}, not a list')
    return items or []


def _objects(holder: object, key: str) -> list[Json]:
    items = _list(holder, key)
    if not all(isinstance(item, dict) for item in items):
        raise KdqnError(f'not WfFormat: "{key}" must be a list of objects')
    return items


def _names(holder: Json, key: str) -> list[str]:
    return [_name(item) for item in _list(holder, key)]


def _name(value: object) -> str:
    if not isinstance(value, str | int) or not str(value).strip():
        raise KdqnError(f"a task or a file has {value!r:.40} for its id")
    return str(value).strip().encode(errors="replace").decode()  # JSON allows lone surrogates
