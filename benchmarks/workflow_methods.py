"""Each workflow scheduler's makespan over HEFT's, as a geometric mean.

    python -m benchmarks.workflow_methods --nodes nodes.csv FOLDER...
    python -m benchmarks.workflow_methods --generated 16

A folder holds DAX or WfFormat files. Generated workflows come with generated nodes.
"""

import argparse
import functools
import logging
import statistics
import time
from pathlib import Path

import numpy as np
import threadpoolctl

from kdqn_daemon.workflows import generate, network, nns, planner
from kdqn_daemon.workflows.bounds import lower_bound
from kdqn_daemon.workflows.heft import heft
from kdqn_daemon.workflows.kernels import backlog, lookahead
from kdqn_daemon.workflows.kernels.types import Problem, Weights, makespan
from kdqn_daemon.workflows.nodes import read_nodes
from kdqn_daemon.workflows.problem import pose
from kdqn_daemon.workflows.reading import read_workflow
from kdqn_daemon.workflows.search import search

SEED = 31_415  # used for neither training nor tuning
RANK_BEHIND, ENDS_LATER = 6, 16  # places among the network's inputs


def lookahead_rule() -> Weights:
    """The strongest fixed rule that we know: the best lookahead, and among equals as HEFT does."""
    first = np.zeros((lookahead.FEATURES, 1), np.float32)
    first[backlog.BACKLOG_END], first[[RANK_BEHIND, ENDS_LATER]] = 1000, 1
    zero, one = np.zeros(1, np.float32), np.ones(1, np.float32)
    return Weights(first, zero, one[None], zero, -one)


def report(group: str, problems: list[Problem], effort: float, seed: int) -> None:
    methods = {
        "nns": planner.scheduler("nns"),
        "lookahead rule": functools.partial(network.schedule, weights=lookahead_rule()),
        "network": planner.scheduler("network"),
        "search from HEFT": functools.partial(search, weights=None, effort=effort, seed=seed),
        "default": planner.scheduler("default", effort=effort, seed=seed),
    }
    if any(len(problem.speed) != nns.PAPER_NODES for problem in problems):
        del methods["nns"]
    search(problems[0], None, effort=0.001)  # keep loading the kernels out of the times
    methods["network"](problems[0])
    rivals = np.array([makespan(heft(problem)) for problem in problems])
    print(f"{f'{group} ({len(problems)})':20}    mean   worst   CPU s")
    for name, schedule in methods.items():
        began = time.process_time()
        ratios = [makespan(schedule(problem)) for problem in problems] / rivals
        seconds = (time.process_time() - began) / len(problems)
        mean = statistics.geometric_mean(ratios)
        print(f"  {name:18}{mean:8.4f}{ratios.max():8.4f}{seconds:8.2f}", flush=True)
    bounds = [lower_bound(problem) for problem in problems] / rivals
    print(f"  {'lower bound':18}{statistics.geometric_mean(bounds):8.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--nodes")
    parser.add_argument("--generated", type=int, default=0, metavar="COUNT")
    parser.add_argument("--effort", type=float, default=1, help="of the searches")
    parser.add_argument("--seed", type=int, default=0, help="of the searches")
    args = parser.parse_args()
    if args.folders and not args.nodes:
        parser.error("folders need --nodes")
    logging.disable(logging.WARNING)
    threadpoolctl.threadpool_limits(1)
    for folder in args.folders:
        nodes = read_nodes(args.nodes)
        problems = [pose(read_workflow(path), nodes) for path in sorted(folder.iterdir())]
        report(folder.name, problems, args.effort, args.seed)
    if args.generated:
        rng = np.random.default_rng(SEED)
        sizes = np.geomspace(20, 1000, args.generated).astype(int)
        problems = [
            pose(generate.random_workflow(rng, size), generate.random_nodes(rng)) for size in sizes
        ]
        report("generated", problems, args.effort, args.seed)


if __name__ == "__main__":
    main()
