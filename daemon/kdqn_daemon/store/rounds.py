"""The latest maintenance round."""

import contextlib
from collections.abc import Iterator

import sqlalchemy as sa

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.rebalancing.rounds import Round, Stage
from kdqn_daemon.store import audit, values

ROUND = "maintenance_round"  # a shared value
AUDITED = {
    Stage.DRAINING: "drain",
    Stage.HANDED_OVER: "hand over",
    Stage.DONE: "return to service",
    Stage.HELD_BACK: "hold back",
    Stage.FAILED: "give up",
}


def latest(connection: sa.Connection) -> Round | None:
    found = values.get(connection, ROUND)
    return found and Round.model_validate(found)


def is_active(connection: sa.Connection) -> bool:
    return bool((found := latest(connection)) and found.is_active)


def save(connection: sa.Connection, changed: Round) -> None:
    before = stored.hosts if (stored := latest(connection)) else {}
    for uuid, member in changed.at(*AUDITED).items():
        if uuid not in before or before[uuid].stage != member.stage:
            why = member.note or f"wave {member.wave} of a maintenance round"
            audit.by_daemon(connection, AUDITED[member.stage], f"host {member.name}", why)
    values.put(connection, ROUND, changed.model_dump(mode="json"))


@contextlib.contextmanager
def changing(connection: sa.Connection) -> Iterator[Round]:
    """The connection must be one that writes."""
    if not (found := latest(connection)):
        raise KdqnError("There is no maintenance round; kdqn maintenance start begins one")
    yield found
    save(connection, found)
