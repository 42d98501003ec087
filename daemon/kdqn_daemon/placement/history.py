"""What past requests say about the next ones: the mix of flavors, bursts and lifetimes."""

import collections
from collections.abc import Hashable
from typing import NamedTuple

from kdqn_daemon.fleet import resources
from kdqn_daemon.fleet.resources import Size
from kdqn_daemon.fleet.server import Server
from kdqn_daemon.placement.mix import Demand

BURST_GAP_SECONDS = 300
LONG_LIFE_SECONDS = 3 * 3600
PRIOR_LONG_SHARE = 0.3
PRIOR_STRENGTH = 10  # VMs that a group needs before its own record counts for half
MEMORY = 400  # a group's record follows about this many of its latest VMs
MAX_GROUPS = 50_000


class Outlook(NamedTuple):
    lasting: float  # the chance that the VM outlives LONG_LIFE_SECONDS
    burst: int  # how many like it came just before
    groups: tuple[Hashable, ...]  # whose record it will add to, from the broadest


class _Recent(collections.OrderedDict):
    """A mapping that forgets its oldest keys, since tenants choose them."""

    def put(self, key: Hashable, value: object) -> None:
        self[key] = value
        self.move_to_end(key)
        if len(self) > MAX_GROUPS:
            self.popitem(last=False)


class RequestHistory:
    def __init__(self) -> None:
        self.demand, self.requests = Demand(), 0
        self._bursts = _Recent()
        self._records = _Recent()  # group -> [VMs that lasted, VMs]
        self._watched: collections.deque[tuple[float, str, Outlook]] = collections.deque()
        self._counted = _Recent()  # the servers whose lifetimes are, or will be, in the records
        self._ended: dict[str, float | None] = {}

    def request(self, server: Server, now: float) -> Outlook:
        """Count a request, and return what to expect of its VM."""
        self.requests += 1
        self._judge(now)
        self.demand.count(server, now)
        size, project = resources.size(server.resources), server.project
        key = project or size
        last, burst = self._bursts.get(key, (now, -1))
        burst = burst + 1 if now - last <= BURST_GAP_SECONDS else 0
        self._bursts.put(key, (now, burst))
        return self.outlook(size, project, burst)

    def outlook(self, size: Size, project: str, burst: int = 0) -> Outlook:
        shape = size[:2]
        groups: tuple[Hashable, ...] = (None, shape, (shape, min(burst.bit_length() // 2, 3)))
        if project:
            groups += (project,)
        lasting = PRIOR_LONG_SHARE
        for group in groups:
            lasted, seen = self._records.get(group, (0.0, 0.0))
            lasting = (lasted + PRIOR_STRENGTH * lasting) / (seen + PRIOR_STRENGTH)
        return Outlook(min(max(lasting, 0.01), 0.99), burst, groups)

    def started(self, server: str, outlook: Outlook, when: float) -> None:
        if server not in self._ended:
            self._ended[server] = None
            self._counted.put(server, None)
            self._watched.append((when, server, outlook))

    def ended(self, server: str, when: float) -> None:
        if server in self._ended:
            self._ended[server] = when

    def remember(self, server: Server, started: float, ended: float) -> None:
        """Count a VM from before this process began, unless it is counted already."""
        if server.uuid not in self._counted:
            self._counted.put(server.uuid, None)
            self._record(self.request(server, started), ended - started)

    def _judge(self, now: float) -> None:
        # Every VM is judged at the same age; judging at death would count short lives first.
        while self._watched and self._watched[0][0] + LONG_LIFE_SECONDS <= now:
            started, server, outlook = self._watched.popleft()
            ended = self._ended.pop(server)
            self._record(outlook, (now if ended is None else ended) - started)

    def _record(self, outlook: Outlook, lifetime: float) -> None:
        keep, long = 1 - 1 / MEMORY, lifetime >= LONG_LIFE_SECONDS
        for group in outlook.groups:
            if record := self._records.get(group):
                record[:] = record[0] * keep + long, record[1] * keep + 1
                self._records.move_to_end(group)
            else:
                self._records.put(group, [float(long), 1.0])
