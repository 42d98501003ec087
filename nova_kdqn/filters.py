"""The filter, and the function that available_filters names."""

from collections.abc import Iterable, Sequence

from nova.scheduler import filters
from oslo_log import log

from nova_kdqn import advice, conf, describe, last_word, loading, weighers
from nova_kdqn.describe import HostState, RequestSpec

LOG = log.getLogger(__name__)


class KdqnFilter(filters.BaseHostFilter):
    """Narrows a long list to the daemon's best hosts, so that Nova weighs only those.

    KdqnWeigher then puts the others back, behind them. So the claims, the alternates and the rest
    of a batch have every host that they would have had without us.
    """

    def __init__(self) -> None:
        conf.check()
        name = type(self).__name__
        # A later filter would never see the hosts that are put back.
        self._is_last = conf.CONF.filter_scheduler.enabled_filters[-1:] == [name]
        self._narrows = last_word.configured().include_ours and weighers.can_put_back()
        if not self._is_last:
            LOG.warning("%s is not last in enabled_filters, so it will not narrow the list", name)
        elif not self._narrows:
            LOG.warning("KdqnWeigher cannot put hosts back, so %s will not narrow the list", name)

    def filter_all(
        self, filter_obj_list: Iterable[HostState], spec_obj: RequestSpec
    ) -> Sequence[HostState]:
        hosts = list(filter_obj_list)
        ranking = advice.for_filter(hosts, spec_obj).ranking if self._is_last else ()
        return ranking[: describe.shortlist_length()] if ranking and self._narrows else hosts


def all_filters() -> list[type]:
    return loading.load_classes("nova_kdqn.filters")
