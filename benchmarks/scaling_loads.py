"""Generated loads, a value per minute, on which the autoscaler's defaults were chosen."""

import numpy as np
from numpy.typing import NDArray
from scipy import signal

DAY = 1440
Series = NDArray[np.float64]


def generate(days: int = 28, seed: int = 0) -> dict[str, Series]:
    rng = np.random.default_rng(seed)
    minute = np.arange(days * DAY)
    hour = minute % DAY / 60
    workday = minute // DAY % 7 < 5
    daily = 1 + 0.6 * np.sin((hour - 9) * np.pi / 12) + 0.15 * np.sin(hour * np.pi / 6)

    def drift(minutes: float, size: float) -> Series:
        keep = np.exp(-1 / minutes)
        shocks = rng.normal(0, size * np.sqrt(1 - keep**2), len(minute))
        return np.exp(signal.lfilter([1], [1, -keep], shocks))

    def requests(rate: Series, per_replica: float) -> Series:
        return rng.poisson(rate * per_replica) / per_replica

    crowds = np.ones(len(minute))
    for start in rng.uniform(0, len(minute), days):
        rise = np.tanh((minute - start) / rng.uniform(15, 50))
        fall = np.tanh((minute - start - rng.uniform(60, 180)) / rng.uniform(15, 50))
        crowds += rng.uniform(0.5, 5) * np.maximum(rise - fall, 0) / 2
    office = 4 + 26 * (workday & (hour >= 9) & (hour < 17))
    return {
        "daily": requests(40 * daily * drift(600, 0.1), 30),
        "noisy": requests(15 * daily * np.where(workday, 1, 0.6) * drift(4, 0.15), 1.5),
        "crowds": requests(12 * daily * crowds * drift(300, 0.1), 50),
        "office": requests(office * drift(120, 0.08), 20),
        "hourly-job": requests((10 * daily + 12 * (minute % 60 < 10)) * drift(200, 0.1), 20),
        "wandering": requests(25 * drift(400, 0.5), 40),
        "small": requests(2.5 * daily * drift(200, 0.15), 40),
        "large": requests(250 * daily * drift(100, 0.08) * drift(3, 0.02), 20),
    }
