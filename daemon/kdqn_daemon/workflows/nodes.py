"""The machines that a workflow runs on."""

import dataclasses
import math
from pathlib import Path

import numpy as np

from kdqn_daemon.files import tables

MIB = 2**20
DEFAULT_BANDWIDTH = 10.0  # MiB/s, as in the NNS paper
LEAST, MOST = 1e-6, 1e12  # for a speed or a bandwidth; they keep every figure finite


@dataclasses.dataclass(frozen=True)
class Node:
    name: str
    speed: float  # a task takes runtime / speed seconds
    bandwidth: float = DEFAULT_BANDWIDTH  # MiB/s; a transfer goes at the slower end's


def speed_of(cores: float) -> float:
    """The NNS paper's law of diminishing returns."""
    return math.log(cores + 1)


def read_nodes(path: Path | str, bandwidth: float = DEFAULT_BANDWIDTH) -> list[Node]:
    """Read node,cores[,speed][,bandwidth]. A speed replaces the one that the cores imply."""
    table = tables.read_table(path, ["node", "cores"])
    cores = table.numbers("cores", minimum=1)
    names = table.keys("node")
    if names[-1].lower().rstrip(":") in ("total", "sum") and cores[-1] == cores[:-1].sum():
        raise table.error(len(names) - 1, "node", "this row is a total, not a node; remove it")
    speeds = table.numbers("speed", minimum=LEAST, blank=math.nan)
    speeds = np.where(np.isnan(speeds), [speed_of(count) for count in cores], speeds)
    bandwidths = table.numbers("bandwidth", minimum=LEAST, blank=bandwidth)
    for column, values in (("speed", speeds), ("bandwidth", bandwidths)):
        table.require(values <= MOST, column, f"is above {MOST:g}")
    return list(map(Node, names, speeds.tolist(), bandwidths.tolist()))
