"""Ranks first, and then filters down the ranking until enough hosts pass."""

from collections.abc import Sequence

from oslo_log import log

from nova_kdqn import advice, describe, later_filters, operator_weighers, reports, unfiltered
from nova_kdqn.advice import Advice
from nova_kdqn.describe import HostState, RequestSpec

LOG = log.getLogger(__name__)

# Nova filters the short list again, and with one host left it would call no weigher.
SPARE_HOSTS = 2
FIRST_REPORT = 32  # refusals after which the daemon ranks again; four times as many each time
RARE = 8  # once one host in so many is refused in the search for a few, all are filtered


def shortlist(
    later: Sequence[later_filters.Filter], hosts: list[HostState], spec: RequestSpec, index: int
) -> list[HostState]:
    """Return the best few hosts that pass. Without a ranking, return all that still may."""
    screening = _Screening(later, hosts, spec, index)
    try:
        if found := screening.best():
            return found
    except Exception:  # if a filter raised it, Nova's own run will too
        advice.BREAKER.fell_back()
        LOG.exception("nova-kdqn failed; Nova decides alone")
        advice.hand_over(spec, Advice())
    return screening.all_left()


class _Screening:
    def __init__(
        self,
        later: Sequence[later_filters.Filter],
        hosts: list[HostState],
        spec: RequestSpec,
        index: int,
    ) -> None:
        self._later, self._hosts, self._spec, self._index = later, hosts, spec, index
        self._run = later_filters.Run(later, spec, index)
        guarded = unfiltered.release(hosts)
        self._new = guarded if index else set(hosts)
        self._passed: dict[HostState, None] = {}
        self._refused: set[HostState] = set()
        self._unreported: list[HostState] = []
        self._enough = describe.hosts_needed() + SPARE_HOSTS

    def best(self) -> list[HostState]:
        """Return no hosts where Nova has to filter them all."""
        offered = [host for host in self._hosts if host.allocation_candidates]
        if not (offered and describe.is_ours(self._spec)):  # with no claims, no guard would hold
            return []
        self._sample(offered)
        if not self._passed:
            LOG.info(
                "Filtering removed all hosts for the request with instance ID '%s'. Refused by: %s",
                *(describe.field(self._spec, "instance_uuid"), dict(self._run.refusals)),
            )
            return []
        if operator_weighers.configured().voters(reports.aggregate_metadata(offered)):
            self._check(offered)  # their votes are scaled over the hosts that pass
        self._settle_aggregates(offered)
        answer = self._ranked(self._left(offered))
        if not (answer and answer.is_active):
            advice.hand_over(self._spec, Advice())
            return []
        best, rest = answer.ranking[: self._enough], answer.ranking[self._enough :]
        run = self._run
        if not self._index and len({host.cell_uuid for host in answer.ranking}) > 1:
            # Nova changes the spec, and may then look far down for alternates in the winner's cell.
            run = later_filters.Run(self._later, self._spec.obj_clone(), 0)
        unfiltered.guard(rest, run.admits, self._new)
        advice.hand_over(self._spec, Advice(answer.ranking, len(best), answer.has_operator_weights))
        return best

    def all_left(self) -> list[HostState]:
        self._catch_up(self._hosts)
        return self._left(self._hosts)

    def _sample(self, hosts: list[HostState]) -> None:
        """Find a host that passes. Where few or none do, a ranking of all would be wasted."""
        done = 0
        while done < len(hosts) and len(self._passed) < min(len(self._refused) + 1, self._enough):
            is_rare = len(self._refused) * RARE > len(hosts)
            self._check(hosts[done : (done := len(hosts) if is_rare else 2 * done + 1)])

    def _settle_aggregates(self, hosts: list[HostState]) -> None:
        """An aggregate counts if it has every host that passes, so look for one outside it."""
        for aggregate in next(iter(self._passed)).aggregates:
            if describe.affects_ranking(self._spec, describe.field(aggregate, "metadata") or {}):
                outside = [h for h in hosts if id(aggregate) not in map(id, h.aggregates)]
                if self._passed.keys().isdisjoint(outside):
                    self._walk(outside, 1, len(hosts))

    def _ranked(self, hosts: list[HostState]) -> advice.Answer | None:
        """Return a ranking that starts with enough hosts that pass, or has only such hosts."""
        answer, patience = self._ask(hosts, 0), FIRST_REPORT
        while answer and not self._walk(answer.ranking, self._enough, patience):
            answer, patience = self._ask(self._left(hosts), answer.decision), 4 * patience
        if not (answer and self._unreported):
            return answer
        # The booking and the record must not name a host that was refused.
        if not (final := self._ask(list(self._passed), answer.decision)):
            return None
        rest = [host for host in self._left(answer.ranking) if host not in self._passed]
        best, others = final.ranking[: self._enough], final.ranking[self._enough :]
        return final._replace(ranking=best + rest + others)

    def _ask(self, hosts: list[HostState], revises: int) -> advice.Answer | None:
        refused, self._unreported = self._unreported, []
        return advice.ask(
            hosts,
            self._spec,
            kind=describe.kind(self._spec),
            passed=[host.uuid for host in self._passed],
            refused=[host.uuid for host in refused],
            revises=revises,
        )

    def _walk(self, hosts: list[HostState], wanted: int, patience: int) -> bool:
        """Filter in order until so many pass. Returns False if more than patience are refused."""
        done = found = 0
        while done < len(hosts) and found < wanted:
            if done - found > patience:
                return False
            step = hosts[done : done + max(wanted - found, (done - found) // 4)]
            self._check(step)
            done, found = done + len(step), found + len(self._passed.keys() & step)
        return True

    def _check(self, hosts: list[HostState]) -> None:
        passed, refused = self._passed, self._refused
        unknown = [host for host in hosts if host not in refused and host not in passed]
        passed |= dict.fromkeys(self._run.trial(self._catch_up(unknown)))
        failed = [host for host in unknown if host not in passed]
        refused.update(failed)
        self._unreported += failed

    def _catch_up(self, hosts: list[HostState]) -> list[HostState]:
        if not self._index:
            return hosts
        late = [host for host in hosts if host in self._new]
        self._new.difference_update(late)
        self._refused.update(set(late).difference(self._run.catch_up(late)))
        return self._left(hosts)

    def _left(self, hosts: list[HostState]) -> list[HostState]:
        refused = self._refused
        return [host for host in hosts if host not in refused] if refused else hosts
