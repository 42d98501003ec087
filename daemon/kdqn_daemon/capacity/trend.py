"""When a flavor will stop fitting, if allocation goes on growing as it has.

The range covers two unknowns. Each day's growth is taken as a random step, which gives a 90% band
for the growth so far. And the flavor lasts longest if that growth first fills the gaps that are
too small for it, and least long if it takes from each host just enough.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from kdqn_daemon.fleet import fit
from kdqn_daemon.fleet.history import History
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.fleet.state import Fleet
from kdqn_daemon.fleet.usage import Amounts, Mask

DAY = 86400
FEWEST_DAYS, MOST_DAYS = 7, 90  # of history
HORIZON_DAYS = 365
DAYS_AHEAD = np.unique(np.geomspace(1, HORIZON_DAYS, 80).round())


class RunsOut(NamedTuple):
    """In days from now. None is later than the horizon, if ever."""

    earliest: int | None
    latest: int | None


class Trend:
    def __init__(self, history: History) -> None:
        began = max(history.since, min((e.start for e in history.allocations), default=history.now))
        self.days = min(int((history.now - began) // DAY), MOST_DAYS)
        self._history = history
        self._steps: dict[str, Amounts] = {}  # by class: each day's growth on each host

    def runs_out(self, fleet: Fleet, server: Server, among: Mask) -> RunsOut | None:
        """Return None if the history is too short. fleet may differ from it by a what-if."""
        fitting = among & (fit.free_slots(fleet, server) > 0)
        if not fitting.any():
            return RunsOut(0, 0)
        if self.days < FEWEST_DAYS:
            return None
        asked = {name: amount for name, amount in fit.wanted(fleet, server).items() if amount}
        free = np.array([np.maximum(fleet.usage.free(name), 0) for name in asked])
        spare = np.maximum(free - np.array([*asked.values()])[:, None], 0)
        # The demand that a disabled host used to meet now falls on the others.
        unbarred = fit.allowed(fleet, server, ignoring="disabled") & among
        steps = np.array([self._growth(name, unbarred) for name in asked])
        expected = steps.mean(axis=1, keepdims=True) * DAYS_AHEAD
        error = steps.std(axis=1, ddof=1, keepdims=True) * special.stdtrit(self.days - 1, 0.95)
        margin = error * np.sqrt(DAYS_AHEAD + DAYS_AHEAD**2 / self.days)
        first = _first_to_fill(spare[:, fitting], expected + margin)
        last = _first_to_fill(free[:, among & fit.allowed(fleet, server)], expected - margin)
        return RunsOut(
            None if first is None else int(DAYS_AHEAD[first - 1]) if first else 0,
            None if last is None else int(DAYS_AHEAD[last]),
        )

    def _growth(self, name: str, among: Mask) -> Amounts:
        if name not in self._steps:
            times = self._history.now - DAY * np.arange(self.days, -1.0, -1)
            self._steps[name] = np.diff(self._history.allocated(name, times), axis=0)
        return self._steps[name] @ among[: len(self._history.hosts)]


def _first_to_fill(room: Amounts, growth: Amounts) -> int | None:
    """Return the first step of DAYS_AHEAD by which every host has run out of some class.

    room goes by class and host, and growth by class and step.
    """
    growth = growth[:, None, :]
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = np.where(growth > 0, room[:, :, None] / growth, np.inf)
    is_filled = shares.min(axis=0).sum(axis=0) <= 1
    return int(is_filled.argmax()) if is_filled.any() else None
