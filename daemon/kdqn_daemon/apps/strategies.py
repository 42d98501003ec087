"""A strategy is a weight for each objective. Its text form is `cost`, or `cost=2,sla=1`."""

import math

NAMES = ("cost", "load", "energy", "sla")
EVEN_MIX = "auto"

Weights = dict[str, float]


def parse(text: str) -> Weights:
    """Raises ValueError with a message for the user."""
    if text.strip().lower() == EVEN_MIX:
        return normalised(dict.fromkeys(NAMES, 1.0))
    weights: Weights = {}
    for term in text.lower().split(","):
        name, mark, weight = (word.strip() for word in term.partition("="))
        if name not in NAMES or name in weights:
            known = f"{', '.join(NAMES)}, {EVEN_MIX} or a mix such as cost=2,sla=1"
            raise ValueError(f"{text[:80]!r} is not a strategy; use {known}")
        try:
            weights[name] = float(weight) if mark else 1.0
        except ValueError:
            raise ValueError(f"the weight of {name}, {weight[:80]!r}, is not a number") from None
    return normalised(weights)


def normalised(weights: Weights) -> Weights:
    total = sum(weights.values())
    if not 0 < total < math.inf or min(weights.values()) < 0:
        raise ValueError("weights must be finite and not negative, and one must be above 0")
    return {name: weights[name] / total for name in NAMES if weights.get(name)}


def spell(weights: Weights) -> str:
    if len(weights) == 1:
        return next(iter(weights))
    if weights == parse(EVEN_MIX):
        return EVEN_MIX
    return ",".join(f"{name}={weight:.3g}" for name, weight in weights.items())


def for_servers(weights: Weights) -> str:
    """The placement strategy of an application's servers: its heaviest objective, if one is."""
    heaviest = [name for name, weight in weights.items() if weight == max(weights.values())]
    return heaviest[0] if len(heaviest) == 1 else EVEN_MIX
