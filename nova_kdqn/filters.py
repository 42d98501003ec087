"""The filter, and the function that available_filters names."""

from collections.abc import Iterable

from nova.scheduler import filters
from oslo_log import log

from nova_kdqn import advice, conf, describe, loading
from nova_kdqn.describe import HostState, RequestSpec

LOG = log.getLogger(__name__)


class KdqnFilter(filters.BaseHostFilter):
    """Narrows a long list to the daemon's best hosts, so that Nova weighs only those.

    It never empties the list. Unless it is last in enabled_filters it does nothing, since a later
    filter might refuse every host that it kept.
    """

    def __init__(self) -> None:
        conf.check()
        name = type(self).__name__
        self._is_last = conf.CONF.filter_scheduler.enabled_filters[-1:] == [name]
        if not self._is_last:
            LOG.warning("%s is not last in enabled_filters, so it will not narrow the list", name)

    def filter_all(
        self, filter_obj_list: Iterable[HostState], spec_obj: RequestSpec
    ) -> list[HostState]:
        hosts = list(filter_obj_list)
        best = advice.for_filter(hosts, spec_obj) if self._is_last else ()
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
