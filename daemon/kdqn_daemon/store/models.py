"""The models that were trained, how each fared at the gate, and which one serves."""

import dataclasses
import tempfile

import sqlalchemy as sa

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.placement.model import Model
from kdqn_daemon.store import values
from kdqn_daemon.store.schema import BLOB, METADATA, TIME, UUID

PROMOTIONS = "promotions"  # fingerprints; the last one serves, and rollback removes it
ROLLED_BACK = "model_rolled_back"  # when the leader last undid a promotion
KEEP = 20

MODELS = sa.Table(
    "models",
    METADATA,
    sa.Column("fingerprint", UUID, primary_key=True),
    sa.Column("created", TIME, nullable=False),
    sa.Column("rival", UUID, nullable=False),
    sa.Column("trained_on", sa.Integer, nullable=False),
    sa.Column("judged_on", sa.Integer, nullable=False),
    sa.Column("gain", sa.Double, nullable=False),
    sa.Column("won", sa.Boolean, nullable=False),
    sa.Column("content", BLOB, nullable=False),
)


@dataclasses.dataclass(frozen=True)
class Entry:
    fingerprint: str
    created: float
    rival: str  # the model in use, which it started from and was judged against
    trained_on: int  # servers
    judged_on: int
    gain: float  # the rival's loss less its own
    won: bool


def add(connection: sa.Connection, entry: Entry, content: bytes) -> None:
    known = [each.fingerprint for each in entries(connection)]
    if entry.fingerprint not in known:
        connection.execute(MODELS.insert().values(**dataclasses.asdict(entry), content=content))
    spent = set(known[KEEP - 1 :]) - {entry.fingerprint, *promotions(connection)}
    connection.execute(MODELS.delete().where(MODELS.c.fingerprint.in_(spent)))


def entries(connection: sa.Connection) -> list[Entry]:
    """Newest first."""
    columns = [MODELS.c[field.name] for field in dataclasses.fields(Entry)]
    rows = connection.execute(sa.select(*columns).order_by(MODELS.c.created.desc()))
    return [Entry(*row) for row in rows]


def load_in_use(connection: sa.Connection, starting_path: str | None) -> Model:
    """Return the promoted model, or else the one that the daemon starts with."""
    return load(connection, in_use(connection), starting_path)


def load(connection: sa.Connection, promoted: str | None, starting_path: str | None) -> Model:
    if not promoted:
        return Model.load(starting_path)
    with tempfile.NamedTemporaryFile() as file:
        file.write(content(connection, promoted))
        file.flush()
        return Model.load(file.name)


def content(connection: sa.Connection, fingerprint: str) -> bytes:
    query = sa.select(MODELS.c.content).filter_by(fingerprint=fingerprint)
    return connection.execute(query).scalar_one()


def promotions(connection: sa.Connection) -> list[str]:
    return values.get(connection, PROMOTIONS, [])


def in_use(connection: sa.Connection) -> str | None:
    """None stands for the configured model."""
    return next(reversed(promotions(connection)), None)


def promote(connection: sa.Connection, fingerprint: str) -> None:
    if fingerprint != in_use(connection):
        values.put(connection, PROMOTIONS, [*promotions(connection), fingerprint][-KEEP:])


def roll_back(connection: sa.Connection) -> None:
    if not (promoted := promotions(connection)):
        raise KdqnError("The configured model is in use; there is no promotion to undo")
    values.put(connection, PROMOTIONS, promoted[:-1])
