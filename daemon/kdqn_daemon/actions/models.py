"""Which of the trained models every daemon serves."""

import dataclasses

from kdqn_daemon.actions import audit
from kdqn_daemon.actions.caller import Caller, Name
from kdqn_daemon.errors import KdqnError
from kdqn_daemon.store import models
from kdqn_daemon.store.database import Database


@dataclasses.dataclass(frozen=True)
class TrainedModel(models.Entry):
    in_use: bool


def listing(caller: Caller) -> list[TrainedModel]:
    """List the models that the daemon has trained, newest first."""
    with Database(caller.conf).reading() as connection:
        entries, in_use = models.entries(connection), models.in_use(connection)
    return [TrainedModel(**vars(each), in_use=each.fingerprint == in_use) for each in entries]


@audit.order("model promote")
def promote(caller: Caller, model: Name, force: bool = False) -> str:
    """Have every daemon serve a trained model. With force, it need not have won."""
    with Database(caller.conf).writing() as connection:
        won = {entry.fingerprint: entry.won for entry in models.entries(connection)}
        if model not in won:
            raise KdqnError(f"There is no model {model!r}; see kdqn model list")
        if not won[model] and not force:
            raise KdqnError(f"Model {model} did not beat its rival; --force promotes it")
        models.promote(connection, model)
    return f"Model {model} is in use"


@audit.order("model rollback")
def roll_back(caller: Caller) -> str:
    """Undo the latest promotion."""
    with Database(caller.conf).writing() as connection:
        models.roll_back(connection)
        in_use = models.in_use(connection)
    return f"{f'Model {in_use}' if in_use else 'The configured model'} is in use"
