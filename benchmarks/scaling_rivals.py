"""The autoscaler beside its rivals, each tuned to leave as much demand unserved as it does.

python -m benchmarks.scaling_rivals [LOAD.csv ...]

With no file it uses generated loads, of another seed than the defaults were chosen on. The first
week is not scored. A cell is idle capacity as a share of demand, and resizes a day.
"""

import functools
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks import scaling_loads
from kdqn_daemon.scaling import recorded, replay, rivals
from kdqn_daemon.scaling.policy import Policy
from kdqn_daemon.scaling.series import WEEK, Series

POLICY = Policy()
SETTINGS = [0.15, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 1.0, 1.1, 1.25]


def grey_steps(band: float, step_out: float, step_in: float) -> Callable[[Series, float], Series]:
    def run(demand: Series, high: float) -> Series:
        steps = {
            "step_above": high,
            "step_below": band * high,
            "step_out": step_out,
            "step_in": step_in,
        }
        return replay.replay(demand, Policy(forecaster="grey", planner="step", **steps)).sizes

    return run


RIVALS = {
    "Heat alarms": functools.partial(rivals.alarms, policy=POLICY),
    "HPA, 5 min": functools.partial(rivals.hpa, policy=POLICY, window=5),
    "HPA, 30 min": functools.partial(rivals.hpa, policy=POLICY, window=30),
    "GM(1,1), steps": grey_steps(0.6, 1.3, 0.9),
    "GM(1,1), fine steps": grey_steps(0.9, 1.05, 0.95),
}


def figures(demand: Series, sizes: Series) -> list[float]:
    return list(replay.measure(demand, sizes, POLICY.boot_minutes, skip=WEEK).values())


def cell(paid: float, resizes: float) -> str:
    return f"{paid - 1:.1%}, {resizes:.0f}"


def tuned(rival: Callable[[Series, float], Series], demand: Series, unserved: float) -> str:
    """Interpolate between the two settings on either side of that unserved share."""
    runs = np.array(sorted(figures(demand, rival(demand, each)) for each in SETTINGS))
    if not runs[0, 0] <= unserved <= runs[-1, 0]:
        return "out of reach"
    shares = np.log(runs[:, 0] + 1e-6)
    return cell(*(np.interp(np.log(unserved), shares, runs[:, column]) for column in (1, 2)))


def main(paths: list[str]) -> None:
    loads = {Path(path).name.split(".")[0]: recorded.read_load(path).demand for path in paths}
    print("| Load | Unserved | kdqn |", " | ".join(RIVALS), "| Replay |")
    for name, demand in (loads or scaling_loads.generate(seed=7)).items():
        began = time.process_time()
        unserved, *ours = figures(demand, replay.replay(demand, POLICY).sizes)
        seconds = time.process_time() - began
        cells = [cell(*ours), *(tuned(rival, demand, unserved) for rival in RIVALS.values())]
        print(
            f"| {name} | {unserved:.2f}% |", " | ".join(cells), f"| {seconds:.1f} s |", flush=True
        )


if __name__ == "__main__":
    main(sys.argv[1:])
