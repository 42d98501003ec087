"""The gate: a new model must beat the one in use on history that it has never seen."""

import dataclasses
from typing import NamedTuple

import numpy as np

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.learning import episodes, judge, train
from kdqn_daemon.learning.settings import Settings
from kdqn_daemon.placement.model import Model
from kdqn_daemon.simulation import past
from kdqn_daemon.simulation.cases import Case

HELD_BACK = 0.25  # of the arrivals: the latest
# One early choice changes every later one, so two equal models differ by luck. Leaving out a few
# servers draws that luck again. Reordering the hosts would not: ties are between equal hosts.
# A short history has the most luck, and is the quickest to replay.
FEWEST_DRAWS, MOST_DRAWS, REPLAYED_VMS = 8, 64, 1_000_000
LEFT_OUT = 0.03
STANDARD_ERRORS = 2.5  # by which the mean gain must be above zero
MARGIN = 0.02  # of the loss; about 0.2% of energy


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


def gate(candidate: Model, rival: Model, case: Case, since: float, strategy: str) -> Verdict:
    """To win, be better over all strategies by more than luck, and no worse at the given one."""
    draws = min(max(REPLAYED_VMS // len(case.trace), FEWEST_DRAWS), MOST_DRAWS)
    gains = np.empty((draws, len(judge.PURPOSES)))
    for draw in range(draws):
        episode = episodes.prepare(_redrawn(case, draw), since)
        for column, aim in enumerate(judge.PURPOSES):
            theirs, ours = (judge.loss(model, episode, aim) for model in (rival, candidate))
            gains[draw, column] = theirs - ours
    at_strategy = gains[:, list(judge.PURPOSES).index(strategy)].mean()
    luck = STANDARD_ERRORS * gains.mean(axis=1).std(ddof=1) / np.sqrt(draws)
    won = gains.mean() > max(MARGIN, luck) and at_strategy > -MARGIN
    return Verdict(float(gains.mean()), bool(won))


def challenge(case: Case, rival: Model, strategy: str, settings: Settings) -> Challenge:
    """Train on from rival with the earlier history, and judge on the rest. Raises KdqnError."""
    known, moment = split(case)
    candidate = train.train(known, rival, settings).model
    verdict = gate(candidate, rival, case, moment, strategy)
    return Challenge(candidate, len(known.trace), len(case.trace) - len(known.trace), verdict)
