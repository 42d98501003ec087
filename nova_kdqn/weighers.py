"""The weigher, and the function that weight_classes names."""

import math
import types
from collections.abc import Iterable
from typing import Any

from nova.scheduler import weights

from nova_kdqn import advice, conf, loading
from nova_kdqn.describe import HostState, RequestSpec

RANKS = 100


class KdqnWeigher(weights.BaseHostWeigher):
    """Weighs hosts by their place in the daemon's ranking; without one, all weigh 0.

    Places and not scores, so that each step is wide enough to outvote the stock spreaders.
    """

    minval = 0
    maxval = 1

    def __init__(self) -> None:
        conf.check()
        self._multiplier = float(conf.CONF.kdqn.weight_multiplier)  # Nova asks once per host

    def weight_multiplier(self, host_state: HostState) -> float:
        return self._multiplier

    def weigh_objects(
        self, weighed_obj_list: list[Any], weight_properties: RequestSpec
    ) -> list[float]:
        hosts = [weighed.obj for weighed in weighed_obj_list]
        ranking, shortlisted, has_operator_weights = advice.for_weigher(hosts, weight_properties)
        if has_operator_weights:
            # Nova has scaled those votes over the short list alone, which can change their sum.
            for weighed in weighed_obj_list:
                weighed.weight = 0.0
        # A filter that ran after ours may have dropped some of the short list.
        weight = {host: 1 - place / RANKS for place, host in enumerate(ranking[:shortlisted])}
        _put_back(weighed_obj_list, ranking[shortlisted:])
        return [weight.get(host, 0.0) for host in hosts]

    def _weigh_object(self, obj: HostState, weight_properties: RequestSpec) -> float:
        return 0.0  # abstract in Nova, and never called


def _put_back(weighed: list[Any], hosts: Iterable[HostState]) -> None:
    """Add to the list that Nova will sort. The sort is stable, so these stay in their order."""
    weighed.extend([weights.WeighedHost(host, -math.inf) for host in hosts])


def can_put_back() -> bool:
    """Try it on this Nova's own handler, since no interface promises that it works."""
    hosts = [types.SimpleNamespace(host=name, nodename=name) for name in "abc"]

    class Trial(KdqnWeigher):
        def weigh_objects(
            self, weighed_obj_list: list[Any], weight_properties: None
        ) -> list[float]:
            _put_back(weighed_obj_list, hosts[2:])
            return [1, 0]

    try:
        result = weights.HostWeightHandler().get_weighed_objects([Trial()], hosts[:2], None)
    except Exception:
        return False
    return [each.obj for each in result] == hosts


def all_weighers() -> list[type]:
    return loading.load_classes("nova_kdqn.weighers")
