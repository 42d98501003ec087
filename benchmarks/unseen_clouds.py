"""Whether any strategy buys its gain with rejections, on made-up clouds that no model has seen.

python -m benchmarks.unseen_clouds [--model FILE] [--first SEED] [--clouds COUNT]
"""

import argparse
import dataclasses

import numpy as np

from kdqn_daemon import progress
from kdqn_daemon.learning import curriculum, episodes, judge
from kdqn_daemon.learning.compiled import kernel
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation import replay, rules, varied
from kdqn_daemon.simulation.cases import REJECTED, Case, objects
from kdqn_daemon.simulation.metrics import Metrics

RIVALS = "nova-default", "first-fit"
MARGIN = 0.25  # points of rejected vCPUs
OWN_METRIC = {"energy": "kwh", "cost": "cost", "load": "imbalance", "sla": "starved_pct"}


def cloud(seed: int) -> Case:
    case = varied.generate(seed)
    case = dataclasses.replace(case, trace=case.trace.take(slice(curriculum.MOST_VMS))).shuffled(0)
    if case.takeover is None:
        return case
    # The rivals must take over the very hosts that the kernel spreads the earlier VMs on.
    rows = kernel.run(episodes.prepare(case), Model.untrained(0), "auto").placed
    hosts = objects(["" if row == REJECTED else case.fleet[row].name for row in rows])
    return dataclasses.replace(case, trace=dataclasses.replace(case.trace, host=hosts))


def by_rivals(case: Case) -> dict[str, Metrics]:
    return {name: replay.replay(case, rules.Fixed(case, name)).metrics for name in RIVALS}


def by_strategies(episode: episodes.Episode, model: Model) -> dict[str, Metrics]:
    return {s: kernel.run(episode, model, s).metrics for s in judge.PURPOSES}


def show(results: list[dict[str, Metrics]]) -> None:
    def column(name: str, metric: str = "rejected_pct") -> np.ndarray:
        return np.array([getattr(result[name], metric) for result in results])

    rivals = np.array([column(name) for name in RIVALS])
    print("policy        rejected %  within of either  of both  own metric over stock, first-fit")
    for name in (*RIVALS, *judge.PURPOSES):
        is_within, metric = column(name) <= rivals + MARGIN, OWN_METRIC.get(name, "rejected_pct")
        ratios = [column(name, metric).sum() / column(rival, metric).sum() for rival in RIVALS]
        counts = f"{is_within.any(axis=0).sum():17} {is_within.all(axis=0).sum():8}"
        print(f"{name:13} {column(name).mean():10.2f} {counts}  {metric}", np.round(ratios, 3))
    ours = np.array([column(name) for name in judge.PURPOSES]).max(axis=0)
    print("every strategy within:", (ours <= rivals.max(axis=0) + MARGIN).sum(), "of", len(ours))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--first", type=int, default=12000)
    parser.add_argument("--clouds", type=int, default=100)
    args = parser.parse_args()
    model, results = Model.load(args.model), []
    for seed in progress.track(range(args.first, args.first + args.clouds), "clouds"):
        case = cloud(seed)
        results.append(by_rivals(case) | by_strategies(episodes.prepare(case), model))
    show(results)


if __name__ == "__main__":
    main()
