"""Read workflow files of any format."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import text
from kdqn_daemon.workflows import dax, declared, graph, runtimes, wfformat
from kdqn_daemon.workflows.declared import Edge, Task

LOG = logging.getLogger(__name__)

MAX_BYTES = 128 * 2**20
MAX_YAML_BYTES = 8 * 2**20  # YAML is far slower to parse


@contextlib.contextmanager
def naming(path: Path | str) -> Iterator[None]:
    try:
        yield
    except KdqnError as error:
        raise KdqnError(f"{path}: {error}") from error


def name_of(path: Path | str) -> str:
    return Path(str(path).removesuffix(".gz")).stem


def read_tasks(path: Path | str) -> tuple[list[Task], list[Edge]]:
    """The content tells the format. A bad file raises KdqnError."""
    body = text.read_text(path, MAX_BYTES)
    with naming(path):
        if not (content := body.strip()):
            raise KdqnError("the file is empty")
        if content.startswith(("<", "{", "[")):
            return (dax if content.startswith("<") else wfformat).parse(content)
        if len(body) > MAX_YAML_BYTES:
            raise KdqnError(f"larger than the limit for YAML, {MAX_YAML_BYTES >> 20} MiB")
    return _parse_yaml(body, path)


def _parse_yaml(body: str, path: Path | str) -> tuple[list[Task], list[Edge]]:
    # pydantic takes a while to load, and the other formats do without it.
    from kdqn_daemon.files.documents import Document
    from kdqn_daemon.workflows import pegasus, taskfile

    document = Document(body, path)
    if document.has("pegasus") or document.has("jobs"):
        return pegasus.parse(document)
    if document.has("tasks") or document.has("version"):
        return taskfile.parse(document)
    formats = "Pegasus DAX (XML), WfFormat (JSON), nor YAML with `jobs` or `tasks`"
    raise KdqnError(f"{path}: neither {formats}")


def read_workflow(path: Path | str, known: runtimes.Runtimes | None = None) -> graph.Workflow:
    """Runtimes that are known replace the file's own. Odd figures get one warning."""
    tasks, edges = read_tasks(path)
    with naming(path):
        if known:
            runtimes.apply(known, tasks, name_of(path))
        workflow, oddities = declared.link(tasks, edges)
    if oddities:
        LOG.warning("%s has odd figures (%s)", path, "; ".join(oddities))
    return workflow


def read_workflows(
    paths: Sequence[Path | str], known: runtimes.Runtimes | None = None
) -> graph.Workflow:
    """Read workflows that will share nodes, each named after its file."""
    return graph.merge([(name_of(path), read_workflow(path, known)) for path in paths])
