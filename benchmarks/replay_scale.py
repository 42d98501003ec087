"""Replay's time for each candidate host, and its memory for each VM, at one and ten times a case.

python -m benchmarks.replay_scale --fleet fleet.csv --trace trace.csv
"""

import argparse
import multiprocessing
import resource
import time

from benchmarks.placement_ablation import multiplied
from kdqn_daemon.cli import case_arguments
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation import replay


class _Counting(replay.Learned):
    candidates = 0

    def choose(self, server: replay.Server, fitting: replay.Indexes, now: float) -> int:
        self.candidates += len(fitting)
        return super().choose(server, fitting, now)


def measure(args: argparse.Namespace, copies: int) -> None:
    case = multiplied(case_arguments.read_case(args), copies)
    policy, began = _Counting(case, Model.load(args.model), "auto"), time.process_time()
    replay.replay(case, policy)
    seconds, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"{len(case.fleet)} hosts, {len(case.trace)} VMs: {seconds:.0f} s, "
        f"{1e6 * seconds / policy.candidates:.2f} us a candidate, "
        f"{peak / len(case.trace):.2f} kB of peak memory a VM"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    case_arguments.add_case(parser)
    for size in (1, 10):
        process = multiprocessing.Process(target=measure, args=(parser.parse_args(), size))
        process.start()
        process.join()
