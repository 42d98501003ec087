"""What an operator can ask about the trained models."""

import dataclasses

from kdqn_daemon.actions import audit, models
from kdqn_daemon.actions.caller import Caller, Name
from kdqn_daemon.store.models import Entry


@dataclasses.dataclass(frozen=True)
class TrainedModel(Entry):
    in_use: bool


def listing(caller: Caller) -> list[TrainedModel]:
    """List the models that the daemon has trained, newest first."""
    entries, in_use = models.listing(caller.conf)
    return [TrainedModel(**vars(each), in_use=each.fingerprint == in_use) for each in entries]


@audit.order("model promote")
def promote(caller: Caller, model: Name, force: bool = False) -> str:
    """Have every daemon serve a trained model. With force, it need not have won."""
    models.promote(caller.conf, model, force)
    return f"Model {model} is in use"


@audit.order("model rollback")
def roll_back(caller: Caller) -> str:
    """Undo the latest promotion."""
    in_use = models.roll_back(caller.conf)
    return f"{f'Model {in_use}' if in_use else 'The configured model'} is in use"
