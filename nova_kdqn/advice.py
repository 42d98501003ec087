"""One ranking for each pass, shared by the filter and the weigher. Nothing here raises."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from oslo_log import log

from nova_kdqn import client, describe, operator_weighers, protocol, reports
from nova_kdqn.conf import CONF
from nova_kdqn.describe import HostState, RequestSpec

LOG = log.getLogger(__name__)
BREAKER = client.Breaker()


class Advice(NamedTuple):
    ranking: Sequence[HostState] = ()  # all the hosts, best first; none if Nova decides alone
    shortlisted: int = 0  # how many of them the filter passed on
    has_operator_weights: bool = False  # it already holds the votes of the operator's weighers


class Answer(NamedTuple):
    ranking: list[HostState]
    has_operator_weights: bool
    is_active: bool
    decision: int


class _Pass(threading.local):
    """Nova filters and then weighs in one thread, with one RequestSpec for a whole batch."""

    spec: RequestSpec = None
    advice = Advice()
    failed_spec: RequestSpec = None


_pass = _Pass()


def _ask(hosts: Sequence[HostState], spec: RequestSpec, fields: dict[str, Any]) -> Answer | None:
    request = describe.request(spec, hosts, BREAKER.unreported)
    if request is None:
        return None
    request = request._replace(**fields)
    options = CONF.kdqn
    if spec is _pass.failed_spec or not BREAKER.allows(options.retry_seconds):
        BREAKER.fell_back()
        return None
    columns, aggregates, locations, metadata = reports.of(spec, hosts)
    if preference := operator_weighers.configured().preference(spec, hosts, metadata):
        columns["preference"] = preference
    bound = describe.bound_aggregate(spec, aggregates, metadata)
    request = request._replace(aggregates=aggregates, locations=locations, aggregate=bound)
    try:
        message = protocol.encode_request(request, columns)
        body = client.exchange(options.socket_path, message, options.timeout_ms / 1000)
        reply = protocol.decode_reply(body, request)
    except (OSError, protocol.ProtocolError) as error:
        _pass.failed_spec = spec  # however long a batch takes, it waits only once
        BREAKER.open(options.retry_seconds)
        BREAKER.fell_back()
        LOG.warning(
            "No ranking from kdqn-daemon at %s: %s. Nova decides alone for %g s (%d passes so far)",
            *(options.socket_path, error, options.retry_seconds, BREAKER.fallbacks),
        )
        return None
    if BREAKER.close(request.fallbacks):
        LOG.info("kdqn-daemon answers again")
    ranking = [hosts[place] for place in reply.order]
    return Answer(ranking, bool(preference), reply.active, reply.decision)


def ask(hosts: Sequence[HostState], spec: RequestSpec, **fields: Any) -> Answer | None:
    """fields are further ones of protocol.Request."""
    try:
        return _ask(hosts, spec, fields)
    except Exception:  # Nova catches nothing: it would fail the boot
        BREAKER.fell_back()
        LOG.exception("nova-kdqn failed; Nova decides alone")
        return None


def _advice(hosts: Sequence[HostState], spec: RequestSpec, shortlisted: int) -> Advice:
    answer = ask(hosts, spec)
    if not (answer and answer.is_active):
        return Advice()
    return Advice(answer.ranking, shortlisted, answer.has_operator_weights)


def hand_over(spec: RequestSpec, advice: Advice) -> None:
    """Leave it for this pass's weigher."""
    _pass.spec, _pass.advice = spec, advice


def forget() -> None:
    hand_over(None, Advice())


def for_filter(hosts: list[HostState], spec: RequestSpec, shortlisted: int) -> Sequence[HostState]:
    """Return so many of the best hosts, or without a ranking all of them."""
    hand_over(spec, _advice(hosts, spec, shortlisted))
    return _pass.advice.ranking[:shortlisted] or hosts


def for_weigher(hosts: Sequence[HostState], spec: RequestSpec) -> Advice:
    """Return what the filter was told in this pass, or ask if it did not run."""
    asked, advice = _pass.spec is spec, _pass.advice
    forget()
    return advice if asked else _advice(hosts, spec, len(hosts))
