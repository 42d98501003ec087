"""A plan as it grows step by step, within the operator's limits."""

import collections
import math

import numpy as np

from kdqn_daemon.fleet import evacuation
from kdqn_daemon.rebalancing.draft import NEGLIGIBLE, Draft

TOLL_GIB = 20  # of each move, once two thirds of the day's are spent; none until half are

# What may stop a step, as the end of a sentence.
BUDGET = "that takes more moves than are left (--moves, moves_per_day)"
LEAST_GAIN = "that gains too little for its cost (--least-gain)"
NO_HOST = "no other host can take the servers"
EVACUATION = "that takes away the room to evacuate a host (--headroom-percent 0 allows it)"


class Progress:
    """In batches, it plans only the next few moves, and spends the day's budget with care."""

    def __init__(self, draft: Draft, *, in_batches: bool) -> None:
        self.draft, self.in_batches = draft, in_batches
        self.weight = 1.0  # of the goal on the present purpose, where its largest is 1
        self.obstacles: collections.Counter[str] = collections.Counter()  # that this purpose met
        self._limits = limits = draft.planning.limits
        self._budget = limits.moves_per_day - draft.planning.restraints.spent
        self._enough = min(self._budget, limits.batch) if in_batches else self._budget
        self._go_on_from(draft)

    @property
    def left(self) -> int:
        """Of the day's moves."""
        return max(self._budget - len(self.draft.moves), 0)

    @property
    def wanted(self) -> int:
        """The moves that would complete this plan. Its last step may take more."""
        return max(self._enough - len(self.draft.moves), 0)

    @property
    def bar(self) -> float:
        """What a step must gain for each GiB."""
        return max(self._limits.least_gain / self.weight, NEGLIGIBLE)

    def _go_on_from(self, draft: Draft) -> None:
        """The fewer moves are left, the more each costs, so that some remain for a crisis."""
        self.draft, draft.may_wake = draft, np.zeros_like(draft.pool)
        if self.in_batches:
            draft.toll = TOLL_GIB * max(self._limits.moves_per_day / max(self.left, 1) - 2, 0)

    def stop(self, obstacle: str) -> bool:
        self.obstacles[obstacle] += 1
        return False

    def pays(self, trial: Draft, gain: float) -> bool:
        cost = self.draft.cost(trial.moved_since(self.draft))
        return gain > self.bar * cost or self.stop(LEAST_GAIN)

    def take(self, trial: Draft | None, gain: float = math.inf, *, mended: str = "") -> bool:
        """Go on from the trial, if the limits allow it."""
        if not trial:
            return self.stop(NO_HOST)
        if len(trial.moves) > self._budget:
            return self.stop(BUDGET)
        if not self.pays(trial, gain):
            return False
        if self._limits.headroom_percent and self._exposes(trial, mended):
            return self.stop(EVACUATION)
        self._go_on_from(trial)
        return True

    def _exposes(self, trial: Draft, mended: str) -> bool:
        """Whether a host could be evacuated before, and no longer can. Sleeping hosts would wake.

        Members of a mended group do not count, since a group may need every host that there is.
        """
        domain = trial.planning.domain
        touched = trial.fleet.rows_of([e.destination for e in trial.moves[len(self.draft.moves) :]])
        before, after = self.draft.fleet.all_awake(), trial.fleet.all_awake()
        return evacuation.takes_room(before, after, np.isin(domain, domain[touched]), but=mended)

    def why(self) -> str:
        """Say what kept the present purpose from going further."""
        if not self.left:
            return BUDGET
        return ", or ".join(each for each, _ in self.obstacles.most_common(2)) or NO_HOST
