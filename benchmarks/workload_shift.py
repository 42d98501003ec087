"""A cloud whose workload changes: a daemon that goes on learning, against its frozen first model.

    python -m benchmarks.workload_shift [--effort E] [--seeds N] [--hosts N]

The first model is trained on one made-up cloud. Then other tenants come, with other flavors,
lifetimes and CPU use. The daemon's own gate runs as that history grows, and both models are then
replayed on the days after its last run.
"""

import argparse
from typing import NamedTuple

from kdqn_daemon.learning import promotion, train, validation
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation import past, workload

DAY = 86400
TRAINING_DAYS = (4, 8)  # after the shift
LAST_DAY = 12


class Result(NamedTuple):
    promotions: int
    gain: float  # the frozen model's loss less the learner's, on days that neither has seen


def run(start: Model, seed: int, effort: float, hosts: int) -> Result:
    settings = train.Settings(seed=seed, effort=effort, threads=1)
    before = workload.generate(1000 + seed, hosts=hosts, days=4, load=0.7)
    after = workload.generate(2000 + seed, hosts=hosts, days=LAST_DAY, load=1, overcommit=4)
    frozen = serving = train.train(before, start, settings).model
    promotions = 0
    for day in TRAINING_DAYS:
        challenge = promotion.challenge(
            past.as_known_at(after, day * DAY), serving, "auto", settings
        )
        if challenge.verdict.won:
            serving, promotions = challenge.candidate, promotions + 1
    losses = [
        validation.judge(model, after, TRAINING_DAYS[-1] * DAY) for model in (frozen, serving)
    ]
    return Result(promotions, losses[0] - losses[1])


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--effort", type=float, default=0.02)
    parser.add_argument("--hosts", type=int, default=12)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    for name, start in [
        ("random weights", Model.untrained(0)),
        ("the shipped model", Model.load()),
    ]:
        for seed in range(args.seeds):
            result = run(start, seed, args.effort, args.hosts)
            print(
                f"first model from {name}, seed {seed}: {result.promotions} of "
                f"{len(TRAINING_DAYS)} promoted, gain {result.gain:+.3f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
