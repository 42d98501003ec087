"""Deployed applications, and the strategies that people chose for them."""

import dataclasses
from collections.abc import Collection

import sqlalchemy as sa

from kdqn_daemon.apps.deployment import Deployment
from kdqn_daemon.apps.matching import Choice
from kdqn_daemon.store.schema import METADATA, NAME, SERIAL, TIME

APPLICATIONS = sa.Table(
    "applications",
    METADATA,
    sa.Column("name", NAME, primary_key=True),
    sa.Column("record", sa.JSON, nullable=False),
)
CHOICES = sa.Table(
    "application_choices",
    METADATA,
    sa.Column("id", SERIAL, primary_key=True),
    sa.Column("time", TIME, nullable=False, index=True),
    sa.Column("project", NAME, nullable=False),
    sa.Column("type", NAME, nullable=False),
    sa.Column("record", sa.JSON, nullable=False),
)


def deployments(connection: sa.Connection) -> list[Deployment]:
    records = connection.scalars(sa.select(APPLICATIONS.c.record).order_by(APPLICATIONS.c.name))
    return [Deployment.restore(record) for record in records]


def find(connection: sa.Connection, name: str) -> Deployment | None:
    record = connection.scalar(sa.select(APPLICATIONS.c.record).where(APPLICATIONS.c.name == name))
    return None if record is None else Deployment.restore(record)


def save(connection: sa.Connection, deployment: Deployment) -> None:
    remove(connection, deployment.app.name)
    record = dataclasses.asdict(deployment)
    connection.execute(APPLICATIONS.insert().values(name=deployment.app.name, record=record))


def remove(connection: sa.Connection, name: str) -> None:
    connection.execute(APPLICATIONS.delete().where(APPLICATIONS.c.name == name))


def add_choice(connection: sa.Connection, choice: Choice, time: float) -> None:
    row = {"time": time, "project": choice.project, "type": choice.type}
    connection.execute(CHOICES.insert().values(**row, record=choice._asdict()))


def choices(
    connection: sa.Connection,
    since: float,
    label: str | None = None,
    projects: Collection[str] | None = None,
) -> list[Choice]:
    """Choices under one type label and of some projects, or else all, newest first."""
    query = sa.select(CHOICES.c.record).where(CHOICES.c.time >= since)
    if label is not None:
        query = query.where(CHOICES.c.type == label)
    if projects is not None:
        query = query.where(CHOICES.c.project.in_(projects))
    return [Choice(**record) for record in connection.scalars(query.order_by(CHOICES.c.id.desc()))]


def choices_mark(connection: sa.Connection, since: float) -> tuple[int, ...]:
    """A cheap value that changes whenever choices() does."""
    query = sa.select(sa.func.count(), sa.func.max(CHOICES.c.id)).where(CHOICES.c.time >= since)
    return tuple(connection.execute(query).one())


def prune(connection: sa.Connection, before: float) -> None:
    connection.execute(CHOICES.delete().where(CHOICES.c.time < before))
