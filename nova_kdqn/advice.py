"""One ranking for each pass, shared by the filter and the weigher. Nothing here raises."""

import threading
from collections.abc import Sequence

from oslo_log import log

from nova_kdqn import client, describe, protocol
from nova_kdqn.conf import CONF
from nova_kdqn.describe import HostState, RequestSpec

LOG = log.getLogger(__name__)
BREAKER = client.Breaker()


class _Pass(threading.local):
    """Nova filters and then weighs in one thread, with one RequestSpec for a whole batch."""

    spec: RequestSpec = None
    ranking: Sequence[HostState] = ()
    failed_spec: RequestSpec = None


_pass = _Pass()


def _ask(hosts: Sequence[HostState], spec: RequestSpec) -> list[HostState]:
    request = describe.request(spec, hosts, BREAKER.unreported)
    if request is None:
        return []
    options = CONF.kdqn
    if spec is _pass.failed_spec or not BREAKER.allows(options.retry_seconds):
        BREAKER.fell_back()
        return []
    try:
        message = protocol.encode_request(request, describe.reports(spec, hosts))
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
        return []
    if BREAKER.close(request.fallbacks):
        LOG.info("kdqn-daemon answers again")
    return [hosts[place] for place in reply.order] if reply.active else []


def _ranking(hosts: Sequence[HostState], spec: RequestSpec) -> list[HostState]:
    try:
        return _ask(hosts, spec)
    except Exception:  # Nova catches nothing: it would fail the boot
        BREAKER.fell_back()
        LOG.exception("nova-kdqn failed; Nova decides alone")
        return []


def for_filter(hosts: Sequence[HostState], spec: RequestSpec) -> Sequence[HostState]:
    """Return the best hosts, best first; none if Nova should decide alone."""
    _pass.spec, _pass.ranking = spec, _ranking(hosts, spec)
    return _pass.ranking


def for_weigher(hosts: Sequence[HostState], spec: RequestSpec) -> Sequence[HostState]:
    """Return what the filter was told in this pass, or ask if it did not run."""
    asked, ranking = _pass.spec is spec, _pass.ranking
    _pass.spec, _pass.ranking = None, ()
    return ranking if asked else _ranking(hosts, spec)
