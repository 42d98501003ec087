"""Read workflow files of either format."""

import logging
from collections.abc import Sequence
from pathlib import Path

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import text
from kdqn_daemon.workflows import dax, declared, graph, wfformat

LOG = logging.getLogger(__name__)

MAX_BYTES = 128 * 2**20


def read_workflow(path: Path | str) -> graph.Workflow:
    """The content tells the format. Odd figures get one warning; a bad file raises KdqnError."""
    body = text.read_text(path, MAX_BYTES).strip()
    try:
        if not body:
            raise KdqnError("the file is empty")
        if not body.startswith(("<", "{", "[")):
            raise KdqnError("neither Pegasus DAX (XML) nor WfFormat (JSON)")
        parse = dax.parse if body.startswith("<") else wfformat.parse
        workflow, oddities = declared.link(*parse(body))
    except KdqnError as error:
        raise KdqnError(f"{path}: {error}") from error
    if oddities:
        LOG.warning("%s has odd figures (%s)", path, "; ".join(oddities))
    return workflow


def read_workflows(paths: Sequence[Path | str]) -> graph.Workflow:
    """Read workflows that will share nodes, each named after its file."""
    names = [Path(str(path).removesuffix(".gz")).stem for path in paths]
    return graph.merge(list(zip(names, map(read_workflow, paths), strict=True)))
