"""Objectives, and the goals that strategies and operators set over them."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

from kdqn_daemon.errors import KdqnError


class Goal(NamedTuple):
    """A weight for each objective. The weights add up to 1."""

    performance: float = 0.0  # VMs get the CPU that they ask for
    utilisation: float = 0.0  # capacity is used, not stranded, so few VMs are turned away
    balance: float = 0.0
    energy: float = 0.0
    cost: float = 0.0

    @property
    def empties_hosts(self) -> bool:
        return self.energy + self.cost > max(self.balance, 0.25)

    @property
    def keeps_room(self) -> bool:
        """Whether room counts for so much that the model may choose among free devices."""
        return self.utilisation >= 0.75


OBJECTIVES = Goal._fields
STRATEGY_GOALS = {
    "capacity": Goal(utilisation=1.0),
    "load": Goal(balance=1.0),
    "energy": Goal(energy=1.0),
    "cost": Goal(cost=1.0),
    "sla": Goal(performance=1.0),
}
AUTO_GOALS = {  # from the calmest state to the most urgent
    "slack": Goal(performance=0.33, utilisation=0.3, energy=0.37),
    "filling": Goal(performance=0.3, utilisation=0.55, energy=0.15),
    "full": Goal(performance=0.2, utilisation=0.8),
    "starved": Goal(performance=0.7, utilisation=0.15, energy=0.15),
}
# These hold while every flavor has free slots, as a cloud can stay 80% full for years. CPU
# contention changes the weights only slightly: new VMs avoid a hot host anyway, and a host that
# they open may stay on for months.
SAVING_GOAL = Goal(performance=0.55, utilisation=0.15, energy=0.3)
# Many hosts are about as good for utilisation, so a little weight on energy still saves much.
CAREFUL_GOAL = Goal(utilisation=0.94, energy=0.06)
# With overcommit it takes more, since performance spreads.
CAREFUL_SHARING_GOAL = Goal(performance=0.2, utilisation=0.62, energy=0.18)
# With no weight on energy, an hour of scarce room would open hosts that then stay on for weeks.
SCARCE_SHARING_GOAL = Goal(performance=0.1, utilisation=0.75, energy=0.15)
AMPLE_GOALS = {
    "slack": SAVING_GOAL,
    "filling": SAVING_GOAL,
    "starved": Goal(performance=0.65, utilisation=0.1, energy=0.25),
}
# No other strategy has these, so a model can be tuned for them alone. Where room is dear and CPUs
# are not shared, auto has none of them, and places as capacity does.
AUTO_ONLY = frozenset(
    {*AUTO_GOALS.values(), *AMPLE_GOALS.values(), CAREFUL_SHARING_GOAL, SCARCE_SHARING_GOAL}
)
# The objectives that give way to utilisation, by how much room is left. Balance is the first,
# because spreading uses up the places for large flavors long before a cloud is full.
YIELDING = {
    "ample": (),
    "shrinking": (),  # the cloud is filling fast. Only auto heeds this and the next.
    "dear": (),  # devices are in demand
    "scarce": ("balance",),
    "exhausted": ("performance", "balance", "energy", "cost"),
}
YIELDED = 0.9  # of their weight


def _of_auto(state: str, room: str, is_overcommitted: bool) -> Goal:
    if room == "ample" and state in AMPLE_GOALS:
        return AMPLE_GOALS[state]
    if state == "starved":
        return AUTO_GOALS[state]
    if room == "shrinking" and state != "full":
        return CAREFUL_SHARING_GOAL if is_overcommitted else CAREFUL_GOAL
    return SCARCE_SHARING_GOAL if is_overcommitted else STRATEGY_GOALS["capacity"]


@functools.cache
def of_strategy(strategy: str, state: str, room: str, is_overcommitted: bool = True) -> Goal:
    """state is one of AUTO_GOALS, and room is one of YIELDING."""
    if strategy == "auto":
        return _of_auto(state, room, is_overcommitted)
    weights = STRATEGY_GOALS[strategy]._asdict()
    for objective in YIELDING[room]:
        weights["utilisation"] += YIELDED * weights[objective]
        weights[objective] = round((1 - YIELDED) * weights[objective], 9)
    return Goal(**weights)


def from_weights(weights: Mapping[str, float]) -> Goal:
    """Return an operator's weights, scaled to add up to 1."""
    for name, weight in weights.items():
        if name not in OBJECTIVES:
            raise KdqnError(f"{name!r} is not an objective; choose from {', '.join(OBJECTIVES)}")
        if not 0 <= weight < 1e9:
            raise KdqnError(f"The weight of {name} must be a number from 0 up, not {weight}")
    total = sum(weights.values())
    if not total:
        raise KdqnError("At least one weight must be above 0")
    return Goal(**{name: weight / total for name, weight in weights.items()})


def parse(text: str) -> Goal:
    """Read weights written as energy=2,cost=1."""
    weights = {}
    for part in text.split(","):
        name, _, weight = part.partition("=")
        try:
            weights[name.strip().lower()] = float(weight)
        except ValueError:
            raise KdqnError(f"{part!r} is not OBJECTIVE=WEIGHT, such as energy=2") from None
    return from_weights(weights)
