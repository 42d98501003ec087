"""Several replays of one case, on several cores, behind one progress bar."""

import concurrent.futures
import functools
import importlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, MutableSequence
from typing import Any, NamedTuple

from kdqn_daemon import progress
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.placement.goals import Goal
from kdqn_daemon.placement.model import Model
from kdqn_daemon.power.limits import Limits
from kdqn_daemon.simulation import moving, replay, rules
from kdqn_daemon.simulation.cases import Case
from kdqn_daemon.simulation.replay import Outcome

MOST_PROCESSES = 4  # each needs a replay's memory
FEW_VMS = 3000  # a replay of these is over before a process has started


class Run(NamedTuple):
    policy: str | Goal  # a strategy, or one of rules.RULES
    moves_per_day: int = 0
    power: Limits | None = None
    seed: int | None = None  # shuffles the hosts

    @property
    def effort(self) -> int:
        """About how long it takes, beside the others."""
        return (
            1 + (self.policy not in rules.RULES) + bool(self.moves_per_day) + 2 * bool(self.power)
        )

    def play(self, case: Case, model: Model, tell: Callable[[int], object]) -> Outcome:
        case = case if self.seed is None else case.shuffled(self.seed)
        if isinstance(self.policy, str) and self.policy in rules.RULES:
            return replay.replay(case, rules.Fixed(case, self.policy), tell)
        policy = replay.Learned(case, model, self.policy)
        mover = moving.rebalancer(policy.lifecycle, self.policy, self.moves_per_day)
        return replay.replay(case, policy, tell, mover, self.power)


def play(case: Case, model: Model, wanted: Iterable[Run]) -> dict[Run, Outcome]:
    runs = sorted(dict.fromkeys(wanted), key=lambda run: -run.effort)
    processes = min(len(runs), os.cpu_count() or 1, MOST_PROCESSES)
    with progress.bar("Replaying", len(case.trace) * sum(run.effort for run in runs)) as bar:

        def show(done: Iterable[int]) -> None:
            bar.update(sum(run.effort * vms for run, vms in zip(runs, done, strict=True)) - bar.n)

        if processes > 1 and len(case.trace) > FEW_VMS:
            return dict(zip(runs, _side_by_side(case, model, runs, processes, show), strict=True))
        done = [0] * len(runs)

        def tell(number: int, vms: int) -> None:
            done[number] = vms
            show(done)

        return {
            run: run.play(case, model, functools.partial(tell, n)) for n, run in enumerate(runs)
        }


def _side_by_side(
    case: Case, model: Model, runs: list[Run], processes: int, show: Callable[[Iterable[int]], None]
) -> list[Outcome]:
    importlib.import_module("kdqn_daemon.placement.compiled")  # once, for all the processes
    done: Any = multiprocessing.RawArray("q", len(runs))
    shared = case, model, done
    with concurrent.futures.ProcessPoolExecutor(
        processes, initializer=_begin, initargs=shared
    ) as pool:
        futures = [pool.submit(_play, number, run) for number, run in enumerate(runs)]
        while concurrent.futures.wait(futures, timeout=0.2).not_done:
            show(done)
    try:
        return [future.result() for future in futures]
    except concurrent.futures.BrokenExecutor:
        raise KdqnError("A replay was killed, perhaps for lack of memory") from None


_shared: tuple[Case, Model, MutableSequence[int]]  # in the other processes


def _begin(case: Case, model: Model, done: MutableSequence[int]) -> None:
    global _shared
    _shared = case, model, done
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # no traceback
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _play(number: int, run: Run) -> Outcome:
    case, model, done = _shared
    return run.play(case, model, functools.partial(done.__setitem__, number))
