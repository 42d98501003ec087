"""Which of the trained models every daemon serves."""

from oslo_config import cfg

from kdqn_daemon.errors import KdqnError
from kdqn_daemon.store import models
from kdqn_daemon.store.database import Database


def listing(conf: cfg.ConfigOpts) -> tuple[list[models.Entry], str | None]:
    """Return them newest first, and the fingerprint in use: None for the configured model."""
    with Database(conf).reading() as connection:
        return models.entries(connection), models.in_use(connection)


def promote(conf: cfg.ConfigOpts, model: str, force: bool = False) -> None:
    with Database(conf).writing() as connection:
        won = {entry.fingerprint: entry.won for entry in models.entries(connection)}
        if model not in won:
            raise KdqnError(f"There is no model {model!r}; see kdqn model list")
        if not won[model] and not force:
            raise KdqnError(f"Model {model} did not beat its rival; --force promotes it")
        models.promote(connection, model)


def roll_back(conf: cfg.ConfigOpts) -> str | None:
    """Undo the latest promotion, and return the fingerprint that is then in use."""
    with Database(conf).writing() as connection:
        models.roll_back(connection)
        return models.in_use(connection)
