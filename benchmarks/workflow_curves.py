"""Learning curves as the NNS paper made them: from an untrained start, on the training workflows.

    python -m benchmarks.workflow_curves --small FILE... --medium FILE... --chart curves.png

Each agent is trained once on each set, on the paper's four nodes.
"""

import argparse
import logging
import statistics
from pathlib import Path

import numpy as np
import threadpoolctl
from matplotlib.figure import Figure

from kdqn_daemon.workflows import curriculum, network, nns, nns_training, training
from kdqn_daemon.workflows.heft import heft
from kdqn_daemon.workflows.kernels.types import makespan
from kdqn_daemon.workflows.nodes import Node, speed_of
from kdqn_daemon.workflows.reading import read_workflow

NODES = [Node(f"r{i}", speed_of(cores)) for i, cores in enumerate([4, 8, 8, 16], 1)]


def learn(paths: list[Path], episodes: int, seed: int) -> dict[str, list[curriculum.Point]]:
    """Return each agent's curve, and print each workflow's seconds before and after."""
    problems = curriculum.Curriculum([read_workflow(path) for path in paths], NODES)
    exam = problems.exam()
    seconds = {
        "worst time": [nns.worst_time(problem) for problem in exam],
        "HEFT": [makespan(heft(problem)) for problem in exam],
    }
    agents = {
        "NNS": (nns_training.train(problems.draw, len(NODES), episodes, seed), nns.schedule),
        "network": (
            training.train(problems.draw, episodes, seed, training.FOR_FEW_WORKFLOWS),
            network.schedule,
        ),
    }
    curves: dict[str, list[curriculum.Point]] = {name: [] for name in agents}
    for name, (run, schedule) in agents.items():
        for point, model in curriculum.learning_curve(run, episodes, exam, schedule):
            curves[name].append(point)
            when = "after" if point.episodes else "before"
            seconds[f"{name} {when}"] = [makespan(schedule(problem, model)) for problem in exam]
    print(" " * 16 + "".join(f"{name:>16}" for name in seconds))
    for path, *row in zip(paths, *seconds.values(), strict=True):
        print(f"{path.stem:16}" + "".join(f"{value:16.1f}" for value in row))
    for start in ("worst time", "NNS before"):
        gain = statistics.mean(np.divide(seconds[start], seconds["NNS after"]) - 1)
        print(f"Mean of {start} / NNS after - 1: {gain:.1%}")
    print("Over HEFT:", {name: round(curve[-1].over_heft, 3) for name, curve in curves.items()})
    return curves


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--small", nargs="+", type=Path, required=True)
    parser.add_argument("--medium", nargs="+", type=Path, required=True)
    parser.add_argument("--chart", required=True)
    parser.add_argument("--episodes", type=int, default=6000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    threadpoolctl.threadpool_limits(1)
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    sets = {"Small workflows": args.small, "Medium workflows": args.medium}
    for axes, (title, paths) in zip(figure.subplots(1, 2), sets.items(), strict=True):
        for name, curve in learn(paths, args.episodes, args.seed).items():
            axes.plot(*zip(*curve, strict=True), marker=".", label=name)
        axes.axhline(1, color="black", ls="--", lw=1, label="HEFT")
        axes.set(title=title, xlabel="episodes", ylabel="makespan / HEFT's")
        axes.legend(frameon=False)
    figure.savefig(args.chart, dpi=100)


if __name__ == "__main__":
    main()
