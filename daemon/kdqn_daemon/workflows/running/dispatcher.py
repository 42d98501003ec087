"""Which task to start on which node, as a run departs from its plan. No I/O."""

import collections
import dataclasses
import math
from collections.abc import Callable, Collection, Sequence

from kdqn_daemon.workflows.graph import Workflow
from kdqn_daemon.workflows.kernels.types import Problem, TaskPlan
from kdqn_daemon.workflows.nodes import Node
from kdqn_daemon.workflows.problem import pose
from kdqn_daemon.workflows.schedule import Slot

# It is given the node and the start that the last plan had for each task, where it had any.
Planner = Callable[[Problem, dict[int, tuple[int, float]]], TaskPlan]

LEAST_SECONDS = 1e-3  # so that a parent always starts before its child
DRIFT = 0.1  # of a mean task's time; an end that far from the plan calls for a new one
OVERDUE = 0.2  # of its time so far, which a late task is expected to go on for
PRIOR_TASKS = 8  # a node's stated speed counts for as much as this many measurements


class Dispatcher:
    """Times are in seconds since the run began. Tasks that are skipped are taken as done."""

    def __init__(self, workflow: Workflow, planner: Planner, skipped: Collection[int] = ()) -> None:
        # Every node reads the same shared folder, so no placement saves a transfer.
        parents = [dict.fromkeys(each, 0.0) for each in workflow.parents]
        runtimes = [max(runtime, LEAST_SECONDS) for runtime in workflow.runtimes]
        self._workflow, self._planner = Workflow(workflow.tasks, runtimes, parents), planner
        self._nodes: dict[str, Node] = {}
        self._queues: dict[str, collections.deque[int]] = {}
        self._slowness: dict[str, list[float]] = collections.defaultdict(list)  # as logarithms
        self._tolerance = 0.0
        self.planned: dict[int, Slot] = {}
        self.running: dict[str, tuple[int, float]] = {}  # by node: the task, and its start
        self.done, self.abandoned = set(skipped), set[int]()
        self.needs_plan = True  # nothing starts until there is a new one
        self._drifted = False

    @property
    def left(self) -> int:
        return len(self._workflow.tasks) - len(self.done) - len(self.abandoned)

    def set_nodes(self, nodes: Sequence[Node]) -> None:
        named = {node.name: node for node in nodes}
        self.needs_plan |= named != self._nodes
        self._nodes = named

    def has_drifted(self, now: float) -> bool:
        late = (now - self.planned[task].end for task, _ in self.running.values())
        return self._drifted or max(late, default=0) > self._tolerance

    def finish(self, node: str, seconds: float, now: float) -> None:
        task, _ = self.running.pop(node)
        self.done.add(task)
        self._drifted |= abs(now - self.planned[task].end) > self._tolerance
        expected = self._workflow.runtimes[task] / self._nodes[node].speed
        if min(expected, seconds) > self._tolerance:  # or starting up would be most of it
            self._slowness[node].append(math.log(seconds / expected))

    def put_back(self, node: str) -> None:
        del self.running[node]
        self.needs_plan = True

    def abandon(self, task: int) -> None:
        """Give up a task that is not running, and all that wait for it."""
        self.abandoned.add(task)
        for each in self._workflow.parents_first():
            if not self.abandoned.isdisjoint(self._workflow.parents[each]):
                self.abandoned.add(each)
        self.needs_plan = True

    def starts(self, now: float) -> list[tuple[int, str]]:
        """Return the tasks that should start now, each with its node, and count them as running."""
        starting = [
            (queue.popleft(), node)
            for node, queue in self._queues.items()
            if queue and node not in self.running and not self.needs_plan
            if self.done.issuperset(self._workflow.parents[queue[0]])
        ]
        self.running |= {node: (task, now) for task, node in starting}
        return starting

    def plan(self, now: float) -> None:
        """Plan every task that has not started. There must be a node."""
        nodes, names = self._as_measured(), self._workflow.tasks
        column = {node.name: index for index, node in enumerate(nodes)}
        started = {task: Slot(names[task], "", 0, 0) for task in self.done | self.abandoned}
        for node, (task, start) in self.running.items():
            end = start + self._workflow.runtimes[task] / nodes[column[node]].speed
            end = max(end, now + OVERDUE * (now - start))
            started[task] = self.planned[task] = Slot(names[task], node, start, end)
        self._queues = {node.name: collections.deque() for node in nodes}
        self.needs_plan = self._drifted = False
        if len(started) == len(names):
            return
        problem = pose(self._workflow, nodes, started, now)
        tasks = problem.source.tolist()
        earlier = {
            index: (column.get(self.planned[task].node, -1), self.planned[task].start)
            for index, task in enumerate(tasks)
            if task in self.planned
        }
        plan = self._planner(problem, earlier)
        for index in plan.start.argsort().tolist():
            task, node = tasks[index], nodes[plan.node[index]].name
            times = float(plan.start[index]), float(plan.end[index])
            self.planned[task] = Slot(names[task], node, *times)
            self._queues[node].append(task)
        self._tolerance = DRIFT * float((plan.end - plan.start).mean())

    def _as_measured(self) -> list[Node]:
        """What all nodes share is the runtimes' error. The rest is put down to each node."""
        every = [each for found in self._slowness.values() for each in found]
        shared = sum(every) / (len(every) + 1)

        def speed(node: Node) -> float:
            found = self._slowness[node.name]
            own = (sum(found) - shared * len(found)) / (len(found) + PRIOR_TASKS)
            return node.speed / math.exp(shared + own)

        return [dataclasses.replace(node, speed=speed(node)) for node in self._nodes.values()]
