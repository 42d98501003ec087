"""What goal feedback and clustering each add, by taking them away.

python -m benchmarks.placement_ablation --fleet fleet.csv --trace trace.csv PART [STRATEGY ...]
"""

import argparse
import dataclasses
import itertools
import time

from kdqn_daemon.cli import case_arguments
from kdqn_daemon.learning import episodes
from kdqn_daemon.learning.compiled import kernel
from kdqn_daemon.placement.goals import AUTO_GOALS, SAVING_GOAL, STRATEGY_GOALS
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation import metrics, replay, workload
from kdqn_daemon.simulation.cases import Case, Trace

NARROW = 512  # a search width below every fleet here


def show(label: str, result: metrics.Metrics) -> None:
    print(f"{label:34}", dict(zip(result._fields, result.rounded(), strict=True)), flush=True)


def feedback(case: Case, model: Model, strategies: list[str]) -> None:
    episode = episodes.prepare(case)
    for state, goal in ({"saving": SAVING_GOAL} | AUTO_GOALS).items():
        show(f"held at {state}", kernel.run(episode, model, goal).metrics)
    show("auto", replay.replay(case, replay.Learned(case, model, "auto")).metrics)


def multiplied(case: Case, copies: int) -> Case:
    """Return that many times the hosts and the VMs, each copy a little later than the last."""
    traces = [
        dataclasses.replace(
            case.trace,
            names=case.trace.names + f"-{copy}",
            start=case.trace.start + 1000 * copy,
            end=case.trace.end + 1000 * copy,
        )
        for copy in range(copies)
    ]
    fleet = workload.fleet_of(case.fleet, copies * len(case.fleet))
    return Case(fleet, Trace.merged(traces), case.usage)


def clustering(case: Case, model: Model, strategies: list[str]) -> None:
    """On many times the hosts, and the first VMs of as many times the trace."""
    for copies, vms in ((10, 30_000), (50, 3000)):
        large = multiplied(dataclasses.replace(case, trace=case.trace.take(slice(vms))), copies)
        large = dataclasses.replace(large, trace=large.trace.take(slice(vms)))
        widths = {"narrowed": NARROW, "every host": len(large.fleet)}
        for strategy, (label, width) in itertools.product(strategies, widths.items()):
            policy, began = replay.Learned(large, model, strategy, width), time.process_time()
            result = replay.replay(large, policy).metrics
            each = 1000 * (time.process_time() - began) / vms
            show(f"{len(large.fleet)} hosts, {strategy}, {label}, {each:.2f} ms a VM", result)


def main() -> None:
    parts = {part.__name__: part for part in (feedback, clustering)}
    parser = argparse.ArgumentParser(description=__doc__)
    case_arguments.add_case(parser)
    parser.add_argument("part", choices=parts)
    parser.add_argument("strategies", nargs="*", default=list(STRATEGY_GOALS))
    args = parser.parse_args()
    case = case_arguments.read_case(args).shuffled(0)
    parts[args.part](case, Model.load(args.model), args.strategies)


if __name__ == "__main__":
    main()
