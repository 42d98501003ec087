"""How good a run was."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kdqn_daemon.fleet.usage import Mask, is_in_use
from kdqn_daemon.simulation.cases import TICK_SECONDS, Floats

ASLEEP_WATTS = 10  # a BMC stays on


class Metrics(NamedTuple):
    rejected_pct: float  # of the requested vCPUs
    density_pct: float  # allocated vCPUs over the capacity of the hosts in use
    kwh: float  # without a takeover, this and cost count an empty host as powered down
    cost: float
    imbalance: float  # standard deviation of allocation over hosts; mean of CPU and RAM
    starved_pct: float  # of CPU demand, above the physical cores

    def rounded(self) -> list[float]:
        return [round(x, digits) for x, digits in zip(self, (3, 1, 2, 2, 4, 3), strict=True)]


class Sample(NamedTuple):
    """The fleet at one tick, or the sum over many."""

    ticks: float
    watts: float
    price: float
    allocated: float
    powered: float
    demanded: float
    starved: float
    imbalance: float
    empty_hosts: float = 0  # that are awake. Without a takeover, watts and price leave them out.
    empty_watts: float = 0  # with those of sleeping hosts
    empty_price: float = 0
    asleep_hosts: float = 0


def sample(
    capacity: Floats, costs: Floats, used: Floats, busy: Floats, awake: Mask | None = None
) -> Sample:
    """costs is Case.running_costs; busy is each host's demand for cores.

    Without awake, the hosts in use are the only ones that draw power and cost money.
    """
    cores, idle, peak, price = costs
    in_use = is_in_use(used[:, 0])
    on = in_use if awake is None else awake
    empty = ~in_use if awake is None else awake & ~in_use
    watts = idle + (peak - idle) * np.minimum(busy / cores, 1)
    asleep = 0 if awake is None else int(np.count_nonzero(~awake))
    return Sample(
        1,
        watts[on].sum() + ASLEEP_WATTS * asleep,
        price[on].sum(),
        used[:, 0].sum(),
        capacity[in_use, 0].sum(),
        busy.sum(),
        np.maximum(busy - cores, 0).sum(),
        (used[:, :2] / capacity[:, :2]).std(axis=0).mean(),
        empty.sum(),
        watts[empty].sum() + ASLEEP_WATTS * asleep,
        price[empty].sum(),
        asleep,
    )


def total(samples: Sequence[Sample]) -> Sample:
    return Sample(*np.reshape(samples, (-1, len(Sample._fields))).sum(axis=0))


def summarise(total: Sample, rejected_cpu: float, requested_cpu: float) -> Metrics:
    def ratio(part: float, whole: float) -> float:
        return float(part / whole) if whole else 0.0

    hours = TICK_SECONDS / 3600
    return Metrics(
        100 * ratio(rejected_cpu, requested_cpu),
        100 * ratio(total.allocated, total.powered),
        float(total.watts) * hours / 1000,
        float(total.price) * hours,
        ratio(total.imbalance, total.ticks),
        100 * ratio(total.starved, total.demanded),
    )
