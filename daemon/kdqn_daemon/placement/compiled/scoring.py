"""The model's score for a VM on each host, in one call."""

from typing import Any

import numpy as np

from kdqn_daemon.fleet.usage import Rows
from kdqn_daemon.placement import features
from kdqn_daemon.placement.compiled import describing, gathering
from kdqn_daemon.placement.compiled.jit import compiled, inline
from kdqn_daemon.placement.features import Summary, Vm
from kdqn_daemon.placement.table import Table

_context, _describe, _gather = inline(features.context), describing.describe, gathering.gather
CONTEXT = len(features.CONTEXT)
_SCORER = "Tuple((f4[::1], f4[:, ::1], f4[:, ::1], f4[::1], f4[::1]))"


@compiled(f"(f4[:, ::1], f4[::1], {_SCORER})")
def apply(inputs: Table, context: Table, scorer: Any) -> Table:
    """scorer has the fields of a model's Scorer."""
    linear, hidden, by_context, bias, output = scorer
    sums, scores = np.dot(hidden, inputs), np.zeros(inputs.shape[1], np.float32)
    for row in range(len(linear)):
        weight = linear[row]
        for host in range(len(scores)):
            scores[host] += weight * inputs[row, host]
    for unit in range(len(output)):
        offset, weight = bias[unit], output[unit]
        for number in range(len(context)):
            offset += by_context[unit, number] * context[number]
        for host in range(len(scores)):
            scores[host] += weight * max(sums[unit, host] + offset, np.float32(0))
    return scores


@compiled(f"({gathering.SOURCES}, intp[::1], {describing.REQUEST}, {_SCORER})")
def score(sources: Any, rows: Rows, request: Any, scorer: Any) -> tuple[Table, Table, Table]:
    """Return the scores, the inputs and the context."""
    inputs, context = _describe(_gather(sources, rows), request), np.empty(CONTEXT, np.float32)
    for number, value in enumerate(_context(Vm(*request[0]), Summary(*request[1]))):
        context[number] = value
    return apply(inputs, context, scorer), inputs, context
