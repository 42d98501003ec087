"""The daemon's latency while its trainer runs, against its latency at rest.

    python -m benchmarks.latency_in_training

The trainer is paused and resumed in turn, so that both halves meet the same background noise.
"""

import socket
import time

import numpy as np
import psutil

from benchmarks import scheduler_speed
from kdqn_daemon import conf
from kdqn_daemon.simulation import workload
from kdqn_daemon.store.database import Database
from tests import histories
from tools import daemon_process

HOSTS = 1000
ROUNDS = 20
REQUESTS = 100  # in each half of a round
PAUSE_SECONDS = 0.01  # between requests, in which the trainer takes the core back
# The daemon learns only with a cloud. Nothing answers here, so its polls fail and back off.
OPTIONS = """
[cloud]
auth_type = none
endpoint = http://127.0.0.1:{port}
[learning]
interval_hours = 0.001
effort = 20
"""


def give_history(daemon: daemon_process.Daemon) -> None:
    fleet = workload.fleet_of(scheduler_speed.KINDS, HOSTS)
    sizes = [(1, 2048, 10), (2, 4096, 20), (8, 32768, 80)]
    with Database(conf.load([f"--config-file={daemon.config}"]), migrate=True).writing() as store:
        histories.store(store, histories.lives(10_000, 7, time.time(), sizes), fleet)


def find_trainer(daemon: daemon_process.Daemon) -> psutil.Process | None:
    family = psutil.Process(daemon.process.pid).children(recursive=True)
    return next((each for each in family if "kdqn_daemon.trainer.main" in each.cmdline()), None)


def main() -> None:
    states = scheduler_speed.half_full_hosts(HOSTS)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with daemon_process.running(OPTIONS.format(port=unused.getsockname()[1])) as daemon:
            daemon_process.wait_for(lambda: "leader" in daemon.call("status")["notes"], "a leader")
            give_history(daemon)
            trainer = daemon_process.wait_for(lambda: find_trainer(daemon), "the trainer")
            daemon_process.wait_for(lambda: trainer.cpu_times().user > 10, "training", 3600)
            began, used = time.monotonic(), trainer.cpu_times().user
            times: dict[str, list[float]] = {"at rest": [], "in training": []}
            for _ in range(ROUNDS):
                for half, switch in zip(times, (trainer.suspend, trainer.resume), strict=True):
                    switch()
                    for _ in range(REQUESTS):
                        time.sleep(PAUSE_SECONDS)
                        times[half] += scheduler_speed.round_trips(daemon.socket_path, states, 1)
            share = (trainer.cpu_times().user - used) / (time.monotonic() - began) * 2
    for half, milliseconds in times.items():
        p50, p99 = np.percentile(milliseconds, [50, 99])
        print(f"{half:12} p50 {p50:.2f} ms, p99 {p99:.2f} ms, over {len(milliseconds)} requests")
    rest, training = (np.percentile(each, 99) for each in times.values())
    print(f"p99 in training is {training / rest:.2f} of that at rest")
    print(f"The trainer used {share:.0%} of a core while it was let run")


if __name__ == "__main__":
    main()
