"""Trains a model, and never returns one that validates worse under any strategy."""

import concurrent.futures
import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from kdqn_daemon.learning import curriculum, dqn, hardware, judge, tuning
from kdqn_daemon.learning.curriculum import Pool
from kdqn_daemon.learning.settings import Settings
from kdqn_daemon.placement.goals import OBJECTIVES
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation.cases import Case, Floats

LEAD_IN = 6 * 3600  # of the real replay. Of the VMs before that, it has only those that remain.


class Result(NamedTuple):
    model: Model
    before: dict[str, float]  # validation loss by strategy; lower is better
    after: dict[str, float]


def blended(model: Model, other: Model, objective: int, share: float) -> Model:
    """Return model, with one objective's own weights moved that share of the way to other's."""
    parts = {name: model.weights[name].copy() for name in ("hidden", "hidden_shared", "heads")}
    for name, part in parts.items():
        part[objective] = (1 - share) * part[objective] + share * other.weights[name][objective]
    return Model(model.weights | parts)


class Validation:
    def __init__(self, pool: Pool, workers: concurrent.futures.Executor) -> None:
        self._pool, self._workers = pool, workers
        self._known: dict[tuple[str, str], Floats] = {}

    def _by_episode(self, model: Model, strategy: str) -> Floats:
        if (key := (model.fingerprint, strategy)) not in self._known:
            replay = functools.partial(judge.loss, model, aim=strategy)
            self._known[key] = np.array(list(self._workers.map(replay, self._pool.members)))
        return self._known[key]

    def loss(self, model: Model, strategy: str) -> float:
        return float(self._pool.shares(judge.purpose(strategy)) @ self._by_episode(model, strategy))

    def harm(self, new: Model, old: Model) -> float:
        """Sum up by how much new is worse under each strategy, beyond one standard error."""
        total = 0.0
        for strategy, goal in judge.PURPOSES.items():
            shares = self._pool.shares(goal)
            worse = self._by_episode(new, strategy) - self._by_episode(old, strategy)
            noise = float(np.linalg.norm(shares * (worse - shares @ worse)))
            total += max(float(shares @ worse) - max(noise, judge.MARGIN), 0)
        return total

    def harmless(self, new: Model, old: Model) -> Model:
        """Give old's parts back, one objective at a time, until no strategy is harmed."""
        changed = list(range(len(OBJECTIVES)))
        while changed and self.harm(new, old):
            choices = {objective: blended(new, old, objective, 1) for objective in changed}
            best = min(changed, key=lambda o: (self.harm(choices[o], old), self.total(choices[o])))
            new = choices[best]
            changed.remove(best)
        return new if changed else old

    def confirmed(self, new: Model, old: Model, case: Case, since: float) -> Model:
        """Give back the parts behind each strategy that loses in a real replay of the last days."""
        case = dataclasses.replace(case, trace=case.trace.take(case.trace.end > since - LEAD_IN))
        for strategy, goal in judge.PURPOSES.items():
            luck = (self._by_episode(new, strategy) - self._by_episode(old, strategy)).std()
            if judge.really_loses(new, old, case, since, strategy, float(luck)):
                kept = new
                for objective in np.flatnonzero(goal).tolist():
                    kept = blended(kept, old, objective, 1)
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
            users = [strategy for strategy, goal in judge.PURPOSES.items() if goal[objective]]
            choices = [blended(new, old, objective, share) for share in (1, 0.5, 0)]
            new = min(choices, key=lambda model: sum(self.loss(model, each) for each in users))
        return new


def train(case: Case | None, start: Model, settings: Settings) -> Result:
    """Learn from the first four fifths of case, and validate on the rest.

    The same arguments give the same model. Raises KdqnError if the trace is too short.
    """
    random = np.random.default_rng(settings.seed)
    episodes, held_back = curriculum.prepare(case, random, settings)
    with concurrent.futures.ThreadPoolExecutor(settings.threads) as workers:
        pool, validation = Pool(episodes), Validation(Pool(held_back), workers)
        fitted = validation.best_of(dqn.fit(start, pool, random, settings), start)
        tuned = tuning.tune(fitted, pool, random, workers, settings)
        tuned = hardware.tune(tuned, episodes, workers)
        # The losses of fitted flatter it, as it was picked by them. So tuned need only beat start.
        if validation.total(tuned) >= validation.total(start):
            tuned = validation.best_of(tuned, fitted)
        better = min(start, tuned, key=validation.total)
        model = min(start, validation.harmless(better, start), key=validation.total)
        if case and model is not start:
            model = validation.confirmed(model, start, case, curriculum.held_back_from(case))
        before, after = validation.losses(start), validation.losses(model)
    if model.fingerprint == start.fingerprint:
        return Result(start, before, before)
    about = {
        "started_from": start.fingerprint,
        "seed": settings.seed,
        "effort": settings.effort,
        "generated": settings.generated,
        "vms": len(case.trace) if case else 0,
    }
    return Result(Model(model.weights, about), before, after)
