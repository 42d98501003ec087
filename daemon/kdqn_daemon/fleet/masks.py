"""Sets of hosts, as masks over the rows of one inventory."""

import collections
from collections.abc import Sequence, Set

import numpy as np

from kdqn_daemon.fleet.host import Host
from kdqn_daemon.fleet.memo import Memo
from kdqn_daemon.fleet.usage import Mask


class Masks:
    """Every request and plan asks for the same few, so they are kept, and are read-only."""

    def __init__(self, hosts: Sequence[Host]) -> None:
        self.row_of = {host.uuid: row for row, host in enumerate(hosts)}
        labelled = collections.defaultdict(list)
        for host in hosts:
            kinds = {"zone": [host.zone], "aggregate": host.aggregates, "trait": host.traits}
            kinds["disk"] = [host.shared_disk] * bool(host.shared_disk)
            for kind, names in kinds.items():
                for name in names:
                    labelled[kind, name].append(host.uuid)
        self._labelled = {label: frozenset(uuids) for label, uuids in labelled.items()}
        self._memo = Memo()

    def among(self, hosts: Set[str]) -> Mask:
        """Unknown UUIDs are ignored."""
        key = frozenset(hosts)
        return self._memo.get(key, lambda: self._mask(key))

    def _mask(self, hosts: Set[str]) -> Mask:
        mask = np.zeros(len(self.row_of), bool)
        mask[[self.row_of[host] for host in hosts if host in self.row_of]] = True
        mask.flags.writeable = False
        return mask

    def having(self, kind: str, name: str) -> Mask:
        return self.among(self._labelled.get((kind, name), frozenset()))

    def names(self, kind: str) -> list[str]:
        return [name for each, name in self._labelled if each == kind]
