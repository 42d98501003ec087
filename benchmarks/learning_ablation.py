"""What the DQN and the tuning each add. It trains from random weights, with either and with both.

    python -m benchmarks.learning_ablation --fleet fleet.csv --trace trace.csv --out FOLDER

It writes a model for each part and seed, for kdqn replay to score.
"""

import argparse
import concurrent.futures
from pathlib import Path

import numpy as np

from kdqn_daemon.cli import case_arguments
from kdqn_daemon.learning import curriculum, dqn, tuning
from kdqn_daemon.learning.settings import Settings
from kdqn_daemon.placement.model import Model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    case_arguments.add_case(parser)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--effort", type=float, default=4)
    parser.add_argument("--generated", type=int, default=320)
    parser.add_argument("--steps", type=int, default=500, help="of tuning")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    steps = round(args.steps / args.effort)
    settings = Settings(effort=args.effort, generated=args.generated, steps=steps)
    case = case_arguments.read_case(args)
    pool = curriculum.Pool(curriculum.prepare(case, np.random.default_rng(0), settings)[0])
    args.out.mkdir(exist_ok=True)
    with concurrent.futures.ThreadPoolExecutor(settings.threads) as workers:
        for seed in range(args.seeds):
            start, random = Model.untrained(seed), np.random.default_rng(seed)
            alone = dqn.fit(start, pool, random, settings)
            alone.save(args.out / f"dqn-{seed}.npz")
            for name, model in {"both": alone, "tuning": start}.items():
                tuned = tuning.tune(model, pool, random, workers, settings)
                tuned.save(args.out / f"{name}-{seed}.npz")


if __name__ == "__main__":
    main()
