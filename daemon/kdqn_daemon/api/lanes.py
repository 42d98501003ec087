"""Long work, in processes that can be ended when their time is up."""

import contextlib
import multiprocessing
import multiprocessing.pool
import threading
from collections.abc import Callable
from typing import Any

from werkzeug import exceptions

from kdqn_daemon import conf as options
from kdqn_daemon import launch
from kdqn_daemon.actions.caller import Caller
from kdqn_daemon.actions.sources import Source

MOST_WAITING = 3  # in each lane, with the one at work

_sources: list[Source] = []  # in a lane's process, its one


def _work(
    contents: options.Contents, action: Callable[..., Any], arguments: dict[str, Any]
) -> tuple[Any, list[str], list[str]]:
    if not _sources:
        _sources.append(Source(options.parse(contents)))
    caller = Caller(_sources[0], "")
    return action(caller, **arguments), caller.notes, caller.faults


class Lane:
    """One process, which takes one call at a time."""

    def __init__(self, contents: options.Contents, seconds: float) -> None:
        self._contents, self._seconds = contents, seconds
        self._places, self._turn = threading.BoundedSemaphore(MOST_WAITING), threading.Lock()
        self._pool: multiprocessing.pool.Pool | None = None

    def call(self, action: Callable[..., Any], caller: Caller, arguments: dict[str, Any]) -> Any:
        with contextlib.ExitStack() as held:
            for lock, patience in ((self._places, 0), (self._turn, self._seconds / 2)):
                if not lock.acquire(timeout=patience):
                    raise exceptions.TooManyRequests("The API is busy with others", retry_after=5)
                held.callback(lock.release)
            if not self._pool:
                self._pool = multiprocessing.get_context("spawn").Pool(1, launch.hide_eventlet)
            try:
                work = self._pool.apply_async(_work, (self._contents, action, arguments))
                result, caller.notes, caller.faults = work.get(self._seconds)
            except multiprocessing.TimeoutError:
                self.close()
                raise exceptions.UnprocessableEntity(
                    f"That took over {self._seconds:g} s. Ask for less, or run it on a controller"
                ) from None
            return result

    def close(self) -> None:
        if self._pool:
            self._pool.terminate()
        self._pool = None
