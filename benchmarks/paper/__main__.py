"""Runs the experiment, prints its tables and draws its four plots."""

import argparse
import dataclasses
import functools
import time
from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure

from benchmarks.paper import searches, setting
from kdqn_daemon.files import text
from kdqn_daemon.learning import dqn, episodes
from kdqn_daemon.learning.curriculum import Pool
from kdqn_daemon.learning.settings import Settings
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation import replay, workload
from kdqn_daemon.simulation.cases import REJECTED, Case, Indexes, Trace

HOSTS = (50, 100, 150, 200)
OVERLOAD = 1.15  # requested vCPUs over the fleet's
FAILURES = 10  # "most VMs placed" counts up to this many
THREE_OBJECTIVES = Goal(performance=1 / 3, utilisation=1 / 3, balance=1 / 3)
NARROW, EVERY_HOST = 64, 10**9


def filling_case(requests: Trace, hosts: int) -> Case:
    fleet = workload.fleet_of(setting.KINDS, hosts)
    wanted = OVERLOAD * sum(host.size.vcpus for host in fleet)
    trace = requests.take(slice(int(np.searchsorted(requests.size[:, 0].cumsum(), wanted))))
    return Case(fleet, dataclasses.replace(trace, end=np.full(len(trace), np.inf)))


def most_placed(placed: Indexes) -> int:
    failed = placed == REJECTED
    return int((~failed & (failed.cumsum() < FAILURES)).sum())


class _Timed(replay.Learned):
    seconds = 0.0

    def choose(self, *arguments: object) -> int:
        began = time.process_time()
        host = super().choose(*arguments)
        self.seconds += time.process_time() - began
        return host


def learned(model: Model, strategy: str | Goal, width: int, case: Case) -> tuple[Indexes, float]:
    policy = _Timed(case, model, strategy, width)
    return replay.replay(case, policy).placed, policy.seconds


def searched(name: str, tuning: searches.Tuning, case: Case) -> tuple[Indexes, float]:
    began = time.process_time()
    return searches.fill(name, tuning, case.trace.size, case.capacity), time.process_time() - began


def make_methods(practice: Trace) -> dict[str, Callable[[Case], tuple[Indexes, float]]]:
    """The rivals are tuned or trained on unscored requests. Ours is the shipped model."""
    methods = {
        "kdqn": functools.partial(learned, Model.load(), "auto", NARROW),
        "kdqn, no clustering": functools.partial(learned, Model.load(), "auto", EVERY_HOST),
    }
    prepared = [episodes.prepare(setting.busy_case(practice, hosts)) for hosts in HOSTS]
    random = np.random.default_rng(0)
    single = dqn.fit(
        Model.untrained(0), Pool(prepared), random, Settings(), lambda _: THREE_OBJECTIVES
    )
    methods["single-reward DQN"] = functools.partial(learned, single, THREE_OBJECTIVES, EVERY_HOST)
    case = filling_case(practice, HOSTS[0])
    for name in searches.ALGORITHMS:
        scores = {tuning: most_placed(searched(name, tuning, case)[0]) for tuning in searches.GRID}
        tuning = max(scores, key=scores.__getitem__)
        print(f"{name}: {tuning}")
        methods[name] = functools.partial(searched, name, tuning)
    return methods


def plot_objectives(axes: object, requests: Trace) -> None:
    case = setting.busy_case(requests, HOSTS[-1])
    policy = replay.Learned(case, Model.load(), "auto", NARROW)
    outcome = replay.replay(case, policy)
    hours = (np.array(outcome.times) - outcome.times[0]) / 3600
    tick = np.searchsorted(outcome.times, case.trace.start)
    asked = np.bincount(tick, minlength=len(hours))[: len(hours)]
    refused = np.bincount(tick, outcome.placed == REJECTED, len(hours))[: len(hours)]
    axes.plot(hours, 1 - refused / np.maximum(asked, 1), label="VM performance")
    axes.plot(
        hours, [s.allocated / max(s.powered, 1) for s in outcome.samples], label="utilisation"
    )
    axes.plot(hours, [1 - 2 * sample.imbalance for sample in outcome.samples], label="balance")
    axes.step(hours, [g.utilisation for g in policy.goals], "k:", label="goal: utilisation")
    axes.set(title="Objectives under goal feedback", xlabel="hours", ylim=(0, 1.05))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", help="the Alibaba 2017 jobs.csv of CloudSimPy")
    parser.add_argument("--plot", default="out/paper.png")
    args = parser.parse_args()
    requests = setting.read_requests(args.jobs)
    third = len(requests) // 3
    practice, scored = requests.take(slice(third)), requests.take(slice(third, None))

    figure = Figure(figsize=(11, 7.5), layout="constrained")
    (objectives, success), (most, seconds) = figure.subplots(2, 2)
    plot_objectives(objectives, scored)
    for name, method in make_methods(practice).items():
        runs = [method(filling_case(scored, hosts)) for hosts in HOSTS]
        counts = [most_placed(placed) for placed, _ in runs]
        times = [1000 * spent / len(placed) for placed, spent in runs]
        accepted = runs[-1][0] != REJECTED
        asked = np.arange(1, len(accepted) + 1)
        success.plot(asked, accepted.cumsum() / asked, label=name)
        most.plot(HOSTS, counts, "o-", label=name)
        seconds.semilogy(HOSTS, times, "o-", label=name)
        print(f"{name:20} success {accepted.mean():.3f}  most placed {counts}  {times[-1]:.3f} ms")
    success.set(
        title=f"Success rate on {HOSTS[-1]} hosts", xlabel="requests", xlim=(len(asked) / 2, None)
    )
    most.set(title=f"VMs placed before {FAILURES} failures", xlabel="hosts")
    seconds.set(title="Placement time", xlabel="hosts", ylabel="CPU ms for each request")
    for axes in figure.axes:
        axes.legend()
    with text.replacing(args.plot) as scratch:
        figure.savefig(scratch, dpi=80)


if __name__ == "__main__":
    main()
