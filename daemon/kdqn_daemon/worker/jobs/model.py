"""The job that keeps the promoted model in use."""

import contextlib
from pathlib import Path

from oslo_log import log

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.files import text
from kdqn_daemon.serving.commands import Commands
from kdqn_daemon.store import models
from kdqn_daemon.worker.context import Context

LOG = log.getLogger(__name__)


class ModelFollower:
    """The model is also kept in a file, so that a start during a database outage has it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._file = Path(context.conf.state_path, "promoted.npz").absolute()
        self._serving: str | None = None
        if self._file.exists():
            with contextlib.suppress(KdqnError):  # the database has a good copy
                self._serving = context.daemon(Commands.load_model, path=str(self._file))

    def __call__(self) -> None:
        with self._context.database.reading() as connection:
            wanted = models.in_use(connection)
            if wanted == self._serving:
                return
            content = models.content(connection, wanted) if wanted else None
        if content:
            with text.replacing(self._file) as scratch:
                scratch.write_bytes(content)
        else:
            self._file.unlink(missing_ok=True)
        loaded = self._context.daemon(
            Commands.load_model, path=str(self._file) if content else None
        )
        self._serving = wanted
        LOG.info("Serving model %s", loaded)
