"""How an application's requests are shared between its sites."""

from collections.abc import Mapping

import numpy as np

BEST_SCORE_AT_LEAST = 0.01  # of the mean; a free or idle site is not infinitely better


def shares(
    replicas: Mapping[str, int], scores: Mapping[str, float], demand: float | None
) -> dict[str, float]:
    """Return each site's share of requests; all are 0 if no replica serves.

    demand is how many replicas the requests would keep fully busy. Shares are in proportion to
    replicas over score, which minimises score times the square of a replica's traffic, except
    that no site gets more than its replicas can serve. If demand is unknown, or more than all
    can serve, only the shares in proportion to replicas are safe.
    """
    capacity = np.array(list(replicas.values()), dtype=float)
    if not capacity.sum():
        return dict.fromkeys(replicas, 0.0)
    if demand is None or demand >= capacity.sum():
        return dict(zip(replicas, (capacity / capacity.sum()).tolist(), strict=True))
    score = np.array([scores[name] for name in replicas])
    appeal = capacity / np.maximum(score, BEST_SCORE_AT_LEAST * (score.mean() or 1))
    ceiling = capacity / max(demand, 1e-9)
    result = np.zeros(len(capacity))
    left = 1.0
    serving = [index for index in np.argsort(score, kind="stable") if capacity[index]]
    for place, index in enumerate(serving):  # the best sites are the first to be full
        result[index] = min(left * appeal[index] / appeal[serving[place:]].sum(), ceiling[index])
        left -= result[index]
    return dict(zip(replicas, result.tolist(), strict=True))
