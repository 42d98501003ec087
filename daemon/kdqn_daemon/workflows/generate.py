"""Random workflows and nodes, for training, tests and benchmarks."""

import collections
import math

import numpy as np

from kdqn_daemon.workflows.graph import Workflow
from kdqn_daemon.workflows.nodes import DEFAULT_BANDWIDTH, MIB, Node, speed_of

NODE_COUNTS = (2, 3, 3, 4, 4, 4, 5, 6, 8, 8, 12, 16)
CORES = (1, 2, 4, 4, 8, 8, 16, 16, 32, 64)

Stage = list[list[int]]  # the parents of each of a stage's tasks


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def random_nodes(rng: np.random.Generator, count: int | None = None) -> list[Node]:
    """Servers of a few flavors; some sets also differ in hardware or in bandwidth."""
    count = count or int(rng.choice(NODE_COUNTS))
    cores = rng.choice(rng.choice(CORES, rng.integers(2, 7)), count)
    hardware = rng.lognormal(0, 0.4 * (rng.random() < 0.2), count)
    bandwidth = DEFAULT_BANDWIDTH * rng.lognormal(0, 0.7 * (rng.random() < 0.2), count)
    return [
        Node(f"n{i}", speed_of(cores[i]) * float(hardware[i]), float(bandwidth[i]))
        for i in range(count)
    ]


def random_workflow(rng: np.random.Generator, tasks: int) -> Workflow:
    """A workflow in stages. As in real ones, the tasks of a stage cost about the same."""
    shape = _pipelines if rng.random() < 0.75 else _layers
    stages = shape(rng, tasks)
    between_stages = rng.uniform(0.3, 2.0)
    transfer_share = log_uniform(rng, 0.002, 2.0)
    runtimes: list[float] = []
    parents: list[dict[int, float]] = []
    for stage in stages:
        # Wide stages tend to be the heavy ones; splitting and merging are cheap.
        seconds = 30 * rng.lognormal(0, between_stages) * min(len(stage), 4)
        size = 60 * transfer_share * DEFAULT_BANDWIDTH * MIB * rng.lognormal(0, 1.5)
        spread = log_uniform(rng, 0.03, 1.2)
        instant = rng.random() < 0.04
        for inputs in stage:
            runtimes.append(0.0 if instant else seconds * rng.lognormal(0, spread))
            sizes = size * rng.lognormal(0, spread, len(inputs)) / math.sqrt(len(inputs) or 1)
            parents.append(dict(zip(inputs, sizes.round().tolist(), strict=True)))
    return Workflow([f"t{i}" for i in range(tasks)], runtimes[:tasks], parents[:tasks])


def varied_workflow(rng: np.random.Generator, tasks: int) -> Workflow:
    """Also as science runs: samples differ in size all along their lanes, and files are small."""
    workflow = random_workflow(rng, tasks)
    unevenness = rng.uniform(0, 0.9) * (rng.random() < 0.6)
    shrink = log_uniform(rng, 0.01, 0.3) if rng.random() < 0.5 else 1
    children = collections.Counter(parent for inputs in workflow.parents for parent in inputs)
    scales: list[float] = []
    for inputs in workflow.parents:
        inherited = [scales[parent] for parent in inputs]
        is_new = not inputs or (len(inputs) == 1 and children[min(inputs)] > 2)
        scales.append(rng.lognormal(0, unevenness) if is_new else sum(inherited) / len(inherited))
    parents = [
        {p: size * shrink * scales[p] for p, size in each.items()} for each in workflow.parents
    ]
    return Workflow(workflow.tasks, np.multiply(workflow.runtimes, scales).tolist(), parents)


def _some(rng: np.random.Generator, tasks: list[int], most: int) -> list[int]:
    return sorted({tasks[i] for i in rng.integers(len(tasks), size=rng.integers(1, most + 1))})


def _layers(rng: np.random.Generator, tasks: int) -> list[Stage]:
    """Layers with random edges, some of which skip layers."""
    width, most = tasks ** rng.uniform(0.3, 0.8), int(rng.integers(1, 5))
    stages: list[Stage] = []
    pool: list[int] = []
    made = 0
    while made < tasks:
        count = max(1, round(width * rng.uniform(0.3, 1.7)))
        stages.append([_some(rng, pool, most) if pool else [] for _ in range(count)])
        pool = [task for task in pool if rng.random() < 0.3] + list(range(made, made + count))
        made += count
    return stages


def _pipelines(rng: np.random.Generator, tasks: int) -> list[Stage]:
    """Branches that scatter, map, pair up and gather, and mostly end in one merge."""
    closing = int(rng.integers(0, 4)) if tasks > 6 else 0
    width = max(2, round(tasks / rng.uniform(1.2, 7)))
    stages: list[Stage] = []
    layers: list[list[int]] = []
    made = 0

    def add(stage: Stage) -> None:
        nonlocal made
        stages.append(stage)
        layers.append(list(range(made, made + len(stage))))
        made += len(stage)

    while (room := tasks - closing - made) > 0:
        wide = min(room, max(2, round(width * rng.uniform(0.5, 1.2))))
        if not layers or rng.random() < 0.1:
            add([[] for _ in range(wide if rng.random() < 0.6 else 1)])
            continue
        last = layers[-1] if rng.random() < 0.85 else layers[rng.integers(len(layers))]
        step = rng.random()
        if len(last) <= max(1, width // 4) and step < 0.8:  # scatter
            stage = [[last[i * len(last) // wide]] for i in range(wide)]
        elif step < 0.5:  # map
            stage = [[task] for task in last]
        elif step < 0.65:  # pair up
            stage = [_some(rng, last, 3) for _ in range(wide)]
        else:  # gather
            groups = np.array_split(last, min(len(last), int(rng.choice([1, 1, 2, 3, 5]))))
            stage = [group.tolist() for group in groups]
        twins = [layer for layer in layers if len(layer) == len(stage) and layer is not last]
        if twins and rng.random() < 0.4:  # each also reads what its lane wrote earlier
            stage = [[*inputs, task] for inputs, task in zip(stage, twins[-1], strict=True)]
        add(stage[:room])
    for _ in range(closing):
        read = {task for stage in stages for inputs in stage for task in inputs}
        add([[task for task in range(made) if task not in read]])
    return stages
