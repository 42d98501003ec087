"""Objectives, strategies, and the feedback that moves the goal of auto."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from kdqn_daemon.errors import KdqnError


class Goal(NamedTuple):
    """A weight for each objective. The weights add up to 1."""

    performance: float = 0.0  # VMs get the CPU that they ask for
    utilisation: float = 0.0  # capacity is used, not stranded, so few VMs are turned away
    balance: float = 0.0
    energy: float = 0.0
    cost: float = 0.0


OBJECTIVES = Goal._fields
STRATEGY_GOALS = {
    "capacity": Goal(utilisation=1.0),
    "load": Goal(balance=1.0),
    "energy": Goal(energy=1.0),
    "cost": Goal(cost=1.0),
    "sla": Goal(performance=1.0),
}
# Until it knows which flavors to leave room for, capacity leans toward keeping whole hosts free.
FIRST_REQUESTS, FIRST_CAPACITY_GOAL = 100, Goal(utilisation=0.5, energy=0.5)
AUTO_GOALS = {  # from the calmest state to the most urgent
    "slack": Goal(performance=0.33, utilisation=0.3, energy=0.37),
    "filling": Goal(performance=0.3, utilisation=0.55, energy=0.15),
    "full": Goal(performance=0.2, utilisation=0.8),
    "starved": Goal(performance=0.7, utilisation=0.15, energy=0.15),
}


def from_weights(weights: Mapping[str, float]) -> Goal:
    """Return an operator's weights, scaled to add up to 1."""
    for name, weight in weights.items():
        if name not in OBJECTIVES:
            raise KdqnError(f"{name!r} is not an objective; choose from {', '.join(OBJECTIVES)}")
        if not 0 <= weight < 1e9:
            raise KdqnError(f"The weight of {name} must be a number from 0 up, not {weight}")
    total = sum(weights.values())
    if not total:
        raise KdqnError("At least one weight must be above 0")
    return Goal(**{name: weight / total for name, weight in weights.items()})


def parse(text: str) -> Goal:
    """Read weights written as energy=2,cost=1."""
    weights = {}
    for part in text.split(","):
        name, _, weight = part.partition("=")
        try:
            weights[name.strip().lower()] = float(weight)
        except ValueError:
            raise KdqnError(f"{part!r} is not OBJECTIVE=WEIGHT, such as energy=2") from None
    return from_weights(weights)


class Feedback:
    """Chooses the goal of auto from the state of the pool.

    It cannot flap: each state is left at a lower level than it is entered, and a calmer state
    has to wait for DWELL_SECONDS.
    """

    FILLING, NO_LONGER_FILLING = 0.70, 0.60  # allocated share of the scarcer resource
    STARVED, NO_LONGER_STARVED = 0.005, 0.002  # share of CPU demand above the cores
    STARVED_SMOOTHING_SECONDS = 1800
    REJECTION_MEMORY_SECONDS = 24 * 3600
    DWELL_SECONDS = 3600
    URGENCY = tuple(AUTO_GOALS)

    def __init__(self) -> None:
        self.state = "slack"
        self.fixed: Goal | None = None
        self._fullness = self._starved = 0.0
        self._changed = self._measured = self._rejected = -math.inf

    @property
    def goal(self) -> Goal:
        return self.fixed or AUTO_GOALS[self.state]

    @property
    def reason(self) -> str:
        if self.fixed:
            return "fixed by the operator"
        rejection = ", after a rejection" if self._rejected > -math.inf else ""
        return (
            f"{self.state}: {self._fullness:.0%} allocated, "
            f"{self._starved:.1%} of CPU demand starved{rejection}"
        )

    def note_rejection(self, now: float) -> None:
        self._rejected = now

    def note_starved(self, share: float, now: float) -> None:
        elapsed = min(max(now - self._measured, 0), self.STARVED_SMOOTHING_SECONDS)
        weight = -math.expm1(-elapsed / self.STARVED_SMOOTHING_SECONDS)
        self._starved += (share - self._starved) * weight
        self._measured = now

    def update(self, fullness: float, now: float) -> None:
        self._fullness = fullness
        if now - self._rejected > self.REJECTION_MEMORY_SECONDS:
            self._rejected = -math.inf
        if now - self._measured > self.DWELL_SECONDS:
            self._starved = 0.0  # a stale figure must not hold the goal
        wanted = self._wanted()
        more_urgent = self.URGENCY.index(wanted) > self.URGENCY.index(self.state)
        if wanted != self.state and (more_urgent or now - self._changed >= self.DWELL_SECONDS):
            self.state, self._changed = wanted, now

    def _wanted(self) -> str:
        if self._starved > (self.NO_LONGER_STARVED if self.state == "starved" else self.STARVED):
            return "starved"
        if self._rejected > -math.inf:
            return "full"
        limit = self.FILLING if self.state == "slack" else self.NO_LONGER_FILLING
        return "filling" if self._fullness > limit else "slack"
