"""The search for an end state: where servers must be, so that every host is within its limit.

Servers are first put where they overfill a host the least. Each overfull host then gives a server
away, or swaps one, whichever helps most for its cost. Where neither helps, that host's excess
weighs more from then on, which pushes it on to hosts that may have a way out.
"""

import collections
from collections.abc import Callable, Sequence

import numpy as np

from kdqn_daemon.fleet.server import Resident
from kdqn_daemon.fleet.usage import Amounts, Mask, Rows
from kdqn_daemon.rebalancing.draft import APART, Draft, policy

TINY = 1e-9
NO_COST = 0.01  # GiB; stands for that of sending elsewhere a server that moves anyway
PARTNERS, SWAPPED = 4, 48  # the hosts, and the servers of each, that one look for a swap takes in
# Where no server was forced in, a move that overfills its destination counts for only this part.
EJECTING = 0.3
RAISE = 1.5  # of the weight of an excess that nothing helps

Change = tuple[float, list[tuple[int, int]]]  # its merit, and servers with their new hosts


class Layout:
    """Servers go by number, and a host's are read only once the search needs them.

    Amounts go by class and then by host or server, in shares of an average host. It knows nothing
    of NUMA nodes or load, beyond what reach() says of the hosts as they are now.
    """

    def __init__(
        self,
        draft: Draft,
        limit: Amounts,
        hosts: Mask,
        can_move: Callable[[Resident], bool],
        reach: Callable[[Resident], Mask],
    ) -> None:
        self._draft, self._can_move, self._reach = draft, can_move, reach
        tables, count = draft.fleet.usage, len(draft.fleet.servers)
        in_use = tables.used.any(axis=1) & tables.capacity.any(axis=1)
        self._classes = {k: n for k, n in tables.classes.items() if "@" not in k and in_use[n]}
        self._numbers = list(self._classes.values())
        self._unit = tables.capacity[self._numbers].mean(axis=1, keepdims=True)
        self.room = self.scaled(limit - tables.used)
        self._weight = np.ones_like(self.room)
        self.hosts, self._rows = hosts, np.flatnonzero(hosts)
        self.residents: list[Resident] = []
        self.size, self.cost = np.empty((len(self._classes), count)), np.empty(count)
        self.home, self.at = np.empty(count, np.intp), np.empty(count, np.intp)
        self._on: dict[int, list[int]] = collections.defaultdict(list)
        self._read: set[int] = set()
        self._number_of: dict[str, int] = {}
        self._reaches: dict[int, Mask] = {}
        self._members: dict[str, Amounts] = {}
        self.forced: set[int] = set()
        self._random = np.random.default_rng(0)

    def scaled(self, table: Amounts) -> Amounts:
        return table[self._numbers] / self._unit

    @property
    def away(self) -> Rows:
        count = len(self.residents)
        return np.flatnonzero(self.at[:count] != self.home[:count])

    def solve(self, leaving: Sequence[Resident], patience: int, most_cost: float) -> bool:
        """Give up after patience dead ends with no progress, or once it costs far too much."""
        forced = [self._add(each) for each in leaving]
        self.forced = set(forced)
        spare = self.room[:, self.hosts | (self.room < -TINY).any(axis=0)].sum(axis=1)
        if not len(self._rows) or (self.size[:, forced].sum(axis=1) > spare + TINY).any():
            return False
        if not all(map(self._force, self.largest_first(np.array(forced, np.intp)).tolist())):
            return False
        least, dead_ends = np.inf, 0
        while (excess := np.maximum(-self.room - TINY, 0).sum(axis=0)).any():
            if excess.sum() < least - TINY:
                least, dead_ends = excess.sum(), 0
            if dead_ends > patience or self.cost[self.away].sum() > 2 * most_cost:
                return False
            row = int(self._random.choice(np.flatnonzero(excess)))
            if not self._improve(row):
                self._weight[self.room[:, row] < -TINY, row] *= RAISE
                dead_ends += 1
        self._bring_home()
        return bool(self.cost[self.away].sum() <= most_cost)

    def largest_first(self, servers: Rows) -> Rows:
        return servers[np.argsort(-self.size[:, servers].sum(axis=0), kind="stable")]

    def alternatives(self, server: int) -> Mask:
        """Return the hosts on which the server could end, with all others as they are."""
        mask = (self.room >= self.size[:, [server]] - TINY).all(axis=0) & self._apart(server)
        mask &= self.hosts
        mask[self.home[server]] &= server not in self.forced
        mask[self.at[server]] = True
        return mask

    def assign(self, server: int, row: int) -> None:
        old, size = int(self.at[server]), self.size[:, server]
        if (members := self._group(server)) is not None:
            members[old] -= 1
            members[row] += 1
        self._on[old].remove(server)
        self._on[row].append(server)
        self.room[:, old] += size
        self.room[:, row] -= size
        self.at[server] = row

    def _add(self, resident: Resident) -> int:
        fleet, number = self._draft.fleet, len(self.residents)
        self._number_of[resident.server.uuid] = number
        self.residents.append(resident)
        self.size[:, number] = [resident.claim.get(name, 0) for name in self._classes]
        self.size[:, number] /= self._unit[:, 0]
        self.cost[number] = self._draft.cost([resident])
        self.home[number] = self.at[number] = row = fleet.row_of[resident.host]
        self._on[row].append(number)
        return number

    def _servers_on(self, row: int) -> Rows:
        if row not in self._read:
            self._read.add(row)
            for each in self._draft.fleet.servers_on(row):
                if each.server.uuid not in self._number_of and self._can_move(each):
                    self._add(each)
        return np.array(self._on[row], np.intp)

    def _group(self, server: int) -> Amounts | None:
        """Return the members on each host, of a group that must stay apart."""
        asked, fleet = self.residents[server].server, self._draft.fleet
        if policy(asked) != APART:
            return None
        if asked.group not in self._members:
            self._members[asked.group] = fleet.by_row(fleet.group_members.of(asked.group))
        return self._members[asked.group]

    def _apart(self, server: int) -> Mask | bool:
        return True if (members := self._group(server)) is None else members == 0

    def _allowed(self, server: int) -> Mask:
        if server not in self._reaches:
            self._reaches[server] = self._reach(self.residents[server]) & self.hosts
            self._reaches[server][self.home[server]] = server not in self.forced
        return self._reaches[server] & self._apart(server)

    def _rise(self, rows: Rows, added: Amounts) -> Amounts:
        """Return how the hosts' excess grows. added goes by class, any choice, and then by row."""
        room, weight = self.room[:, None, rows], self._weight[:, None, rows]
        return (weight * (np.maximum(added - room, 0) - np.maximum(-room, 0))).sum(axis=0)

    def _force(self, server: int) -> bool:
        """Of the hosts with room, it takes the one whose room is most like the server."""
        draft, size = self._draft, self.size[:, server]
        if not len(rows := np.flatnonzero(self._allowed(server))):
            return False
        rise = self._rise(rows, size[:, None, None])[0].round(9)
        is_alike = draft.planning.has_cpu_of(self.home[server])[rows]
        order = np.lexsort((-size @ self.room[:, rows], ~draft.pool[rows], rise, ~is_alike))
        self.assign(server, int(rows[order[0]]))
        return True

    def _price(self, servers: Rows) -> Amounts:
        return np.where(self.at[servers] == self.home[servers], self.cost[servers], NO_COST)

    def _improve(self, row: int) -> bool:
        if not len(servers := self._servers_on(row)):
            return False
        merit, changes = self._best_move(row, servers)
        if not changes or self.at[changes[0][0]] == self.home[changes[0][0]]:
            _, changes = max((merit, changes), self._best_swap(row, servers))
        for server, destination in changes:
            self.assign(server, destination)
        return bool(changes)

    def _best_move(self, row: int, servers: Rows) -> Change:
        size, rows = self.size[:, servers, None], self._rows
        rise = self._rise(rows, size)
        gain = -self._rise(np.array([row]), -size) - rise
        merit = np.where((gain > TINY) & (rows != row), gain, 0) / self._price(servers)[:, None]
        merit[rise > TINY] *= 1 if self.forced else EJECTING
        # Asking where a server may go is slow, so only those are asked that could be the best.
        best: Change = (0, [])
        hopes = merit.max(axis=1)
        for place in np.argsort(-hopes, kind="stable").tolist():
            if hopes[place] <= best[0] + TINY:
                break
            server = int(servers[place])
            own = merit[place] * self._allowed(server)[rows]
            if own.max() > best[0]:
                equals = rows[own >= own.max() * (1 - TINY)]
                liking = self.size[:, server] @ self.room[:, equals] - ~self._draft.pool[equals]
                best = own.max(), [(server, int(equals[liking.argmax()]))]
        return best

    def _best_swap(self, row: int, servers: Rows) -> Change:
        has_room = (self.room[self.room[:, row] < -TINY] > TINY).any(axis=0) & self.hosts
        has_room[row] = False
        partners = self._random.permutation(np.flatnonzero(has_room))[:PARTNERS].tolist()
        if not (partners and self.hosts[row]):
            return 0, []
        ours = self._random.permutation(servers)[:SWAPPED]
        theirs = np.concatenate(
            [self._random.permutation(self._servers_on(each))[:SWAPPED] for each in partners]
        )
        given = self.size[:, ours, None] - self.size[:, None, theirs]
        gain = -self._rise(np.array([row]), -given) - self._rise(self.at[theirs], given)
        merit = np.where(gain > TINY, gain, 0) / (self._price(ours)[:, None] + self._price(theirs))
        for place in np.argsort(-merit, axis=None)[: min(np.count_nonzero(merit), SWAPPED)]:
            one, other = int(ours[place // len(theirs)]), int(theirs[place % len(theirs)])
            if self._can_swap(one, other):
                return merit.flat[place], [(one, int(self.at[other])), (other, row)]
        return 0, []

    def _can_swap(self, one: int, other: int) -> bool:
        return bool(self._allowed(one)[self.at[other]] and self._allowed(other)[self.at[one]])

    def _bring_home(self) -> None:
        """Undo what later changes have made needless, if need be by a swap with a newcomer."""
        for server in self.largest_first(self.away).tolist():
            home, row = int(self.home[server]), int(self.at[server])
            if home == row or not self._allowed(server)[home]:
                continue
            if (self.room[:, home] >= self.size[:, server] - TINY).all():
                self.assign(server, home)
                continue
            others = np.array([each for each in self._on[home] if self.home[each] != home], np.intp)
            given = self.size[:, [server]] - self.size[:, others]
            fits = (given <= self.room[:, [home]] + TINY) & (-given <= self.room[:, [row]] + TINY)
            for other in others[fits.all(axis=0)].tolist():
                if self._can_swap(server, other):
                    self.assign(server, home)
                    self.assign(other, row)
                    break
