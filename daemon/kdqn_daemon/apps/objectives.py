"""What a replica costs at each site, in the terms of each strategy. Lower is better."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdqn_daemon.apps.application import App
from kdqn_daemon.apps.sites import Site
from kdqn_daemon.apps.strategies import Weights

Values = NDArray[np.float64]
PRICE_OF = {
    "vcpus": "vcpu_hour",
    "memory_gb": "memory_gb_hour",
    "disk_gb": "disk_gb_hour",
    "traffic_gb_per_hour": "traffic_gb",
}


class Scores(NamedTuple):
    """The k-th replica at a site, counting from 1, scores base + k * growth."""

    base: Values
    growth: Values


def price_per_hour(app: App, site: Site) -> float:
    return sum(app.replica.get(need, 0) * site.prices[price] for need, price in PRICE_OF.items())


def watts(app: App, site: Site) -> float:
    return app.replica["vcpus"] * site.watts_per_vcpu * site.pue


def load_added(replica: dict[str, float], site: Site) -> float:
    """The share of the site that a replica takes, in the resource of which it takes most."""
    shares = [replica.get(name, 0) / total for name, total in site.capacity.items() if total]
    return max(shares, default=0)


def score(app: App, sites: Sequence[Site], weights: Weights) -> Scores:
    """Each objective is divided by its mean over the sites, so that weights need no units.

    Under `load`, a replica scores the load that it leaves its site with, which fills the emptiest
    sites until they are level.
    """
    faults = [
        (
            site.latency_ms,
            1 / site.bandwidth_mbps,
            site.loss_percent,
            100 - site.availability_percent,
        )
        for site in sites
    ]
    load = np.array([site.load for site in sites])
    added = np.array([load_added(app.replica, site) for site in sites])
    usual_load = (load + added).mean() or 1
    terms = {
        "cost": _relative(np.array([price_per_hour(app, site) for site in sites])),
        "energy": _relative(np.array([watts(app, site) for site in sites])),
        "sla": _relative(np.array(faults)).mean(axis=1),
        "load": load / usual_load,
    }
    base = np.sum([weight * terms[name] for name, weight in weights.items()], axis=0)
    return Scores(base, weights.get("load", 0) * added / usual_load)


def _relative(values: Values) -> Values:
    mean = values.mean(axis=0)
    return values / np.where(mean > 0, mean, 1)
