"""A host as the cloud knows it."""

import dataclasses

from kdqn_daemon.fleet.facts import HostFacts


@dataclasses.dataclass(frozen=True)
class Host:
    facts: HostFacts
    service: str  # the name by which aggregates and notifications know it
    address: str
    usable: bool  # enabled and up, or else asleep
    numa_cells: int = 0  # 0 when unknown
    asleep: bool = False  # we have disabled it, and will bring it back when it is needed

    def with_cell_count(self) -> HostFacts:
        return dataclasses.replace(self.facts, cells=self.numa_cells)
