"""Made-up outcomes."""

import numpy as np

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.outcomes import Sighting


def sightings(count, days, until, sizes, seed=0):
    """Servers that came and went in the days before until, about 20 at a time."""
    random, span = np.random.default_rng(seed), days * 86400
    starts = until - span * random.random(count)
    ends = np.minimum(starts + random.exponential(20 * span / count, count), until)
    return [
        Sighting(
            f"past-{number}",
            end,
            f"project-{number % 7}",
            resources.plain(*sizes[number % len(sizes)]),
            "",
            start,
            end,
            deleted=True,
        )
        for number, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True))
    ]
