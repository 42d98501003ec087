"""Moves the goals with the state of the pool.

The daemon and the training simulator share the functions, so they use plain numbers only.
"""

import math

from kdqn_daemon.placement.goals import AUTO_GOALS, YIELDING, Goal

STATES = tuple(AUTO_GOALS)
SLACK, FILLING, FULL, STARVED = range(len(STATES))
ROOMS = tuple(YIELDING)
AMPLE, SHRINKING, DEAR, SCARCE, EXHAUSTED = range(len(ROOMS))

FILLING_FROM, FILLING_UNTIL = 0.70, 0.60  # allocated share of the scarcer resource
STARVED_FROM, STARVED_UNTIL = 0.005, 0.002  # share of CPU demand above the cores
RISKY_FROM = 0.002  # share of the demand that a surge would see rejected
DEAR_FROM = 0.1  # share of the demand that is limited by devices
SMOOTHING_SECONDS = 1800
DAY = REJECTION_MEMORY_SECONDS = 24 * 3600
FORESEEN_DAYS = 7  # of growth
DWELL_SECONDS = 3600


def smoothed(mean: float, share: float, elapsed: float) -> float:
    """Return the running mean of the starved share, after one more measurement."""
    weight = -math.expm1(-min(max(elapsed, 0), SMOOTHING_SECONDS) / SMOOTHING_SECONDS)
    return mean + (share - mean) * weight


def next_state(
    state: int, held_for: float, fullness: float, starved: float, since_rejection: float
) -> int:
    """It cannot flap: a state is left at a lower level than it is entered, and not at once."""
    if starved > (STARVED_UNTIL if state == STARVED else STARVED_FROM):
        wanted = STARVED
    elif since_rejection <= REJECTION_MEMORY_SECONDS:
        wanted = FULL
    elif fullness > (FILLING_FROM if state == SLACK else FILLING_UNTIL):
        wanted = FILLING
    else:
        wanted = SLACK
    return wanted if wanted > state or held_for >= DWELL_SECONDS else state


def settled(mean: float, fullness: float, elapsed: float) -> float:
    """Return the running mean of the fullness, which lags by what a day adds."""
    return mean + (fullness - mean) * -math.expm1(-max(elapsed, 0) / DAY)


def is_growing(fullness: float, mean: float) -> bool:
    return fullness + FORESEEN_DAYS * (fullness - mean) > 1


def room_left(
    since_growth: float, device_demand: float, since_risk: float, since_rejection: float
) -> int:
    if since_rejection <= REJECTION_MEMORY_SECONDS:
        return EXHAUSTED
    if since_risk <= DWELL_SECONDS:
        return SCARCE
    if device_demand > DEAR_FROM:
        return DEAR
    return SHRINKING if since_growth <= DWELL_SECONDS else AMPLE


class Feedback:
    def __init__(self) -> None:
        self.fixed: Goal | None = None
        self._state, self._room = SLACK, AMPLE
        self._fullness = self._mean_fullness = self._starved = 0.0
        self._updated = self._grew = -math.inf
        self._changed = self._measured = self._rejected = self._risky = -math.inf

    @property
    def state(self) -> str:
        return STATES[self._state]

    @property
    def room(self) -> str:
        return ROOMS[self._room]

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

    def forget_growth(self) -> None:
        self._updated = -math.inf

    def note_rejection(self, now: float) -> None:
        self._rejected = now

    def note_starved(self, share: float, now: float) -> None:
        self._starved = smoothed(self._starved, share, now - self._measured)
        self._measured = now

    def update(
        self, fullness: float, now: float, risk: float = 0, device_demand: float = 0
    ) -> None:
        self._mean_fullness = settled(self._mean_fullness, fullness, now - self._updated)
        self._fullness, self._updated = fullness, now
        if is_growing(fullness, self._mean_fullness):
            self._grew = now
        if risk > RISKY_FROM:
            self._risky = now
        if now - self._rejected > REJECTION_MEMORY_SECONDS:
            self._rejected = -math.inf
        if now - self._measured > DWELL_SECONDS:
            self._starved = 0.0  # a stale figure must not hold the goal
        held_for, since_rejection = now - self._changed, now - self._rejected
        self._room = room_left(now - self._grew, device_demand, now - self._risky, since_rejection)
        state = next_state(self._state, held_for, fullness, self._starved, since_rejection)
        if state != self._state:
            self._state, self._changed = state, now
