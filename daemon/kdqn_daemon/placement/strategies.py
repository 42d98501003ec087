"""Which strategy places a server."""

from collections.abc import Mapping
from typing import NamedTuple

from nova_kdqn import names, protocol

ANY_PROJECT = "*"
Labels = Mapping[str, Mapping[str, str]]  # a strategy by project, and then by kdqn:app label


class ChosenStrategy(NamedTuple):
    strategy: str
    source: str
    ignored: list[str]  # what else was asked for, and why it did not count


def choose(request: protocol.Request, labels: Labels, default: str) -> ChosenStrategy:
    """The flavor comes first, then the hint, the application, an aggregate and the default."""
    ignored = list(request.ignored)
    if request.strategy in names.STRATEGIES:
        return ChosenStrategy(request.strategy, request.strategy_source, ignored)
    if request.strategy:
        ignored.append(f"{request.strategy!r}, from {request.strategy_source}, is no strategy")
    for scope in (request.project, ANY_PROJECT):
        if strategy := labels.get(scope, {}).get(request.app):
            return ChosenStrategy(strategy, f"application {request.app}", ignored)
    if request.app:
        ignored.append(f"no strategy is known for application {request.app!r}")
    for aggregate in _holding_all_candidates(request):
        source = f"aggregate {aggregate['name']}"
        if aggregate["strategy"] in names.STRATEGIES:
            return ChosenStrategy(aggregate["strategy"], source, ignored)
        ignored.append(f"{aggregate['strategy']!r}, from {source}, is no strategy")
    return ChosenStrategy(default, "the default", ignored)


def _holding_all_candidates(request: protocol.Request) -> list[protocol.Aggregate]:
    """Return those that name a strategy, the smallest first."""
    numbers = {n for n, aggregate in enumerate(request.aggregates) if aggregate["strategy"]}
    if numbers:
        numbers = numbers.intersection(*(place["aggregates"] for place in request.locations))
    found = [request.aggregates[number] for number in numbers]
    return sorted(found, key=lambda aggregate: (aggregate["hosts"], aggregate["name"]))
