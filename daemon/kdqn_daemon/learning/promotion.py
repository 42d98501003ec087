"""The gate: a new model must beat the one in use on history that it has never seen."""

import dataclasses
from typing import NamedTuple

import numpy as np

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.learning import episodes, judge, train
from kdqn_daemon.learning.judge import MARGIN, STANDARD_ERRORS
from kdqn_daemon.learning.settings import Settings
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation import past
from kdqn_daemon.simulation.cases import Case, Floats

HELD_BACK = 0.25  # of the arrivals: the latest
# One early choice changes every later one, so two equal models differ by luck. Leaving out a few
# servers draws that luck again. Reordering the hosts would not: ties are between equal hosts.
# A short history has the most luck, and is the quickest to replay.
FEWEST_DRAWS, MOST_DRAWS, REPLAYED_VMS = 8, 64, 1_000_000
LEFT_OUT = 0.03


class Verdict(NamedTuple):
    gain: float  # the rival's mean loss less the candidate's
    won: bool


class Challenge(NamedTuple):
    candidate: Model
    trained_on: int
    judged_on: int
    verdict: Verdict


def split(case: Case) -> tuple[Case, float]:
    """Return the case as it was known at some time, and that time."""
    trace = case.trace
    arrivals = trace.start[trace.start > trace.start[0]]  # not the servers that were there already
    if not len(arrivals):
        raise KdqnError("No server has been booted since the history began")
    moment = float(np.quantile(arrivals, 1 - HELD_BACK, method="lower"))
    return past.as_known_at(case, moment), moment


def _redrawn(case: Case, seed: int) -> Case:
    kept = np.random.default_rng(seed).random(len(case.trace)) >= LEFT_OUT
    kept[-1] = True  # so that every draw ends at the same time
    return dataclasses.replace(case, trace=case.trace.take(kept))


def gains_over(model: Model, rival: Model, case: Case, since: float) -> Floats:
    """Return the rival's loss less the model's, by draw and strategy."""
    draws = min(max(REPLAYED_VMS // len(case.trace), FEWEST_DRAWS), MOST_DRAWS)
    gains = np.zeros((draws, len(judge.PURPOSES)))
    for draw in range(draws):
        episode = episodes.prepare(_redrawn(case, draw), since)
        for aim in judge.differing(model, rival):
            theirs, ours = (judge.loss(each, episode, aim) for each in (rival, model))
            gains[draw, list(judge.PURPOSES).index(aim)] = theirs - ours
    return gains


def _is_clear(gains: Floats) -> bool:
    """Say whether the mean of any column is above zero by more than luck."""
    luck = STANDARD_ERRORS * gains.std(axis=0, ddof=1) / np.sqrt(len(gains))
    return bool((gains.mean(axis=0) > np.maximum(luck, MARGIN)).any())


def _really_loses(model: Model, rival: Model, case: Case, since: float, gains: Floats) -> bool:
    """The draws tell how much luck one replay holds."""
    luck = dict(zip(judge.PURPOSES, gains.std(axis=0).tolist(), strict=True))
    aims = judge.differing(model, rival)
    return any(judge.really_loses(model, rival, case, since, aim, luck[aim]) for aim in aims)


def gate(candidate: Model, rival: Model, case: Case, since: float) -> Verdict:
    """To win, be better over all strategies by more than luck, and worse under none.

    A flavor or an aggregate may choose any strategy, so the configured one is not enough.
    """
    gains = gains_over(candidate, rival, case, since)
    won = _is_clear(gains.mean(axis=1)) and not _is_clear(-gains)
    return Verdict(
        float(gains.mean()), won and not _really_loses(candidate, rival, case, since, gains)
    )


def has_lost(promoted: Model, earlier: Model, case: Case, since: float) -> bool:
    """Say whether a model has done worse under some strategy than the one that it replaced."""
    gains = gains_over(promoted, earlier, case, since)
    return _is_clear(-gains) or _really_loses(promoted, earlier, case, since, gains)


def challenge(case: Case, rival: Model, settings: Settings) -> Challenge:
    """Train on from rival with the earlier history, and judge on the rest. Raises KdqnError."""
    known, moment = split(case)
    candidate = train.train(known, rival, settings).model
    verdict = gate(candidate, rival, case, moment)
    return Challenge(candidate, len(known.trace), len(case.trace) - len(known.trace), verdict)
