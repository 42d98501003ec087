"""The loop that carries out a workflow: start tasks, hear of their ends, and plan again."""

import collections
import logging
import shutil
import time
from collections.abc import Sequence

import tqdm

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.workflows.declared import Task
from kdqn_daemon.workflows.nodes import Node, speed_of
from kdqn_daemon.workflows.running import disk
from kdqn_daemon.workflows.running.attempts import Attempt
from kdqn_daemon.workflows.running.cluster import Cluster, Worker
from kdqn_daemon.workflows.running.command import REPEATED, Job
from kdqn_daemon.workflows.running.dispatcher import Dispatcher
from kdqn_daemon.workflows.running.journal import Journal
from kdqn_daemon.workflows.schedule import Slot

LOG = logging.getLogger(__name__)
TICK_SECONDS = 0.1
ROLL_CALL_SECONDS = 1
NO_WORKER_SECONDS = 60
PLANNING_SHARE = 0.1  # of the time, at most, goes to plans for drift
MOST_LOSSES = 3  # of workers under one task, which may be what kills them


class Run:
    """Without nodes, every worker is used. With them, only the workers that have their names.

    resumed_at is when the last skipped task ended, on the journal's clock.
    """

    def __init__(
        self,
        tasks: Sequence[Task],
        dispatcher: Dispatcher,
        journal: Journal,
        nodes: Sequence[Node],
        retries: int,
        resumed_at: float = 0,
    ) -> None:
        self._tasks, self._dispatcher, self._journal = tasks, dispatcher, journal
        self._listed, self._retries = {node.name: node for node in nodes}, retries
        self._workers: dict[str, Worker] = {}
        self._speeds: dict[str, float] = {}
        self._attempts: dict[str, Attempt] = {}  # by node
        self._resumed_at = resumed_at
        self._failures, self._losses = collections.Counter[int](), collections.Counter[int]()
        self._began = self._staffed_at = self._next_roll_call = self._next_plan = 0.0
        self.first_plan: list[Slot] = []
        self.slots: list[Slot] = []  # the tasks that finished
        self.faults: list[str] = []
        self.plans = 0

    def _now(self) -> float:
        return time.monotonic() - self._began

    def carry_out(self, cluster: Cluster) -> None:
        """Return when no task can run any more. Raises KdqnError if the cluster is lost."""
        dispatcher, self._began = self._dispatcher, time.monotonic()
        with tqdm.tqdm(total=dispatcher.left, unit="task", disable=None, leave=False) as bar:
            while dispatcher.left:
                if self._now() >= self._next_roll_call:
                    self._call_the_roll(cluster)
                if self._workers and dispatcher.left:
                    self._plan_if_needed()
                    for task, node in dispatcher.starts(self._now()):
                        cluster.start(node, self._workers[node], self._job(task, node))
                if ended := cluster.wait(TICK_SECONDS):
                    self._hear(*ended, bar)

    def _call_the_roll(self, cluster: Cluster) -> None:
        found, is_first = cluster.workers(), not self._next_roll_call
        present = {name: each for name, each in found.items() if name in (self._listed or found)}
        if is_first and (absent := sorted(self._listed.keys() - present)):
            LOG.warning("No Dask worker is named %s, so far", ", ".join(map(repr, absent)))
        for name, worker in self._workers.items():
            if present.get(name) != worker:
                LOG.warning("Lost the worker %r", name)
                cluster.forget(name)
                if name in self._dispatcher.running:
                    self._fail(name, "lost its worker", self._losses, MOST_LOSSES - 1)
        nodes = [self._listed.get(n) or Node(n, speed_of(w.threads)) for n, w in present.items()]
        self._dispatcher.set_nodes(nodes)
        self._workers, self._speeds = present, {node.name: node.speed for node in nodes}
        self._next_roll_call = self._now() + ROLL_CALL_SECONDS
        if present:
            self._staffed_at = self._now()
        elif self._now() - self._staffed_at > NO_WORKER_SECONDS or (is_first and found):
            others = f"; it has {', '.join(map(repr, sorted(found)[:10]))}" if found else ""
            raise KdqnError(f"The Dask scheduler at {cluster.address} has no worker to use{others}")

    def _plan_if_needed(self) -> None:
        dispatcher, now = self._dispatcher, self._now()
        if dispatcher.needs_plan or (now >= self._next_plan and dispatcher.has_drifted(now)):
            dispatcher.plan(now)
            self.plans += 1
            if self.first_plan:
                self._next_plan = now + (self._now() - now) / PLANNING_SHARE
            else:  # the clock starts with the first task, as the plan does
                self.first_plan = list(dispatcher.planned.values())
                self._began += self._now() - now

    def undo_open_attempts(self) -> None:
        """Call it once the cluster is closed, which stops their commands."""
        with disk.naming(self._journal.folder):
            while self._attempts:
                self._attempts.popitem()[1].undo()

    def _job(self, index: int, node: str) -> Job:
        self._journal.note_start(self._tasks[index])
        with disk.naming(self._journal.folder):
            self._attempts[node] = Attempt(self._tasks[index], self._journal)
            return self._attempts[node].begin()

    def _hear(self, node: str, seconds: float, fault: str, bar: tqdm.tqdm) -> None:
        attempt = self._attempts[node]
        if fault == REPEATED:
            self._fail(node, fault, self._losses, MOST_LOSSES - 1)
            return
        with disk.naming(self._journal.folder):
            fault = fault or attempt.fault()
        if fault:
            self._fail(node, fault, self._failures, self._retries)
            return
        index, start = self._dispatcher.running[node]
        task, end = self._tasks[index], self._now()
        facts = {"node": node, "runtime": seconds * self._speeds[node], **attempt.signatures}
        facts |= {"start": self._resumed_at + start, "end": self._resumed_at + end}
        with disk.naming(self._journal.folder):
            self._journal.note_end(task, attempt.finish(), attempt.found, **facts)
            self._attempts.pop(node).discard()
        self._dispatcher.finish(node, seconds, end)
        self.slots.append(Slot(task.name, node, start, end))
        bar.update()
        if bar.disable:
            left = self._dispatcher.left
            LOG.info("%r finished on %r in %.1f s; %d left", task.name, node, seconds, left)

    def _fail(self, node: str, fault: str, counts: collections.Counter[int], allowed: int) -> None:
        index, _ = self._dispatcher.running[node]
        self._dispatcher.put_back(node)
        counts[index] += 1
        task = self._tasks[index]
        report = f"Task {task.name!r} {fault} on {node!r}"
        with disk.naming(self._journal.folder):
            if not shutil.disk_usage(self._journal.folder).free:  # its log cannot say so
                report += f", and the disk of {self._journal.directory} is full"
            self._attempts.pop(node).undo()
        if counts[index] <= allowed:
            LOG.warning("%s; trying it again", report)
        else:
            self.faults.append(f"{report}; its log is {self._journal.log(task)}")
            self._dispatcher.abandon(index)
