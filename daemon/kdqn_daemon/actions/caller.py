"""Who asks for an action, and the bounds on what may be asked.

An action that the API serves takes a Caller and then plain values. Its annotations are its
contract: the API checks requests against them, and writes its OpenAPI document from them.
"""

import dataclasses
from typing import TYPE_CHECKING, Annotated

from oslo_config import cfg
from pydantic import Field

from kdqn_daemon.actions.sources import Source

if TYPE_CHECKING:
    from kdqn_daemon.store.database import Database

LONGEST_PAGE = 1000
# OpenStack's tables, like ours, hold no character beyond these.
Name = Annotated[str, Field(max_length=255, pattern="^[\u0020-\ud7ff\ue000-\uffff]*$")]
Names = Annotated[tuple[Name, ...], Field(max_length=10_000)]
Reason = Annotated[str, Field(max_length=500)]
Id = Annotated[int, Field(ge=0, lt=2**53)]
Limit = Annotated[int, Field(ge=1, le=LONGEST_PAGE)]


@dataclasses.dataclass
class Caller:
    source: Source
    name: str
    user_id: str = ""  # Keystone's, if the call came through the API
    reason: str = ""
    key: str | None = None  # two orders with the same one are the same order
    # An action adds to these.
    notes: list[str] = dataclasses.field(default_factory=list)  # what its answer leaves unknown
    faults: list[str] = dataclasses.field(default_factory=list)  # what needs attention

    @property
    def conf(self) -> cfg.ConfigOpts:
        return self.source.conf

    @property
    def database(self) -> "Database":
        return self.source.database

    def says(self, verb: str) -> str:
        """Return words such as "ana paused it: an incident"."""
        return f"{self.name} {verb}" + (self.reason and f": {self.reason}")
