"""One ranking for each pass, shared by the filter and the weigher. Nothing here raises."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

from oslo_log import log

from nova_kdqn import client, describe, last_word, protocol, reports
from nova_kdqn.conf import CONF
from nova_kdqn.describe import HostState, RequestSpec

LOG = log.getLogger(__name__)
BREAKER = client.Breaker()


class Advice(NamedTuple):
    ranking: Sequence[HostState] = ()  # all the hosts, best first; none if Nova decides alone
    has_last_word: bool = False  # it already holds the votes of the operator's weighers


class _Pass(threading.local):
    """Nova filters and then weighs in one thread, with one RequestSpec for a whole batch."""

    spec: RequestSpec = None
    advice = Advice()
    failed_spec: RequestSpec = None


_pass = _Pass()


def _ask(hosts: Sequence[HostState], spec: RequestSpec) -> Advice:
    request = describe.request(spec, hosts, BREAKER.unreported)
    if request is None:
        return Advice()
    options = CONF.kdqn
    if spec is _pass.failed_spec or not BREAKER.allows(options.retry_seconds):
        BREAKER.fell_back()
        return Advice()
    columns, aggregates, locations, metadata = reports.of(spec, hosts)
    if preference := last_word.configured().preference(spec, hosts, metadata):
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
        return Advice()
    if BREAKER.close(request.fallbacks):
        LOG.info("kdqn-daemon answers again")
    if not reply.active:
        return Advice()
    return Advice([hosts[place] for place in reply.order], bool(preference))


def _advice(hosts: Sequence[HostState], spec: RequestSpec) -> Advice:
    try:
        return _ask(hosts, spec)
    except Exception:  # Nova catches nothing: it would fail the boot
        BREAKER.fell_back()
        LOG.exception("nova-kdqn failed; Nova decides alone")
        return Advice()


def for_filter(hosts: Sequence[HostState], spec: RequestSpec) -> Advice:
    _pass.spec, _pass.advice = spec, _advice(hosts, spec)
    return _pass.advice


def for_weigher(hosts: Sequence[HostState], spec: RequestSpec) -> Advice:
    """Return what the filter was told in this pass, or ask if it did not run."""
    asked, advice = _pass.spec is spec, _pass.advice
    _pass.spec, _pass.advice = None, Advice()
    return advice if asked else _advice(hosts, spec)
