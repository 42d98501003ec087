"""The filter, and the function that available_filters names."""

from collections.abc import Iterable

from nova.scheduler import filters

from nova_kdqn import advice, conf, describe, loading
from nova_kdqn.describe import HostState, RequestSpec


class KdqnFilter(filters.BaseHostFilter):
    """Narrows a long list to the daemon's best hosts, so that Nova weighs only those.

    List it last in enabled_filters. It never empties the list.
    """

    def __init__(self) -> None:
        conf.check()

    def filter_all(
        self, filter_obj_list: Iterable[HostState], spec_obj: RequestSpec
    ) -> list[HostState]:
        hosts = list(filter_obj_list)
        best = advice.for_filter(hosts, spec_obj)
        # A group's next member may need any host, and dropped hosts never come back.
        if not best or describe.field(spec_obj, "instance_group"):
            return hosts
        kept = set(best)
        # Alternates must share their winner's cell.
        wanted = conf.CONF.scheduler.max_attempts
        batch = describe.field(spec_obj, "num_instances") or 1
        for cell in {host.cell_uuid for host in best[:batch]}:
            if sum(host.cell_uuid == cell for host in best) < wanted + batch:
                others = [host for host in hosts if host.cell_uuid == cell and host not in kept]
                kept.update(others[: wanted - 1])
        return [host for host in hosts if host in kept]


def all_filters() -> list[type]:
    return loading.load_classes("nova_kdqn.filters")
