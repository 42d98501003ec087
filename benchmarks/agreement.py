"""Does a trace sent through Nova's handlers and the socket give the simulator's choices?

python -m benchmarks.agreement --fleet fleet.csv --trace trace.csv --vms 5000
"""

import argparse
import dataclasses

from kdqn_daemon.cli import case_arguments
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation import replay
from kdqn_daemon.simulation.cases import Case
from tools import daemon_thread, nova_handlers


def differing_choices(case: Case, strategy: str) -> int:
    simulated = replay.replay(case, replay.Learned(case, Model.load(), strategy))
    with daemon_thread.running(strategy=strategy) as daemon:
        real = replay.replay(case, nova_handlers.ThroughNova(case, daemon))
    return int((real.placed != simulated.placed).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    case_arguments.add_case(parser)
    parser.add_argument("--vms", type=int, default=5000)
    args = parser.parse_args()
    case = case_arguments.read_case(args)
    case = dataclasses.replace(case, trace=case.trace.take(slice(args.vms)))
    print(f"{differing_choices(case, 'auto')} of {len(case.trace)} choices differ")


if __name__ == "__main__":
    main()
