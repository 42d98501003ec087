"""The weigher, and the function that weight_classes names."""

from collections.abc import Sequence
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
        self, weighed_obj_list: Sequence[Any], weight_properties: RequestSpec
    ) -> list[float]:
        hosts = [weighed.obj for weighed in weighed_obj_list]
        best = advice.for_weigher(hosts, weight_properties)
        weight = {host: 1 - place / RANKS for place, host in enumerate(best[:RANKS])}
        return [weight.get(host, 0.0) for host in hosts]

    def _weigh_object(self, obj: HostState, weight_properties: RequestSpec) -> float:
        return 0.0  # abstract in Nova, and never called


def all_weighers() -> list[type]:
    return loading.load_classes("nova_kdqn.weighers")
