"""Runs the weighers that keep the last word, so that the ranking only breaks their ties.

Nova does not show a plugin the other weighers, so these are second instances of their classes.
"""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from nova.scheduler import weights

from nova_kdqn import weigher_roles
from nova_kdqn.conf import CONF
from nova_kdqn.describe import HostState, RequestSpec
from nova_kdqn.weigher_roles import Role

HANDLER = weights.HostWeightHandler()


class Weighers:
    """Those that weight_classes names."""

    def __init__(self, paths: Sequence[str], replaced: Sequence[str]) -> None:
        self.include_ours = self.end_with_ours = False
        self._operators: list[Any] = []
        self._novas: list[tuple[weigher_roles.Stock, Any]] = []
        for cls in HANDLER.get_matching_classes(paths):
            path = f"{cls.__module__}.{cls.__name__}"
            role, stock = weigher_roles.role(path, replaced), weigher_roles.stock(path)
            self.end_with_ours = role is Role.OURS
            self.include_ours |= self.end_with_ours
            if role is Role.OPERATOR:
                self._operators.append(cls())
            elif stock and role in (Role.HONOURED, Role.OUTVOTED):
                self._novas.append((stock, cls()))

    def voters(self, metadata: Sequence[Mapping[str, str]]) -> list[Any]:
        """Return those that keep the last word. metadata is that of the hosts' aggregates."""
        return self._operators + [
            weigher
            for stock, weigher in self._novas
            if stock.role is Role.OUTVOTED and _is_raised(stock, metadata)
        ]

    def preference(
        self, spec: RequestSpec, hosts: Sequence[HostState], metadata: Sequence[Mapping[str, str]]
    ) -> list[int] | None:
        """Return each host's level, 0 for the best; None if no such weigher has an opinion."""
        if not (voters := self.voters(metadata)):
            return None
        # The daemon sees to these by itself, but here they may outvote the others.
        voters += [
            weigher
            for stock, weigher in self._novas
            if stock.role is Role.HONOURED and (stock.default > 1 or _is_raised(stock, metadata))
        ]
        total = {each.obj: each.weight for each in HANDLER.get_weighed_objects(voters, hosts, spec)}
        level = {value: n for n, value in enumerate(sorted(set(total.values()), reverse=True))}
        return [level[total[host]] for host in hosts] if len(level) > 1 else None


def configured() -> Weighers:
    return _load(tuple(CONF.filter_scheduler.weight_classes), tuple(CONF.kdqn.replaced_weighers))


_load = functools.cache(Weighers)


def _is_raised(weigher: weigher_roles.Stock, metadata: Sequence[Mapping[str, str]]) -> bool:
    multipliers = [CONF.filter_scheduler[weigher.option]]
    for each in metadata:
        if weigher.option in each:
            with contextlib.suppress(ValueError):  # Nova then uses nova.conf
                multipliers.append(float(each[weigher.option]))
    return any(weigher_roles.is_raised(weigher, multiplier) for multiplier in multipliers)
