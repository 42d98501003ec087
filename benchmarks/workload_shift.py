"""A cloud whose workload changes: a daemon that goes on learning, against the shipped model.

    python -m benchmarks.workload_shift [--effort E] [--seeds N] [--hosts N]
    python -m benchmarks.workload_shift --fleet fleet.csv --trace trace.csv

New tenants come, with their own flavors, lifetimes and CPU use: made-up ones, or those of a trace.
The daemon's own gate runs as that history grows, and both models are then replayed on the days
after its last run.
"""

import argparse
from typing import NamedTuple

import numpy as np

from kdqn_daemon.cli import case_arguments
from kdqn_daemon.learning import promotion
from kdqn_daemon.learning.settings import Settings
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation import past, workload
from kdqn_daemon.simulation.cases import Case

DAY = 86400
TRAINING_DAYS = (4, 8)  # after the shift
LAST_DAY = 12


class Result(NamedTuple):
    promotions: int
    gain: float  # the first model's loss less the learner's, on days that neither has seen


def made_up(seed: int, hosts: int) -> Case:
    return workload.generate(2000 + seed, hosts=hosts, days=LAST_DAY, load=1, overcommit=4)


def run(first: Model, cloud: Case, seed: int, effort: float) -> Result:
    settings = Settings(seed=seed, effort=effort)
    serving, promotions = first, 0
    for day in TRAINING_DAYS:
        history = past.as_known_at(cloud, day * DAY)
        challenge = promotion.challenge(history, serving, settings)
        if challenge.verdict.won:
            serving, promotions = challenge.candidate, promotions + 1
    if not promotions:
        return Result(0, 0.0)
    # One replay is mostly luck, so this takes the gate's many.
    gains = promotion.gains_over(serving, first, cloud, TRAINING_DAYS[-1] * DAY)
    return Result(promotions, float(gains.mean()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    case_arguments.add_case(parser)
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--hosts", type=int, default=12)
    parser.add_argument("--seeds", type=int, default=5)
    args, gains = parser.parse_args(), []
    for seed in range(args.seeds):
        is_given = args.trace or args.export
        cloud = case_arguments.read_case(args) if is_given else made_up(seed, args.hosts)
        result = run(Model.load(args.model), cloud, seed, args.effort)
        promoted = f"{result.promotions} of {len(TRAINING_DAYS)} promoted"
        print(f"seed {seed}: {promoted}, gain {result.gain:+.3f}", flush=True)
        gains.append(result.gain)
    print(f"mean gain {np.mean(gains):+.3f}")


if __name__ == "__main__":
    main()
