"""The filter, and the function that available_filters names."""

import threading
from collections.abc import Iterable, Sequence

from nova.scheduler import filters
from oslo_log import log

from nova_kdqn import (
    advice,
    conf,
    describe,
    later_filters,
    loading,
    operator_weighers,
    screening,
    weighers,
)
from nova_kdqn.describe import HostState, RequestSpec

LOG = log.getLogger(__name__)


class KdqnFilter(filters.BaseHostFilter):
    """Narrows a long list to the daemon's best hosts, so that Nova works only on those.

    KdqnWeigher then puts the others back, behind them. So the claims, the alternates and the rest
    of a batch have every host that they would have had without us. The filters that follow this
    one see a host that was put back only if Nova comes to it.
    """

    def __init__(self) -> None:
        conf.check()
        self._pass = threading.local()
        self._later: list[later_filters.Filter] | None = None  # None if it must not narrow
        try:
            self._later = _later_filters(type(self).__name__)
        except Exception as error:
            LOG.warning("KdqnFilter will not narrow the list: %s", error)

    def run_filter_for_index(self, index: int) -> bool:
        self._pass.index = index  # nothing else tells a filter which server of a batch is next
        return True

    def filter_all(
        self, filter_obj_list: Iterable[HostState], spec_obj: RequestSpec
    ) -> Sequence[HostState]:
        hosts = list(filter_obj_list)
        advice.forget()
        if self._later is None:
            return hosts
        if self._later:
            return screening.shortlist(
                self._later, hosts, spec_obj, vars(self._pass).get("index", 0)
            )
        return advice.for_filter(hosts, spec_obj, describe.shortlist_length())


def _later_filters(name: str) -> list[later_filters.Filter]:
    """Raises ValueError if narrowing could cost a boot, or let in a host unfiltered."""
    enabled, configured = conf.CONF.filter_scheduler.enabled_filters, operator_weighers.configured()
    if enabled.count(name) != 1:
        raise ValueError("enabled_filters must name it once")
    if not (configured.include_ours and weighers.can_put_back()):
        raise ValueError("KdqnWeigher cannot put hosts back")
    later = enabled[enabled.index(name) + 1 :]
    if later and not configured.end_with_ours:
        raise ValueError("a weigher after KdqnWeigher would see hosts that are not filtered")
    return later_filters.load(later)


def all_filters() -> list[type]:
    return loading.load_classes("nova_kdqn.filters")
