"""Periodic work. Each job has a thread, so a slow or failing one holds up no other."""

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from oslo_log import log

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.worker.context import Context

LOG = log.getLogger(__name__)
FIRST_RETRY_SECONDS = 2
STANDBY_SECONDS = 1
GRACE_SECONDS = 3

Step = Callable[[], str | None]


@dataclass(frozen=True)
class Job:
    """build(context) returns the step to repeat; a class with __call__ can keep state that way.

    What the step returns, or the KdqnError that it raises, is the job's line in kdqn status.
    A leader-only job is built anew whenever this daemon takes the lead.
    """

    name: str
    build: Callable[[Context], Step]
    interval: float  # seconds from start to start
    leader_only: bool = False
    enabled: bool = True
    at_exit: bool = False  # run once more when the worker stops


def stateless(function: Callable[[Context], str | None]) -> Callable[[Context], Step]:
    """Build a step from a function that keeps no state."""
    return lambda context: partial(function, context)


class Runner(threading.Thread):
    def __init__(self, job: Job, context: Context) -> None:
        super().__init__(name=job.name, daemon=True)
        self._job = job
        self._shared = context
        self._step: Step | None = None
        self._failures = 0

    def run(self) -> None:
        while not self._shared.stopping.wait(self.run_once()):
            pass
        if self._job.at_exit:
            self.run_once()

    def run_once(self) -> float:
        """Return the seconds until the next run."""
        job, began = self._job, time.monotonic()
        try:
            if job.leader_only and not self._shared.leadership.leads():
                self._step = None
                self._succeeded(None)
                return STANDBY_SECONDS
            self._step = self._step or job.build(self._shared)
            self._succeeded(self._step())
        except Exception as error:
            failure = error
        else:
            return max(job.interval - (time.monotonic() - began), job.interval / 10)
        self._failed(failure)
        return min(job.interval, FIRST_RETRY_SECONDS * 2 ** min(self._failures - 1, 10))

    def _succeeded(self, note: str | None) -> None:
        if self._failures:
            LOG.info("Job %s works again", self.name)
        self._failures = 0
        self._shared.healthy[self.name] = True
        self._shared.notes[self.name] = note or ""

    def _failed(self, error: Exception) -> None:
        expected = isinstance(error, KdqnError)
        if not self._failures and not self._shared.stopping.is_set():  # once an outage
            LOG.warning("Job %s fails: %s", self.name, error, exc_info=None if expected else error)
        self._failures += 1
        self._shared.healthy[self.name] = False
        self._shared.notes[self.name] = f"failing: {error if expected else repr(error)}"


def run(jobs: Iterable[Job], context: Context) -> None:
    """Run the jobs until context.stopping is set, and then give them a moment to finish."""
    runners = [Runner(job, context) for job in jobs if job.enabled]
    for runner in runners:
        runner.start()
    while not context.stopping.wait(1):  # a signal that reaches another thread wakes no wait
        pass
    deadline = time.monotonic() + GRACE_SECONDS
    for runner in runners:
        runner.join(max(deadline - time.monotonic(), 0))
