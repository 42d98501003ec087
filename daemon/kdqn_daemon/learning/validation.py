"""Decides which parts of a trained model to keep, on episodes that training never saw."""

import concurrent.futures
import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np

from kdqn_daemon.learning import judge
from kdqn_daemon.learning.curriculum import Pool
from kdqn_daemon.learning.episodes import Episode
from kdqn_daemon.learning.judge import STANDARD_ERRORS
from kdqn_daemon.placement.goals import OBJECTIVES
from kdqn_daemon.placement.model import OWN_WEIGHTS, Model
from kdqn_daemon.simulation.cases import Case, Floats

# A model is kept or given back in parts: each objective's own weights, and then auto's.
AUTO = len(OBJECTIVES)
PARTS = range(AUTO + 1)
LEAD_IN = 6 * 3600  # of the real replay. Of the VMs before that, it has only those that remain.
# Later days are like one more episode, and not like their mean. So a gain must also reach this
# share of its deviation between episodes, at which it holds on about two in three.
STEADINESS = 0.4
SURE_STEADINESS = 0.75  # which the first few episodes are enough to show


def _beyond_noise(differences: Floats, shares: Floats, errors: float = 1) -> float:
    """Return by how much their weighted mean is above so many standard errors, and the margin."""
    if not shares.any():
        return 0.0
    shares = shares / shares.sum()
    mean = float(shares @ differences)
    noise = float(np.linalg.norm(shares * (differences - mean)))
    return max(mean - max(errors * noise, judge.MARGIN), 0)


def _is_proof(gains: Floats, shares: Floats, steadiness: float) -> bool:
    if not _beyond_noise(gains, shares, STANDARD_ERRORS):
        return False
    mean = np.average(gains, weights=shares)
    return bool(mean >= steadiness * np.average((gains - mean) ** 2, weights=shares) ** 0.5)


def _users(part: int) -> list[str]:
    """Return the strategies that aim at a part, its own first."""
    return ["auto"] if part == AUTO else [s for s, goal in judge.PURPOSES.items() if goal[part]]


def blended(model: Model, other: Model, part: int, share: float) -> Model:
    """Return model, with one part moved that share of the way to other's."""
    names, rows = (("auto",), slice(None)) if part == AUTO else (OWN_WEIGHTS, part)
    arrays = {name: model.weights[name].copy() for name in names}
    for name, array in arrays.items():
        array[rows] = (1 - share) * array[rows] + share * other.weights[name][rows]
    return Model(model.weights | arrays)


class Validation:
    def __init__(
        self,
        pool: Pool,
        workers: concurrent.futures.Executor,
        draw_more: Callable[[], Sequence[Episode]] | None = None,
    ) -> None:
        self._pool, self._workers, self._draw_more = pool, workers, draw_more
        self._known: dict[tuple[bytes, str], Floats] = {}

    @functools.cached_property
    def _second_opinion(self) -> "Validation | None":
        return Validation(Pool(self._draw_more()), self._workers) if self._draw_more else None

    def _by_episode(self, model: Model, strategy: str) -> Floats:
        if (key := (judge.deciding_weights(model, strategy), strategy)) not in self._known:
            replay = functools.partial(judge.loss, model, aim=strategy)
            self._known[key] = np.array(list(self._workers.map(replay, self._pool.members)))
        return self._known[key]

    def _shares(self, strategy: str) -> Floats:
        return self._pool.shares(judge.purpose(strategy))

    def loss(self, model: Model, strategy: str) -> float:
        return float(self._shares(strategy) @ self._by_episode(model, strategy))

    def _change(self, new: Model, old: Model, strategy: str) -> Floats:
        return self._by_episode(new, strategy) - self._by_episode(old, strategy)

    def _clearly_gains(self, new: Model, old: Model, strategy: str) -> bool:
        """Episodes take time to make, so more are drawn only for a gain that is in doubt."""
        gains, shares = self._change(old, new, strategy), self._shares(strategy)
        if _is_proof(gains, shares, SURE_STEADINESS):
            return True
        if not gains.any() or _beyond_noise(-gains, shares) or not (other := self._second_opinion):
            return _is_proof(gains, shares, STEADINESS)
        more = other._change(old, new, strategy)
        shares = np.append(shares * len(gains), other._shares(strategy) * len(more))
        return _is_proof(np.append(gains, more), shares, STEADINESS)

    def proven(self, new: Model, old: Model) -> Model:
        """Give back each part unless it clearly helps its own strategy.

        best_of picked the parts on these same episodes, so a slight gain is mostly luck. A gain for
        auto proves no objective, since the objective's own strategy may pay for it unseen.
        """
        for part in PARTS:
            without = blended(new, old, part, 1)
            if not self._clearly_gains(new, without, _users(part)[0]):
                new = without
        return new

    def harm(self, new: Model, old: Model) -> float:
        """Sum up by how much new is worse under each strategy, beyond noise.

        Tight and roomy clouds also count apart, since a gain on one can hide a loss on the other.
        """
        is_tight = np.array([episode.is_tight for episode in self._pool.members])
        return sum(
            _beyond_noise(self._change(new, old, strategy), self._shares(strategy) * counts)
            for strategy in judge.PURPOSES
            for counts in (True, is_tight, ~is_tight)
        )

    def harmless(self, new: Model, old: Model) -> Model:
        """Give old's parts back, one at a time, until no strategy is harmed."""
        changed = list(PARTS)
        while changed and self.harm(new, old):
            choices = {part: blended(new, old, part, 1) for part in changed}
            best = min(changed, key=lambda p: (self.harm(choices[p], old), self.total(choices[p])))
            new = choices[best]
            changed.remove(best)
        return new if changed else old

    def confirmed(self, new: Model, old: Model, case: Case, since: float) -> Model:
        """Give back the parts behind each strategy that loses in a real replay of the last days."""
        case = dataclasses.replace(case, trace=case.trace.take(case.trace.end > since - LEAD_IN))
        for strategy in judge.differing(new, old):
            luck = self._change(new, old, strategy).std()
            if judge.really_loses(new, old, case, since, strategy, float(luck)):
                kept = new
                for part in PARTS:
                    kept = blended(kept, old, part, 1) if strategy in _users(part) else kept
                # A strategy also gives way to utilisation, so its own parts may not be the cause.
                kept = old if kept.fingerprint == new.fingerprint else self.harmless(kept, old)
                return old if kept is old else self.confirmed(kept, old, case, since)
        return new

    def losses(self, model: Model) -> dict[str, float]:
        return {strategy: self.loss(model, strategy) for strategy in judge.PURPOSES}

    def total(self, model: Model) -> float:
        return sum(self.losses(model).values())

    def best_of(self, new: Model, old: Model) -> Model:
        """For each objective keep old's part, new's or their mean, whichever validates best."""
        for objective in range(len(OBJECTIVES)):
            users = _users(objective)
            choices = [blended(new, old, objective, share) for share in (1, 0.5, 0)]
            new = min(choices, key=lambda model: sum(self.loss(model, each) for each in users))
        return new
