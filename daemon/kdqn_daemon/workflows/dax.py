"""Pegasus DAX, versions 2 and 3."""

from xml.etree.ElementTree import Element, ParseError

import defusedxml
import defusedxml.ElementTree

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.workflows.declared import Edge, Task, figure


def parse(body: str) -> tuple[list[Task], list[Edge]]:
    try:
        root = defusedxml.ElementTree.fromstring(body)
    except defusedxml.DefusedXmlException:
        raise KdqnError("XML entities are not allowed") from None
    except (ParseError, ValueError) as error:
        raise KdqnError(f"broken XML: {error}") from error
    if _tag(root) != "adag":
        raise KdqnError(f"not a Pegasus DAX: its root is <{_tag(root)}>, not <adag>")
    if any(_tag(element) in ("dax", "dag") for element in root):
        raise KdqnError("it includes sub-workflows; expand them into jobs first")
    edges = [
        (_required(parent, "ref"), _required(child, "ref"))
        for child in root.iterfind("{*}child")
        for parent in child.iterfind("{*}parent")
    ]
    return [_task(job) for job in root.iterfind("{*}job")], edges


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _required(element: Element, *names: str) -> str:
    for name in names:
        if value := element.get(name, "").strip():
            return value
    raise KdqnError(f"a <{_tag(element)}> has no {names[0]}")


def _task(job: Element) -> Task:
    name = _required(job, "id")  # a job's name is that of its program, and repeats
    runtime = job.get("runtime") or job.findtext("{*}profile[@key='runtime']")
    task = Task(name, figure(runtime, f"the runtime of {name!r}"), {}, {}, job.get("name", ""))
    for use in job.iterfind("{*}uses"):
        file, direction = _required(use, "file", "name"), use.get("link", "").lower()
        size = use.get("size") or use.findtext("{*}metadata[@key='size']")
        size_bytes = figure(size, f"the size of {file!r}")
        if direction in ("input", "inout"):
            task.reads[file] = size_bytes
        if direction in ("output", "inout"):
            task.writes[file] = size_bytes
    return task
