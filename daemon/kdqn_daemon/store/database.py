"""Transactions on SQLite or MariaDB."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path

import sqlalchemy as sa
from oslo_config import cfg
from oslo_db import exception as db_exception
from oslo_db.sqlalchemy import enginefacade
from oslo_log import log

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.store import migrations
from kdqn_daemon.store.sqlite_file import HeldFile

LOG = log.getLogger(__name__)
TIMEOUT_SECONDS = 60


class DatabaseError(KdqnError):
    pass


def url_of(conf: cfg.ConfigOpts) -> sa.URL:
    if not conf.database.connection:
        return sa.URL.create("sqlite", database=str(Path(conf.state_path, "kdqn.db").absolute()))
    try:
        url = sa.make_url(conf.database.connection)
    except (sa.exc.ArgumentError, ValueError):
        raise KdqnError("[database] connection is not a database URL") from None
    # After an @ in the password, the rest of it passes for the host, which errors would quote.
    place = f"{url.host}/{url.database}?{list(url.query)}"
    if url.get_backend_name() != "sqlite" and ("@" in place or not url.database):
        raise KdqnError(
            "[database] connection must end in @HOST/DATABASE; in the password, write @ as %40"
        )
    return url


class Database:
    """Connects on first use, and is shared by threads. Every fault is a DatabaseError.

    Only the worker passes migrate=True. A kdqn command run by root must not create a file that
    the daemon cannot write, nor change tables under a daemon of another release.
    """

    def __init__(self, conf: cfg.ConfigOpts, *, migrate: bool = False) -> None:
        self.url = url_of(conf)
        self._recycle_seconds = conf.database.connection_recycle_time
        self._migrate = migrate
        self._engine: sa.Engine | None = None
        self._file: HeldFile | None = None
        self._opening = threading.Lock()

    @contextlib.contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        try:
            with self._open().begin() as connection:
                yield connection
        except (db_exception.DBError, sa.exc.SQLAlchemyError, sqlite3.Error) as error:
            raise DatabaseError(f"The database {self._name()} failed: {_cause(error)}") from error

    @contextlib.contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """Writers take turns, across controllers too, so one may read, decide and then write.

        On different Galera nodes they do not wait. If both change one row, the later one fails.
        """
        with self.reading() as connection:
            connection.execute(sa.text("UPDATE alembic_version SET version_num = version_num"))
            yield connection

    def _name(self) -> str:
        return self.url.set(query={}).render_as_string(hide_password=True)

    def _open(self) -> sa.Engine:
        with self._opening:
            if self._engine and self._file and self._file.is_gone():
                self._file.put_back()
                LOG.warning("The database %s was deleted, and is written again", self._file.path)
                self._engine.dispose()
                self._engine = self._file = None
            if self._engine is None:
                engine = self._create_engine()
                try:
                    (migrations.upgrade if self._migrate else migrations.require_current)(engine)
                except BaseException:
                    engine.dispose()
                    raise
                if self._migrate and engine.dialect.name == "sqlite":
                    self._file = HeldFile(Path(self.url.database or ""), TIMEOUT_SECONDS)
                self._engine = engine
            return self._engine

    def _create_engine(self) -> sa.Engine:
        sqlite = self.url.get_backend_name() == "sqlite"
        if sqlite:
            self._prepare_file(Path(self.url.database or ""))
        # Without these, a server that hangs would hold a job for ever.
        limits = ["timeout"] if sqlite else ["read_timeout", "write_timeout"]
        query = {**dict.fromkeys(limits, str(TIMEOUT_SECONDS)), **self.url.query}
        facade = enginefacade.transaction_context()
        facade.configure(
            connection=self.url.set(query=query).render_as_string(hide_password=False),
            connection_recycle_time=self._recycle_seconds,
            max_retries=0,  # the jobs try again themselves
        )
        engine = facade.writer.get_engine()
        if sqlite and self._migrate:
            with contextlib.closing(engine.raw_connection()) as raw:
                raw.cursor().execute("PRAGMA journal_mode = WAL")  # readers never block a writer
        return engine

    def _prepare_file(self, path: Path) -> None:
        try:
            if self._migrate:
                path.parent.mkdir(parents=True, exist_ok=True)
            elif not path.exists():
                raise DatabaseError(f"There is no database at {path}; kdqn-daemon creates it")
        except OSError as error:
            raise DatabaseError(f"Cannot open the database {path}: {error.strerror}") from error


def _cause(error: Exception) -> object:
    """The driver's own words, without the statement and its parameters."""
    inner = getattr(error, "inner_exception", None) or error
    return getattr(inner, "orig", inner)
