"""The plans of moves that the daemon has proposed. Only the latest can be open."""

import dataclasses
import enum
from typing import Annotated

import pydantic
import sqlalchemy as sa

from kdqn_daemon.files.as_object import AS_OBJECT
from kdqn_daemon.rebalancing.saved import Line
from kdqn_daemon.store.schema import METADATA, SERIAL, TIME, newest

Figures = dict[str, int | float | None]

PROPOSALS = sa.Table(
    "proposals",
    METADATA,
    sa.Column("id", SERIAL, primary_key=True),
    sa.Column("proposed", TIME, nullable=False),
    sa.Column("details", sa.JSON, nullable=False),
)


class ProposalState(enum.StrEnum):
    PROPOSED = "proposed"
    APPROVED = "approved"  # the leader checks it once more, as soon as it may move servers
    STARTED = "started"
    REJECTED = "rejected"
    EXPIRED = "expired"


@dataclasses.dataclass(kw_only=True)
class Proposal:
    id: int = 0
    proposed: float
    expires: float  # unless it is approved by then
    state: ProposalState = ProposalState.PROPOSED
    note: str = ""  # who or what put it in that state, and why
    moves: list[Annotated[Line, AS_OBJECT]]
    before: Figures
    after: Figures
    shortfalls: list[str]

    @property
    def is_open(self) -> bool:
        return self.state in (ProposalState.PROPOSED, ProposalState.APPROVED)


_JSON = pydantic.TypeAdapter(Proposal)


def save(connection: sa.Connection, proposal: Proposal) -> None:
    """A new one is given its id."""
    if not proposal.id:
        # Numbered here, so that writers on two Galera nodes collide.
        proposal.id = (connection.scalar(sa.select(sa.func.max(PROPOSALS.c.id))) or 0) + 1
        new = PROPOSALS.insert().values(id=proposal.id, proposed=proposal.proposed, details={})
        connection.execute(new)
    details = _JSON.dump_python(proposal, mode="json")
    connection.execute(PROPOSALS.update().filter_by(id=proposal.id).values(details=details))


def _select(connection: sa.Connection, query: sa.Select) -> list[Proposal]:
    return [_JSON.validate_python(row.details) for row in connection.execute(query)]


def latest(connection: sa.Connection, limit: int, marker: int = 0) -> list[Proposal]:
    return _select(connection, newest(PROPOSALS, limit, marker))


def since(connection: sa.Connection, time: float) -> list[Proposal]:
    return _select(connection, PROPOSALS.select().where(PROPOSALS.c.proposed >= time))


def find(connection: sa.Connection, number: int) -> Proposal | None:
    return next(iter(_select(connection, PROPOSALS.select().filter_by(id=number))), None)


def open_one(connection: sa.Connection) -> Proposal | None:
    return next((each for each in latest(connection, 1) if each.is_open), None)


def prune(connection: sa.Connection, before: float) -> None:
    """The last one stays, so that no id is used twice."""
    last = connection.scalar(sa.select(sa.func.max(PROPOSALS.c.id))) or 0
    connection.execute(
        PROPOSALS.delete().where(PROPOSALS.c.proposed < before, PROPOSALS.c.id < last)
    )
